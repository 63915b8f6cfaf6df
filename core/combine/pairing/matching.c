#include "core/combine/pairing/matching.h"

#include "core/model/derived.h"
#include "core/ops/strided.h"

#include <assert.h>

void wf_add_pair(struct wf_matching *matching, unsigned s, const struct wf_tensor *own,
                 const struct wf_tensor *other)
{
    assert(matching->pairing.count < matching->capacity);
    matching->pairing.pairs[matching->pairing.count++] =
        (struct wf_pair){.a = s == 0 ? own : other, .b = s == 0 ? other : own};
}

bool wf_index_leftovers(const struct wf_leftovers *rest, struct wf_str prefix, struct wf_map *map)
{
    WF_EACH_LEFTOVER(item, rest) {
        struct wf_str key = item->key;
        if (key.bytes < prefix.bytes ||
            !wf_str_equal((struct wf_str){key.data, prefix.bytes}, prefix))
            continue;
        key = wf_str_from(key, prefix.bytes);
        if (!wf_map_get(map, key) && !wf_map_put(map, key, item))
            return false;
    }
    return true;
}

const struct wf_tensor *wf_stand_in(struct wf_pairing *pairing, const struct wf_tensor *values,
                                    const struct wf_tensor *origin, const struct wf_tensor *named,
                                    struct wf_error *error)
{
    struct wf_tensor *view =
        values ? wf_model_new_view(pairing->owner, values, values->shape, values->rank, error)
               : NULL;
    if (view) {
        view->name = named->name;
        view->origin = origin;
        view->dtype_name = origin->dtype_name;
    }
    return view;
}

const struct wf_onnx_role *wf_role_of(const struct wf_side *side, const struct wf_tensor *tensor)
{
    static const struct wf_onnx_role none;
    const struct wf_tensor *stored = side->onnx ? wf_pairing_origin(side->onnx, tensor) : NULL;
    return stored ? &side->roles[stored->sequence] : &none;
}

enum wf_axes wf_axes_of(const struct wf_side *side, const struct wf_tensor *tensor)
{
    enum wf_axes axes = wf_role_of(side, tensor)->axes;
    for (; axes == WF_AXES_IN_OUT && tensor->origin; tensor = tensor->origin)
        if (tensor->op == &wf_op_transpose || wf_shapes_fit(tensor, tensor->origin) != WF_FIT_WHOLE)
            axes = WF_AXES_OUT_IN;
    return axes;
}

const struct wf_tensor *wf_pairing_as_linear(struct wf_pairing *pairing, unsigned side,
                                             const struct wf_tensor *tensor, struct wf_error *error)
{
    if (wf_axes_of(&pairing->sides[side], tensor) != WF_AXES_IN_OUT || !tensor->has_f32)
        return tensor;
    return wf_stand_in(pairing, wf_transpose(pairing->owner, tensor, error), tensor, tensor, error);
}

const struct wf_tensor *wf_pairing_origin(const struct wf_model *model,
                                          const struct wf_tensor *tensor)
{
    for (uint32_t index; tensor; tensor = tensor->origin)
        if (wf_model_find_tensor(model, tensor->name.shown, &index) &&
            model->tensors[index] == tensor)
            break;
    return tensor;
}
