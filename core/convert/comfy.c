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

bool wf_comfy_carry(struct wf_model *model, const struct wf_tensor *tensor, struct wf_error *error)
{
    struct wf_tensor *carried = wf_model_carry(model, tensor, error);
    if (!carried)
        return false;
    char key[sizeof KEY_PREFIX + WF_NAME_MAX_BYTES];
    (void)snprintf(key, sizeof key, KEY_PREFIX "%s", tensor->name.shown);
    uint32_t index;
    if (!wf_model_find_key(model, key, &index))
        return true;

    const struct wf_value *value = &model->keys[index]->value;
    uint64_t shape[WF_MAX_RANK];
    if (!read_shape(value, tensor->elements, shape)) {
        wf_model_warn(model, model->sources[0]->path,
                      "key %s is not a shape for the elements of that tensor", key);
        return true;
    }
    carried->rank = (uint32_t)value->array.count;
    carried->shape = wf_arena_copy(&model->arena, shape, carried->rank * sizeof *shape);
    return carried->shape || wf_fail_memory(error);
}
