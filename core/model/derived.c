#include "core/model/derived.h"

struct wf_model *wf_model_derive(const struct wf_model *base, struct wf_error *error)
{
    struct wf_model *model = wf_model_new(error);
    if (!model)
        return NULL;
    *model = (struct wf_model){
        .format = base->format,
        .version = base->version,
        .big_endian = base->big_endian,
        .architecture = base->architecture,
        .keys = base->keys,
        .key_count = base->key_count,
        .base = base,
        .is_renamed = base->is_renamed,
        .is_untied = base->is_untied,
        .unmapped = base->unmapped,
    };
    if (wf_model_borrow(model, base, error))
        return model;
    wf_model_close(model);
    return NULL;
}

bool wf_model_borrow(struct wf_model *model, const struct wf_model *other, struct wf_error *error)
{
    wf_access_add(&model->access, &other->access);
    wf_model_copy_warnings(model, other);
    for (uint32_t i = 0; i < other->source_count; i++)
        if (!wf_model_add_source(model, other->sources[i], error))
            return false;
    return true;
}

void wf_model_own(struct wf_model *model, struct wf_model *input)
{
    while (model->owned)
        model = model->owned;
    model->owned = input;
}

struct wf_tensor *wf_model_carry(struct wf_model *model, const struct wf_tensor *tensor,
                                 struct wf_error *error)
{
    struct wf_tensor *view = wf_model_new_view(model, tensor, tensor->shape, tensor->rank, error);
    if (!view || !wf_model_list_tensor(model, view, error))
        return NULL;
    view->name.stored = tensor->name.unique;
    view->origin = tensor;
    return view;
}

const struct wf_model *wf_model_as_stored(const struct wf_model *model)
{
    while (model->base)
        model = model->base;
    return model;
}

const struct wf_tensor *wf_tensor_as_stored(const struct wf_tensor *tensor)
{
    while (tensor->origin)
        tensor = tensor->origin;
    return tensor;
}
