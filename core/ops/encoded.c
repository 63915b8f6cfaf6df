#include "core/ops/encoded.h"

#include "core/dtypes/encode.h"

/* A stage fits in the processor's cache, and fills the encoder's lanes many times over. */
#define STAGE_ELEMENTS ((size_t)1 << 16)

/* With an imatrix, whole rows are encoded, eight or more at a time if they are wanted. */
#define MIN_STAGED_ROWS 8
#define MAX_IMPORTANCE_COLUMNS (UINT64_C(1) << 20)

/* One read. A unit is what is encoded whole: a block, or with importances a row. */
struct reading {
    const struct wf_decoder *decoder;
    const struct wf_tensor *tensor;
    size_t unit_elements;
    size_t unit_bytes;
    float *values;
    float *importance; /* NULL, or those of the matrix below */
    uint64_t matrix;
};

/* Lowers `*count` so that the units lie in one matrix, if each matrix has its own importances. */
static bool encode_units(struct reading *reading, uint64_t first, size_t *count, uint8_t *out,
                         struct wf_error *error)
{
    const struct wf_tensor *tensor = reading->tensor;
    size_t width = reading->unit_elements;
    if (reading->importance) {
        uint64_t rows = tensor->shape[tensor->rank - 2];
        *count = (size_t)wf_min(*count, rows - first % rows);
        if (reading->matrix != first / rows &&
            !wf_input_read_f32(reading->decoder, tensor->inputs[1], first / rows * width, width,
                               reading->importance, error))
            return false;
        reading->matrix = first / rows;
    }
    struct wf_encoding job = {reading->values, *count, width, reading->importance, out};
    return wf_input_read_f32(reading->decoder, tensor->inputs[0], first * width, *count * width,
                             reading->values, error) &&
           (wf_encode(tensor->dtype, reading->decoder->simd, &job) ||
            wf_fail(error,
                    "tensor %s cannot become %s: it holds a NaN, an infinity or too large a value",
                    WF_ESCAPED(tensor->name.stored), tensor->dtype_name));
}

static bool read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    const struct wf_dtype *dtype = tensor->dtype;
    bool by_rows = tensor->input_count > 1;
    size_t width = by_rows ? (size_t)tensor->shape[tensor->rank - 1] : dtype->block_elements;
    struct reading reading = {decoder, tensor, width,
                              width / dtype->block_elements * dtype->block_bytes,
                              .matrix = UINT64_MAX};
    size_t most = (size_t)wf_max(STAGE_ELEMENTS / width, MIN_STAGED_ROWS);
    size_t floats = most * width + (by_rows ? width : 0);
    reading.values =
        wf_cache_lend(decoder->cache, floats * sizeof(float) + most * reading.unit_bytes);
    if (!reading.values)
        return wf_fail_memory(error);
    reading.importance = by_rows ? reading.values + most * width : NULL;
    uint8_t *stage = (uint8_t *)(reading.values + floats);

    bool ok = true;
    for (size_t done = 0, taken; ok && done < bytes; done += taken) {
        size_t skip = (size_t)((offset + done) % reading.unit_bytes);
        size_t count = (size_t)wf_min(wf_divide_up(skip + bytes - done, reading.unit_bytes), most);
        ok = encode_units(&reading, (offset + done) / reading.unit_bytes, &count, stage, error);
        taken = (size_t)wf_min(bytes - done, count * reading.unit_bytes - skip);
        memcpy((char *)out + done, stage + skip, ok ? taken : 0);
    }
    wf_cache_put_spent(decoder->cache, reading.values);
    return ok;
}

struct wf_tensor *wf_encoded_new(struct wf_model *model, const struct wf_tensor *input,
                                 const struct wf_dtype *dtype, const struct wf_tensor *importance,
                                 struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = read_raw};
    const struct wf_tensor *inputs[] = {input, importance};
    bool uses_importance = importance && dtype->number == WF_NUMBER_QUANTIZED;
    if (uses_importance && input->shape[input->rank - 1] > MAX_IMPORTANCE_COLUMNS) {
        wf_error_set(error, "the rows of %s pass the limit of 2^20 columns for an imatrix",
                     WF_ESCAPED(input->name.stored));
        return NULL;
    }
    struct wf_tensor *tensor =
        wf_model_new_tensor(model, input->name.stored, input->shape, input->rank, error);
    if (!tensor || !wf_model_set_inputs(model, tensor, inputs, 1 + uses_importance, error))
        return NULL;
    tensor->dtype = dtype;
    tensor->dtype_name = dtype->name;
    tensor->raw_bytes = tensor->elements / dtype->block_elements * dtype->block_bytes;
    tensor->has_f32 = true;
    tensor->op = &op;
    return tensor;
}
