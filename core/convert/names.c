#include "core/convert/names.h"

#include "core/convert/directions.h"

enum renaming {
    NONE,
    BY_RULES,
    ONNX,
    UNWRAP
};

static enum renaming renaming_of(const struct wf_model *model)
{
    switch (model->naming) {
    case WF_NAMING_GGUF:
        return BY_RULES;
    case WF_NAMING_ONNX:
        return ONNX;
    case WF_NAMING_CHECKPOINT:
        return wf_has_mlx_layout(model) ? BY_RULES : wf_has_wrappers(model) ? UNWRAP : NONE;
    default:
        return NONE;
    }
}

bool wf_names_differ(const struct wf_model *model)
{
    return renaming_of(model) != NONE;
}

struct wf_model *wf_names_hf_like(const struct wf_model *model, const struct wf_model *like,
                                  struct wf_error *error)
{
    enum renaming renaming = renaming_of(model);
    if (renaming == NONE)
        return wf_model_retain(model);
    struct wf_model *renamed = wf_model_derive(model, error);
    if (!renamed)
        return NULL;
    renamed->naming = WF_NAMING_HF;
    bool ok = renaming == BY_RULES ? wf_rename_by_rules(renamed, like, error)
              : renaming == ONNX   ? wf_rename_onnx(renamed, error)
                                   : wf_rename_wrapped(renamed, error);
    if (ok && wf_model_finish(renamed, error))
        return renamed;
    wf_model_close(renamed);
    return NULL;
}

struct wf_model *wf_names_hf(const struct wf_model *model, struct wf_error *error)
{
    return wf_names_hf_like(model, NULL, error);
}

bool wf_names_restore(struct wf_model *model, const struct wf_model *renamed,
                      const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                      struct wf_error *error)
{
    const struct wf_model *base = renamed->base;
    enum renaming renaming = renaming_of(base);
    if (renaming != UNWRAP && !(renaming == ONNX ? wf_restore_onnx : wf_restore_by_rules)(
                                  model, renamed, changed, stored, error))
        return false;
    for (uint32_t i = 0; i < renamed->tensor_count; i++) {
        const struct wf_tensor *tensor = renamed->tensors[i];
        const struct wf_tensor **place = &stored[tensor->origin->sequence];
        if (changed[tensor->sequence] && !*place) { /* renaming left its values as they are */
            if (renaming != UNWRAP &&
                !wf_str_equal(tensor->name.stored, tensor->origin->name.unique))
                return wf_fail(error, "tensor %s has no stored form", tensor->name.shown);
            *place = changed[tensor->sequence];
        }
    }
    /* Older converters wrote some tensors with other shapes than the rules give. */
    for (uint32_t i = 0; i < base->tensor_count; i++) {
        const struct wf_tensor *tensor = base->tensors[i];
        const struct wf_tensor **place = &stored[tensor->sequence];
        if (*place && (*place)->elements != tensor->elements)
            return wf_fail(error, "tensor %s would change its size", tensor->name.shown);
        if (*place &&
            !(*place = wf_model_new_view(model, *place, tensor->shape, tensor->rank, error)))
            return false;
    }
    return true;
}
