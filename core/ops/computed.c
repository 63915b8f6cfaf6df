#include "core/ops/computed.h"

#include <math.h>

#define STAGE_ELEMENTS 2048

/* A sum takes so few at a time that they are still in the processor's cache for the next term. */
#define TERM_ELEMENTS 32768

/* At -O2, gcc vectorizes only loops of a fixed length. */
#define LANES 16

bool wf_computed_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                          uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    char *to = out;
    for (size_t taken; bytes > 0; offset += taken, bytes -= taken, to += taken) {
        uint64_t first = offset / sizeof(float);
        size_t skip = (size_t)(offset % sizeof(float));
        if (skip == 0 && bytes >= sizeof(float) && (uintptr_t)to % sizeof(float) == 0) {
            taken = bytes - bytes % sizeof(float);
            if (!wf_input_read_f32(decoder, tensor, first, taken / sizeof(float), (float *)to,
                                   error))
                return false;
            continue;
        }
        float stage[STAGE_ELEMENTS];
        taken = (size_t)wf_min(bytes, sizeof stage - skip);
        if (!wf_input_read_f32(decoder, tensor, first,
                               (size_t)wf_divide_up(skip + taken, sizeof(float)), stage, error))
            return false;
        memcpy(to, (char *)stage + skip, taken);
    }
    return true;
}

struct wf_tensor *wf_computed_new(struct wf_model *model, const struct wf_tensor *like,
                                  const struct wf_op *op, const void *data, size_t bytes,
                                  const struct wf_tensor *const *inputs, size_t count,
                                  struct wf_error *error)
{
    struct wf_tensor *tensor =
        wf_model_new_tensor(model, like->name.stored, like->shape, like->rank, error);
    if (!tensor || !wf_model_set_inputs(model, tensor, inputs, count, error))
        return NULL;
    tensor->dtype = wf_dtype_of_safetensors(wf_str_of("F32"));
    tensor->dtype_name = tensor->dtype->name;
    tensor->raw_bytes = tensor->elements * sizeof(float);
    tensor->has_f32 = true;
    tensor->op = op;
    tensor->op_data = wf_model_copy(model, data, bytes, error);
    return tensor->op_data ? tensor : NULL;
}

/* exp and log go through a double, since the last bit of expf and logf depends on the C library. */
static float evaluate(enum wf_function function, float x)
{
    switch (function) {
    case WF_X_PLUS_1:
        return x + 1;
    case WF_X_MINUS_1:
        return x - 1;
    case WF_MINUS_EXP_X:
        return (float)-exp((double)x);
    case WF_LOG_MINUS_X:
        return (float)log(-(double)x);
    default:
        return x;
    }
}

static bool read_mapped(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t first, size_t count, float *out, struct wf_error *error)
{
    enum wf_function function = *(const enum wf_function *)tensor->op_data;
    if (!wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error))
        return false;
    for (size_t i = 0; function != WF_IDENTITY && i < count; i++)
        out[i] = evaluate(function, out[i]);
    return true;
}

struct wf_tensor *wf_map_values(struct wf_model *model, const struct wf_tensor *input,
                                enum wf_function function, struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_mapped};
    return wf_computed_new(model, input, &op, &function, sizeof function, &input, 1, error);
}

const struct wf_tensor *wf_as_plain(struct wf_model *model, const struct wf_tensor *input,
                                    struct wf_error *error)
{
    return wf_tensor_plain_dtype(input) ? input : wf_map_values(model, input, WF_IDENTITY, error);
}

static void add_term(float *restrict sum, const float *restrict term, float weight, size_t count)
{
    size_t done = 0;
    for (; done + LANES <= count; done += LANES)
        for (size_t i = 0; i < LANES; i++)
            sum[done + i] += weight * term[done + i];
    for (; done < count; done++)
        sum[done] += weight * term[done];
}

static bool read_sum(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const float *weights = tensor->op_data;
    _Alignas(64) float term[TERM_ELEMENTS];
    for (size_t taken; count > 0; first += taken, count -= taken, out += taken) {
        taken = (size_t)wf_min(count, TERM_ELEMENTS);
        if (!wf_input_read_f32(decoder, tensor->inputs[0], first, taken, out, error))
            return false;
        for (size_t i = 0; weights[0] != 1 && i < taken; i++)
            out[i] *= weights[0];
        for (size_t i = 1; i < tensor->input_count; i++) {
            if (!wf_input_read_f32(decoder, tensor->inputs[i], first, taken, term, error))
                return false;
            add_term(out, term, weights[i], taken);
        }
    }
    return true;
}

struct wf_tensor *wf_weighted_sum(struct wf_model *model, const struct wf_tensor *like,
                                  const struct wf_tensor *const *inputs, const float *weights,
                                  size_t count, struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_sum};
    /* A sum that begins with another sum takes over its terms, so that no chain of them grows. */
    const struct wf_tensor *head = inputs[0];
    size_t taken = head->op == &op && weights[0] == 1 ? head->input_count : 0;
    size_t skipped = taken > 0;
    struct wf_buffer terms = {0};
    struct wf_buffer factors = {0};
    wf_buffer_add(&terms, head->inputs, taken * sizeof *inputs);
    wf_buffer_add(&terms, inputs + skipped, (count - skipped) * sizeof *inputs);
    wf_buffer_add(&factors, head->op_data, taken * sizeof *weights);
    wf_buffer_add(&factors, weights + skipped, (count - skipped) * sizeof *weights);

    struct wf_tensor *sum = NULL;
    if (terms.failed || factors.failed)
        wf_error_set_memory(error);
    else
        sum = wf_computed_new(model, like, &op, factors.data, factors.bytes, (void *)terms.data,
                              taken + count - skipped, error);
    wf_buffer_free(&terms);
    wf_buffer_free(&factors);
    return sum;
}
