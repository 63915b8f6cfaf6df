#include "core/formats/pytorch/tensor.h"

#include "core/ops/read.h"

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
    const struct flips *flips = tensor->op_data;
    if (!wf_input_read_raw(decoder, tensor->inputs[0], offset, bytes, out, error))
        return false;
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)out)[i] ^= flips->masks[(offset + i) & (flips->item_bytes - 1)];
    return true;
}

static struct wf_tensor *flip(struct wf_model *model, const struct wf_tensor *input,
                              const struct wf_torch_view *view, struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = read_flipped};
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
        tensor->op = &op;
        tensor->op_data = flips;
    }
    return tensor;
}

struct wf_tensor *wf_torch_new_tensor(struct wf_model *model, struct wf_str name,
                                      const struct wf_torch_view *view, struct wf_error *error)
{
    struct wf_tensor *tensor = wf_dense_new(model, name, &view->array, error);
    return tensor && (view->negated || view->conjugated) ? flip(model, tensor, view, error)
                                                         : tensor;
}
