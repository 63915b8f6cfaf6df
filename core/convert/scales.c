#include "core/convert/scales.h"

#include "core/convert/trace.h"
#include "core/model/derived.h"
#include "core/ops/rows.h"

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

/* Whether one value of `scale`, which has one for each expert, is for all of `weight`. */
static bool find_value(const struct wf_tensor *weight, const struct wf_tensor *scale,
                       uint64_t *value)
{
    const struct wf_tensor *stored = weight->origin;
    if (!scale->has_f32 || scale->elements == 0 || weight->elements == 0 ||
        stored->elements % scale->elements != 0)
        return false;
    uint64_t share = stored->elements / scale->elements;
    uint64_t first = 0;
    uint64_t last = weight->elements - 1;
    if (wf_names_trace(weight, &first) != stored || wf_names_trace(weight, &last) != stored)
        return false;
    *value = first / share;
    return *value == last / share;
}

static bool add_scale(struct wf_model *model, const struct wf_tensor *weight,
                      const struct ending *ending, bool *is_placed, struct wf_error *error)
{
    struct wf_str module = weight->name.stored;
    const struct wf_tensor *stored = find_scale(model->base, weight->origin, ending->stored);
    struct wf_pick pick = {.run = 1, .axes = {{1, 0}, {1, 0}, {1, 0}}};
    if (!stored || wf_str_equal(module, weight->origin->name.unique) ||
        !wf_str_strip_suffix(&module, ".weight") || !find_value(weight, stored, &pick.first))
        return true;

    struct wf_tensor *scale = wf_rows_pick(model, stored, pick, stored->shape, 0, error);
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

bool wf_rename_scales(struct wf_model *model, struct wf_error *error)
{
    const struct wf_model *base = model->base;
    bool *is_placed = calloc(base->tensor_count + 1, sizeof *is_placed);
    bool ok = is_placed || wf_fail_memory(error);
    for (uint32_t i = 0, weights = model->tensor_count; ok && i < weights; i++)
        for (size_t j = 0; ok && j < WF_COUNT(endings); j++)
            ok = add_scale(model, model->tensors[i], &endings[j], is_placed, error);
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        if (wf_is_scale(base->tensors[i]) && !is_placed[i])
            ok = wf_model_carry(model, base->tensors[i], error);
    free(is_placed);
    return ok;
}
