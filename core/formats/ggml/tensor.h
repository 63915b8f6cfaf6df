/* A tensor as GGUF and the older ggml containers describe it. */
#ifndef WF_GGML_TENSOR_H
#define WF_GGML_TENSOR_H

#include "core/base/limits.h"
#include "core/model/model.h"

struct wf_ggml_tensor {
    struct wf_str name; /* borrowed by the model */
    uint32_t rank;
    uint64_t shape[WF_MAX_RANK]; /* in numpy order, the reverse of the file's */
    uint32_t type;
    uint32_t quantization_version;
    bool big_endian;
    uint64_t offset; /* from the start of the file */
};

/*
 * Adds the tensor, and warns if it cannot be decoded. Its `raw_bytes` is the size that its type and
 * shape imply, or 0 if they imply none.
 */
struct wf_tensor *wf_ggml_tensor_add(struct wf_model *model, struct wf_source *source,
                                     const struct wf_ggml_tensor *stored, struct wf_error *error);

#endif
