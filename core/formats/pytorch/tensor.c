/* From a view to a tensor of the model: a plain run of the file where it can be, else strided. */
#include "core/formats/pytorch/view.h"

#include "core/decode/strided.h"

#include <inttypes.h>

#define SIGN_BIT 0x80

/*
 * torch negates and conjugates lazily, and saves that as a flag. Here it is applied to `raw`, so
 * that `raw` and `dtype` always mean the tensor's values.
 */
struct view_data {
    struct wf_strided array; /* first, for wf_layout_strided */
    uint8_t flips[16];       /* what each byte of an element is XORed with */
    struct wf_axis axes[];
};

static bool read_flipped(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    const struct view_data *data = tensor->layout_data;
    if (!wf_layout_strided.read_raw(decoder, tensor, offset, bytes, out, error))
        return false;
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)out)[i] ^= data->flips[(offset + i) & (data->array.item_bytes - 1)];
    return true;
}

static const struct wf_layout flipped_layout = {.read_raw = read_flipped};

static void set_flips(uint8_t *flips, const struct wf_torch_view *view, bool big_endian)
{
    bool is_complex = view->element->signs == WF_SIGNS_COMPLEX;
    size_t part_bytes = is_complex ? view->element->bytes / 2U : view->element->bytes;
    size_t sign_byte = big_endian ? 0 : part_bytes - 1;
    if (view->negated)
        flips[sign_byte] = SIGN_BIT;
    if (is_complex && view->negated != view->conjugated)
        flips[part_bytes + sign_byte] = SIGN_BIT;
}

static bool set_layout(struct wf_model *model, struct wf_tensor *tensor,
                       const struct wf_torch_view *view, struct wf_error *error)
{
    uint32_t item_bytes = view->element->bytes;
    struct wf_axis axes[WF_MAX_RANK];
    for (uint32_t i = 0; i < view->rank; i++)
        axes[i] = (struct wf_axis){view->shape[i], view->strides[i] * item_bytes};
    uint32_t rank = wf_axes_simplify(axes, view->rank);

    bool flipped = view->negated || view->conjugated;
    if (!flipped && (rank == 0 || (rank == 1 && axes[0].step_bytes == item_bytes)))
        return true;

    struct view_data *data = wf_arena_alloc(&model->arena, 1, sizeof *data + rank * sizeof *axes);
    if (!data)
        return wf_fail_memory(error);
    memcpy(data->axes, axes, rank * sizeof *axes);
    data->array = (struct wf_strided){tensor->source, view->offset, item_bytes, rank, data->axes};
    set_flips(data->flips, view, tensor->big_endian);
    tensor->layout = flipped ? &flipped_layout : &wf_layout_strided;
    tensor->layout_data = data;
    return true;
}

static struct wf_tensor *add_shaped(struct wf_model *model, struct wf_str name,
                                    const struct wf_torch_view *view, struct wf_error *error)
{
    if (!view->element->holds_pair || view->rank > WF_MAX_RANK)
        return wf_model_add_tensor(model, name, view->shape, view->rank, error);
    uint64_t shape[WF_MAX_RANK] = {1};
    uint32_t rank = view->rank > 0 ? view->rank : 1;
    memcpy(shape, view->shape, view->rank * sizeof *shape);
    shape[rank - 1] *= 2;
    return wf_model_add_tensor(model, name, shape, rank, error);
}

bool wf_torch_add_tensor(struct wf_torch_file *file, struct wf_str name,
                         const struct wf_torch_view *view, struct wf_error *error)
{
    struct wf_tensor *tensor = add_shaped(file->model, name, view, error);
    if (!tensor)
        return false;
    tensor->dtype_name = view->element->shown;
    tensor->dtype = wf_dtype_of_safetensors(wf_str_of(tensor->dtype_name));
    tensor->big_endian = file->big_endian && view->element->bytes > 1;
    tensor->has_f32 = tensor->dtype && wf_dtype_decodes(tensor->dtype, tensor->big_endian);
    tensor->source = file->source;
    tensor->offset = view->offset;
    tensor->raw_bytes = view->span_bytes;
    return tensor->elements == 0 || set_layout(file->model, tensor, view, error);
}

bool wf_torch_settle_tensors(struct wf_torch_file *file,  struct wf_error *error)
{
    struct wf_model *model = file->model;
    struct wf_source *source = file->source;
    if (!wf_model_mark_cut(model, error))
        return false;

    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        const struct view_data *data = tensor->layout_data;
        if (!data)
            continue;
        tensor->raw_bytes = data->array.item_bytes;
        for (uint32_t axis = 0; axis < data->array.rank; axis++)
            tensor->raw_bytes *= data->axes[axis].extent;
    }

    if (file->expected_bytes <= source->bytes || source->may_grow)
        return true;
    wf_model_warn(model, source->path,
                  "truncated: found %" PRIu64 " bytes, expected %" PRIu64
                  "; the tensors shown are whole. Is the download complete?",
                  source->bytes, file->expected_bytes);
    return wf_source_allow_growth(source, error);
}
