#include "core/convert/comfy.h"

#include "core/base/limits.h"
#include "core/model/derived.h"

#include <stdio.h>

#define KEY_PREFIX "comfy.gguf.orig_shape."

static bool read_shape(const struct wf_value *value, uint64_t elements, uint64_t *shape)
{
    if (value->type != WF_ARRAY || value->array.count > WF_MAX_RANK)
        return false;
    uint64_t product = 1;
    struct wf_array rest = value->array;
    for (struct wf_value extent; wf_array_take(&rest, &extent); shape++)
        if (!wf_value_as_natural(&extent, shape) || !wf_multiply(product, *shape, &product))
            return false;
    return product == elements;
}

bool wf_comfy_inherit(struct wf_model *model, const struct wf_tensor *tensor,
                      struct wf_error *error)
{
    struct wf_tensor *listed = wf_model_inherit(model, tensor, error);
    if (!listed)
        return false;
    char key[sizeof KEY_PREFIX + WF_NAME_MAX_BYTES];
    (void)snprintf(key, sizeof key, KEY_PREFIX "%s", tensor->name.shown);
    uint32_t index;
    if (!wf_model_find_key(model->base, key, &index))
        return true;

    const struct wf_value *value = &model->base->keys[index]->value;
    uint64_t shape[WF_MAX_RANK];
    if (!read_shape(value, tensor->elements, shape)) {
        wf_model_warn(model, model->sources[0]->path,
                      "key %s is not a shape for the elements of that tensor", key);
        return true;
    }
    listed->rank = (uint32_t)value->array.count;
    listed->shape = wf_arena_copy(&model->arena, shape, listed->rank * sizeof *shape);
    return listed->shape || wf_fail_memory(error);
}
