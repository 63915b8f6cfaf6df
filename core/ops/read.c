#include "core/ops/read.h"

/* Stored bytes are read in pieces that are still in the processor's cache when decoded. */
#define STAGE_BYTES (64 * WF_KIB)

/* The files that were checked last. A tensor's inputs mostly lie in one, or two with an adapter. */
struct checked {
    const struct wf_source *sources[2];
};

static bool check_sources(const struct wf_tensor *tensor, struct checked *checked,
                          struct wf_error *error)
{
    /* Any one file reports a change that is known of another. */
    size_t count = tensor->joins_many && !tensor->unreadable ? 1 : tensor->input_count;
    for (size_t i = 0; i < count; i++)
        if (!check_sources(tensor->inputs[i], checked, error))
            return false;
    if (tensor->input_count > 0)
        return true;
    if (tensor->unreadable)
        return wf_fail(error, "%s: tensor %s is cut off: the model is truncated",
                       tensor->source->path, WF_ESCAPED(tensor->name.stored));
    if (tensor->source == checked->sources[0] || tensor->source == checked->sources[1])
        return true;
    *checked = (struct checked){{tensor->source, checked->sources[0]}};
    return wf_source_check(tensor->source, WF_CHECK_FULLY, error);
}

bool wf_tensor_check(const struct wf_tensor *tensor, struct wf_error *error)
{
    return check_sources(tensor, &(struct checked){0}, error);
}

/* If a file has changed, a read that worked is void, and one that failed gets its true cause. */
static bool check_after(const struct wf_tensor *tensor, bool ok, struct wf_error *error)
{
    return wf_tensor_check(tensor, error) && ok;
}

static bool check_tables(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         struct wf_error *error)
{
    for (size_t i = 0; i < tensor->input_count; i++)
        if (!check_tables(decoder, tensor->inputs[i], error))
            return false;
    const struct wf_op *op = tensor->op;
    return !op || !op->check_f32 || op->check_f32(decoder, tensor, error);
}

bool wf_tensor_check_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         struct wf_error *error)
{
    return check_after(tensor, !tensor->unreadable && check_tables(decoder, tensor, error), error);
}

bool wf_input_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *input,
                       uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    for (;; input = input->inputs[0]) {
        if (input->op && input->op->read_raw)
            return input->op->read_raw(decoder, input, offset, bytes, out, error);
        if (input->input_count == 0)
            break;
    }
    return wf_source_read(input->source, input->offset + offset, bytes, out, decoder->cancel,
                          error) ||
           wf_fail_in(error, "%s: tensor %s", input->source->path, WF_ESCAPED(input->name.stored));
}

bool wf_tensor_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    bool ok = !tensor->unreadable &&
              (bytes == 0 || wf_input_read_raw(decoder, tensor, offset, bytes, out, error));
    return check_after(tensor, ok, error);
}

void wf_input_expect(const struct wf_tensor *input, uint64_t offset, uint64_t bytes)
{
    for (; input->input_count > 0; input = input->inputs[0])
        if (input->op && input->op->read_raw)
            return;
    if (!input->unreadable)
        wf_source_expect(input->source, input->offset + offset, bytes);
}

void wf_tensor_expect(const struct wf_tensor *tensor, bool raw)
{
    if (tensor->input_count == 0)
        wf_input_expect(tensor, 0, tensor->raw_bytes + tensor->wrapping_bytes);
    bool is_first_alone = raw && !(tensor->op && tensor->op->read_raw);
    for (size_t i = 0; i < tensor->input_count && (i == 0 || !is_first_alone); i++) {
        const struct wf_tensor *input =
            is_first_alone ? tensor->inputs[0] : wf_input_in_turn(tensor, i);
        if (input->elements <= tensor->elements) /* else only a part of it is read */
            wf_tensor_expect(input, is_first_alone);
    }
}

/* Decodes `count` elements that begin `skip` elements into the first of `blocks`. */
static void decode_span(const struct wf_dtype *dtype, wf_kernel *kernel, const uint8_t *blocks,
                        size_t skip, size_t count, float *out)
{
    while (count > 0) {
        size_t whole_blocks = skip == 0 ? count / dtype->block_elements : 0;
        size_t taken = whole_blocks * dtype->block_elements;
        if (whole_blocks > 0) {
            kernel(blocks, out, whole_blocks);
            blocks += whole_blocks * dtype->block_bytes;
        } else {
            float edge[WF_MAX_BLOCK_ELEMENTS];
            taken = (size_t)wf_min(count, dtype->block_elements - skip);
            kernel(blocks, edge, 1);
            memcpy(out, edge + skip, taken * sizeof *out);
            blocks += dtype->block_bytes;
        }
        skip = 0;
        count -= taken;
        out += taken;
    }
}

static bool decode_blocks(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                          uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct wf_dtype *dtype = tensor->dtype;
    if (dtype->number == WF_NUMBER_FLOAT && dtype->block_bytes == sizeof *out &&
        !tensor->big_endian)
        return wf_input_read_raw(decoder, tensor, first * sizeof *out, count * sizeof *out, out,
                                 error);

    _Alignas(64) uint8_t stage[STAGE_BYTES];
    size_t stage_elements = STAGE_BYTES / dtype->block_bytes * dtype->block_elements;
    while (count > 0) {
        size_t skip = (size_t)(first % dtype->block_elements);
        size_t taken = (size_t)wf_min(count, stage_elements - skip);
        size_t blocks = (size_t)wf_divide_up(skip + taken, dtype->block_elements);
        uint64_t offset = first / dtype->block_elements * dtype->block_bytes;
        size_t bytes = blocks * dtype->block_bytes;
        if (dtype->number != WF_NUMBER_QUANTIZED) { /* 6-bit floats may end within a block */
            memset(stage + bytes - dtype->block_bytes, 0, dtype->block_bytes);
            bytes =
                (size_t)wf_divide_up((skip + taken) * dtype->block_bytes, dtype->block_elements);
        }
        if (!wf_input_read_raw(decoder, tensor, offset, bytes, stage, error))
            return false;
        if (tensor->big_endian)
            wf_dtype_swap(dtype, stage, blocks);
        decode_span(dtype, wf_dtype_kernel(dtype, decoder->simd), stage, skip, taken, out);
        first += taken;
        count -= taken;
        out += taken;
    }
    return true;
}

bool wf_input_read_f32(const struct wf_decoder *decoder, const struct wf_tensor *input,
                       uint64_t first, size_t count, float *out, struct wf_error *error)
{
    while (!input->op && !input->dtype) /* a reshaped or renamed input */
        input = input->inputs[0];
    if (input->op && input->op->read_f32)
        return input->op->read_f32(decoder, input, first, count, out, error);
    return decode_blocks(decoder, input, first, count, out, error);
}

bool wf_tensor_read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t first, size_t count, float *out, struct wf_error *error)
{
    bool ok = !tensor->unreadable &&
              (count == 0 || wf_input_read_f32(decoder, tensor, first, count, out, error));
    return check_after(tensor, ok, error);
}
