#include "core/convert/scales.h"

#include "core/model/derived.h"
#include "core/ops/boxes.h"

#include <stdio.h>
#include <stdlib.h>

static const struct ending {
    const char *stored;
    const char *renamed;
} endings[] = {{".scale", ".weight_scale_2"}, {".input_scale", ".input_scale"}};

bool wf_is_scale(const struct wf_tensor *tensor)
{
    return tensor->part_of || wf_str_ends_with(tensor->name.unique, ".input_scale");
}

static const struct wf_tensor *find_scale(const struct wf_model *base,
                                          const struct wf_tensor *weight, const char *ending)
{
    struct wf_str module = wf_str_of(weight->name.shown);
    char name[2 * WF_NAME_MAX_BYTES];
    uint32_t index;
    if (!wf_str_strip_suffix(&module, ".weight"))
        return NULL;
    (void)snprintf(name, sizeof name, "%.*s%s", (int)module.bytes, module.data, ending);
    return wf_model_find_tensor(base, name, &index) && wf_is_scale(base->tensors[index])
               ? base->tensors[index]
               : NULL;
}

static bool add_scale(struct wf_model *model, struct wf_scalable scalable,
                      const struct ending *ending, bool *is_placed, struct wf_error *error)
{
    const struct wf_tensor *weight = scalable.weight;
    const struct wf_tensor *stack = weight->origin;
    struct wf_str module = weight->name.stored;
    const struct wf_tensor *stored = find_scale(model->base, stack, ending->stored);
    if (!stored || !stored->has_f32 || wf_str_equal(module, stack->name.unique) ||
        !wf_str_strip_suffix(&module, ".weight"))
        return true;
    bool is_by_expert = stack->rank == 3 && stored->elements == stack->shape[0] &&
                        scalable.expert < stored->elements;
    if (!is_by_expert && stored->elements != 1)
        return true;

    struct wf_tensor *scale =
        wf_slice(model, stored, 1, is_by_expert ? scalable.expert : 0, 1, stored->shape, 0, error);
    if (!scale)
        return false;
    const char *name =
        wf_arena_printf(&model->arena, "%.*s%s", (int)module.bytes, module.data, ending->renamed);
    if (!name)
        return wf_fail_memory(error);
    scale->name.stored = wf_str_of(name);
    scale->origin = stored;
    scale->part_of = stored->part_of ? weight : NULL;
    is_placed[stored->sequence] = true;
    return wf_model_list_tensor(model, scale, error);
}

bool wf_rename_scales(struct wf_model *model, const struct wf_buffer *weights,
                      struct wf_error *error)
{
    const struct wf_model *base = model->base;
    bool *is_placed = calloc(base->tensor_count + 1, sizeof *is_placed);
    bool ok = (is_placed && !weights->failed) || wf_fail_memory(error);
    const struct wf_scalable *scalable = (const void *)weights->data;
    for (size_t i = 0; ok && i < weights->bytes / sizeof *scalable; i++)
        for (size_t j = 0; ok && j < WF_COUNT(endings); j++)
            ok = add_scale(model, scalable[i], &endings[j], is_placed, error);
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        if (wf_is_scale(base->tensors[i]) && !is_placed[i])
            ok = wf_model_inherit(model, base->tensors[i], error);
    free(is_placed);
    return ok;
}
