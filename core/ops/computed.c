#include "core/ops/computed.h"

#define STAGE_ELEMENTS 2048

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

bool wf_computed_init(struct wf_model *model, struct wf_tensor *tensor,
                      const struct wf_layout *layout, const struct wf_tensor *const *inputs,
                      size_t count, struct wf_error *error)
{
    tensor->dtype = wf_dtype_of_safetensors(wf_str_of("F32"));
    tensor->dtype_name = tensor->dtype->name;
    tensor->raw_bytes = tensor->elements * sizeof(float);
    tensor->layout = layout;
    tensor->has_f32 = true;
    return wf_model_set_inputs(model, tensor, inputs, count, error);
}

struct wf_tensor *wf_computed_new(struct wf_model *model, const struct wf_layout *layout,
                                  const void *data, size_t bytes,
                                  const struct wf_tensor *const *inputs, size_t count,
                                  struct wf_error *error)
{
    const struct wf_tensor *like = inputs[0];
    struct wf_tensor *tensor =
        wf_model_new_tensor(model, like->name.stored, like->shape, like->rank, error);
    if (!tensor || !wf_computed_init(model, tensor, layout, inputs, count, error))
        return NULL;
    tensor->layout_data = wf_arena_copy(&model->arena, data, bytes);
    if (tensor->layout_data)
        return tensor;
    wf_error_set_memory(error);
    return NULL;
}

static bool read_mapped(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t first, size_t count, float *out, struct wf_error *error)
{
    wf_value_map *const *map = tensor->layout_data;
    if (!wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error))
        return false;
    if (*map)
        (*map)(out, count);
    return true;
}

struct wf_tensor *wf_computed_map(struct wf_model *model, const struct wf_tensor *input,
                                  wf_value_map *map, struct wf_error *error)
{
    static const struct wf_layout layout = {.read_raw = wf_computed_read_raw,
                                            .read_f32 = read_mapped};
    return wf_computed_new(model, &layout, &map, sizeof map, &input, 1, error);
}
