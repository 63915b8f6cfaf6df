/* From a view to a tensor of the model: a run of the file, perhaps strided, perhaps negated. */
#include "core/formats/pytorch/view.h"

#include "core/decode/strided.h"

#include <inttypes.h>

#define SIGN_BIT 0x80

/*
 * torch negates and conjugates lazily, and saves that as a flag. Here it is applied to `raw`, so
 * that `raw` and `dtype` always mean the tensor's values.
 */
struct flips {
    size_t item_bytes;
    uint8_t masks[16]; /* what each byte of an element is XORed with */
};

static bool read_flipped(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    const struct flips *flips = tensor->layout_data;
    if (!wf_input_read_raw(decoder, tensor->inputs[0], offset, bytes, out, error))
        return false;
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)out)[i] ^= flips->masks[(offset + i) & (flips->item_bytes - 1)];
    return true;
}

static struct wf_tensor *flip(struct wf_model *model, const struct wf_tensor *input,
                              const struct wf_torch_view *view, struct wf_error *error)
{
    static const struct wf_layout layout = {.read_raw = read_flipped};
    struct flips *flips = wf_arena_alloc(&model->arena, 1, sizeof *flips);
    if (!flips) {
        wf_error_set_memory(error);
        return NULL;
    }
    bool is_complex = view->element->signs == WF_SIGNS_COMPLEX;
    flips->item_bytes = view->element->bytes;
    size_t float_bytes = is_complex ? flips->item_bytes / 2 : flips->item_bytes;
    size_t sign_byte = input->big_endian ? 0 : float_bytes - 1;
    if (view->negated)
        flips->masks[sign_byte] = SIGN_BIT;
    if (is_complex && view->negated != view->conjugated)
        flips->masks[float_bytes + sign_byte] = SIGN_BIT;

    struct wf_tensor *tensor = wf_model_new_view(model, input, input->shape, input->rank, error);
    if (tensor) {
        tensor->layout = &layout;
        tensor->layout_data = flips;
    }
    return tensor;
}

/* `span` is the run of the file from the view's first element to its last. */
static struct wf_tensor *arrange(struct wf_model *model, struct wf_tensor *span,
                                 const struct wf_torch_view *view, struct wf_error *error)
{
    struct wf_axis axes[WF_MAX_RANK];
    struct wf_strided array = {span, view->element->bytes, view->rank, axes};
    for (uint32_t i = 0; i < view->rank; i++)
        axes[i] = (struct wf_axis){view->shape[i], view->strides[i] * array.item_bytes};
    array.rank = wf_axes_simplify(axes, view->rank);

    struct wf_tensor *tensor = span;
    if (!wf_strided_is_run(&array))
        tensor = wf_strided_new(model, array, span->shape, span->rank, error);
    return tensor && (view->negated || view->conjugated) ? flip(model, tensor, view, error)
                                                         : tensor;
}

static struct wf_tensor *new_shaped(struct wf_model *model, struct wf_str name,
                                    const struct wf_torch_view *view, struct wf_error *error)
{
    if (!view->element->holds_pair || view->rank > WF_MAX_RANK)
        return wf_model_new_tensor(model, name, view->shape, view->rank, error);
    uint64_t shape[WF_MAX_RANK] = {1};
    uint32_t rank = view->rank > 0 ? view->rank : 1;
    memcpy(shape, view->shape, view->rank * sizeof *shape);
    shape[rank - 1] *= 2;
    return wf_model_new_tensor(model, name, shape, rank, error);
}

bool wf_torch_add_tensor(struct wf_torch_file *file, struct wf_str name,
                         const struct wf_torch_view *view, struct wf_error *error)
{
    struct wf_tensor *tensor = new_shaped(file->model, name, view, error);
    if (!tensor)
        return false;
    tensor->dtype_name = view->element->shown;
    tensor->dtype = wf_dtype_of_safetensors(wf_str_of(tensor->dtype_name));
    tensor->big_endian = file->big_endian && view->element->bytes > 1;
    tensor->has_f32 = tensor->dtype && wf_dtype_decodes(tensor->dtype, tensor->big_endian);
    tensor->source = file->source;
    tensor->offset = view->offset;
    tensor->raw_bytes = view->span_bytes;
    if (tensor->elements > 0)
        tensor = arrange(file->model, tensor, view, error);
    return tensor && wf_model_list_tensor(file->model, tensor, error);
}

bool wf_torch_mark_cut(struct wf_torch_file *file, struct wf_error *error)
{
    struct wf_source *source = file->source;
    if (!wf_model_mark_cut(file->model, error))
        return false;
    if (file->expected_bytes <= source->bytes || source->may_grow)
        return true;
    wf_model_warn(file->model, source->path,
                  "truncated: found %" PRIu64 " bytes, expected %" PRIu64
                  "; the tensors shown are whole. Is the download complete?",
                  source->bytes, file->expected_bytes);
    return wf_source_allow_growth(source, error);
}
