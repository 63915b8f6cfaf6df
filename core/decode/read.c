#include "core/decode/read.h"

/* Stored bytes are read in pieces that are still in the processor's cache when decoded. */
#define STAGE_BYTES (64 * WF_KIB)

bool wf_tensor_check(const struct wf_tensor *tensor, struct wf_error *error)
{
    if (tensor->unreadable)
        return wf_fail(error, "%s: tensor %s is cut off: the model is truncated",
                       tensor->source->path, WF_ESCAPED(tensor->name.stored));
    return wf_source_check(tensor->source, WF_CHECK_FULLY, error);
}

bool wf_tensor_check_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         struct wf_error *error)
{
    const struct wf_layout *layout = tensor->layout;
    return wf_tensor_check(tensor, error) &&
           (!layout || !layout->check_f32 || layout->check_f32(decoder, tensor, error));
}

/* Ends a read. A change to the file spoils one that worked, and explains one that did not. */
static bool vouch(const struct wf_tensor *tensor, bool ok, struct wf_error *error)
{
    return wf_tensor_check(tensor, error) && ok;
}

static bool fetch(const struct wf_decoder *decoder, const struct wf_tensor *tensor, uint64_t offset,
                  size_t bytes, void *out, struct wf_error *error)
{
    if (tensor->layout && tensor->layout->read_raw)
        return tensor->layout->read_raw(decoder, tensor, offset, bytes, out, error);
    return wf_source_read(tensor->source, tensor->offset + offset, bytes, out, NULL, error) ||
           wf_fail_in(error, "%s: tensor %s", tensor->source->path,
                      WF_ESCAPED(tensor->name.stored));
}

bool wf_tensor_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    bool ok =
        !tensor->unreadable && (bytes == 0 || fetch(decoder, tensor, offset, bytes, out, error));
    return vouch(tensor, ok, error);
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
        return fetch(decoder, tensor, first * sizeof *out, count * sizeof *out, out, error);

    _Alignas(64) uint8_t stage[STAGE_BYTES];
    size_t stage_elements = STAGE_BYTES / dtype->block_bytes * dtype->block_elements;
    while (count > 0) {
        size_t skip = (size_t)(first % dtype->block_elements);
        size_t taken = (size_t)wf_min(count, stage_elements - skip);
        size_t blocks = (size_t)wf_divide_up(skip + taken, dtype->block_elements);
        if (!fetch(decoder, tensor, first / dtype->block_elements * dtype->block_bytes,
                   blocks * dtype->block_bytes, stage, error))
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

bool wf_tensor_read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t first, size_t count, float *out, struct wf_error *error)
{
    bool ok = !tensor->unreadable;
    if (ok && count > 0) {
        if (tensor->layout && tensor->layout->read_f32)
            ok = tensor->layout->read_f32(decoder, tensor, first, count, out, error);
        else
            ok = decode_blocks(decoder, tensor, first, count, out, error);
    }
    return vouch(tensor, ok, error);
}
