#include "core/formats/dense.h"

#include "core/ops/strided.h"

void wf_dense_pack(struct wf_dense *array, bool column_major)
{
    uint64_t stride = 1;
    for (uint32_t i = 0; i < array->rank && array->rank <= WF_MAX_RANK; i++) {
        uint32_t axis = column_major ? i : array->rank - 1 - i;
        array->strides[axis] = stride;
        if (!wf_multiply(stride, array->shape[axis], &stride))
            stride = UINT64_MAX; /* No storage is that large, so wf_dense_place will fail. */
    }
}

/* Counts the items from the array's first to its last, gaps included. Fails on overflow. */
static bool measure(const struct wf_dense *array, uint64_t *span)
{
    *span = 0;
    for (uint32_t i = 0; i < array->rank; i++)
        if (array->shape[i] == 0)
            return true;
    *span = 1;
    for (uint32_t i = 0; i < array->rank; i++) {
        uint64_t reach;
        if (!wf_multiply(array->shape[i] - 1, array->strides[i], &reach) ||
            !wf_add(*span, reach, span))
            return false;
    }
    return true;
}

bool wf_dense_place(struct wf_dense *array, struct wf_range storage, uint64_t first)
{
    if (array->rank > WF_MAX_RANK)
        return true;
    uint64_t room = storage.bytes / array->item_bytes;
    uint64_t span;
    if (!measure(array, &span) || (span > 0 && (first > room || span > room - first)))
        return false;
    array->span =
        (struct wf_range){storage.source, storage.offset + wf_min(first, room) * array->item_bytes,
                          span * array->item_bytes};
    return true;
}

static struct wf_tensor *new_shaped(struct wf_model *model, struct wf_str name,
                                    const struct wf_dense *array, struct wf_error *error)
{
    if (!array->holds_pairs || array->rank > WF_MAX_RANK)
        return wf_model_new_tensor(model, name, array->shape, array->rank, error);
    uint64_t shape[WF_MAX_RANK] = {1};
    uint32_t rank = array->rank > 0 ? array->rank : 1;
    memcpy(shape, array->shape, array->rank * sizeof *shape);
    shape[rank - 1] *= 2;
    return wf_model_new_tensor(model, name, shape, rank, error);
}

struct wf_tensor *wf_dense_new(struct wf_model *model, struct wf_str name,
                               const struct wf_dense *array, struct wf_error *error)
{
    struct wf_tensor *span = new_shaped(model, name, array, error);
    if (!span)
        return NULL;
    span->dtype_name = array->dtype_name;
    span->dtype = wf_dtype_of_safetensors(wf_str_of(span->dtype_name));
    span->big_endian = array->big_endian && array->item_bytes > 1;
    span->has_f32 = span->dtype && wf_dtype_decodes(span->dtype, span->big_endian);
    span->source = array->span.source;
    span->offset = array->span.offset;
    span->raw_bytes = array->span.bytes;
    if (span->elements == 0)
        return span;

    struct wf_axis axes[WF_MAX_RANK];
    struct wf_strided strided = {span, array->item_bytes, array->rank, axes};
    for (uint32_t i = 0; i < array->rank; i++)
        axes[i] = (struct wf_axis){array->shape[i], array->strides[i] * array->item_bytes};
    strided.rank = wf_axes_simplify(axes, array->rank);
    return wf_strided_is_run(&strided)
               ? span
               : wf_strided_new(model, strided, span->shape, span->rank, error);
}
