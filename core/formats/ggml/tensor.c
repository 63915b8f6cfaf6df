#include "core/formats/ggml/tensor.h"

#include "core/dtypes/dtype.h"

#include <inttypes.h>

static void size_by_type(struct wf_model *model, struct wf_tensor *tensor)
{
    const struct wf_dtype *dtype = tensor->dtype;
    const char *path = tensor->source->path;
    if (!wf_dtype_bytes(dtype, tensor->elements, &tensor->raw_bytes)) {
        wf_model_warn(model, path,
                      "tensor %s has no f32: its %" PRIu64
                      " elements are not a whole number of %s blocks of %u",
                      WF_ESCAPED(tensor->name.stored), tensor->elements, dtype->name,
                      dtype->block_elements);
        return;
    }

    uint64_t row_elements = tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
    if (row_elements % dtype->block_elements != 0)
        wf_model_warn(model, path,
                      "tensor %s: its rows of %" PRIu64 " are not a whole number of %s blocks of "
                      "%u, so blocks are taken to run on from row to row",
                      WF_ESCAPED(tensor->name.stored), row_elements, dtype->name,
                      dtype->block_elements);

    tensor->has_f32 = wf_dtype_decodes(dtype, tensor->big_endian);
    if (!tensor->has_f32)
        wf_model_warn(model, path, "tensor %s has no f32: %s has no settled %s",
                      WF_ESCAPED(tensor->name.stored), dtype->name,
                      wf_dtype_decodes(dtype, false) ? "big-endian layout" : "decoding");
}

struct wf_tensor *wf_ggml_tensor_add(struct wf_model *model, struct wf_source *source,
                                     const struct wf_ggml_tensor *stored, struct wf_error *error)
{
    struct wf_tensor *tensor =
        wf_model_add_tensor(model, stored->name, stored->shape, stored->rank, error);
    if (!tensor)
        return NULL;
    tensor->source = source;
    tensor->offset = stored->offset;
    tensor->big_endian = stored->big_endian;
    tensor->ggml_type = stored->type;
    tensor->dtype = wf_dtype_of_ggml(stored->type, stored->quantization_version);
    if (tensor->dtype) {
        tensor->dtype_name = tensor->dtype->name;
        size_by_type(model, tensor);
        return tensor;
    }

    tensor->dtype_name = wf_arena_printf(&model->arena, "UNKNOWN_%u", stored->type);
    if (!tensor->dtype_name) {
        wf_error_set_memory(error);
        return NULL;
    }
    wf_model_warn(model, source->path,
                  "tensor %s has no f32: its type %u is unknown, retired or a fork's",
                  WF_ESCAPED(stored->name), stored->type);
    return tensor;
}
