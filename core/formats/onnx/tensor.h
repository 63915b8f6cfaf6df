/* Turns a TensorProto, or the attribute of a Constant node, into a constant of the graph. */
#ifndef WF_ONNX_TENSOR_H
#define WF_ONNX_TENSOR_H

#include "core/formats/onnx/repeated.h"

/* The data types that the parser itself has to tell apart. core/dtypes/dtype.c has them all. */
enum wf_onnx_type {
    WF_ONNX_FLOAT = 1,
    WF_ONNX_INT64 = 7,
    WF_ONNX_STRING = 8,
    WF_ONNX_DOUBLE = 11,
    WF_ONNX_UINT32 = 12,
    WF_ONNX_UINT64 = 13,
    WF_ONNX_COMPLEX64 = 14,
    WF_ONNX_COMPLEX128 = 15,
};

/* A tensor as its message describes it. A zeroed one is empty. */
struct wf_onnx_tensor {
    struct wf_str name;
    uint64_t type;
    uint64_t shape[WF_MAX_RANK];
    uint32_t rank;
    const char *unread_kind; /* "sparse" or "segmented" if the tensor is skipped; else NULL */

    struct wf_repeated data;
    bool is_raw; /* `data` is raw_data, and not numbers or strings */

    bool is_external;
    struct wf_str location, offset, length;
};

void wf_onnx_read_tensor(struct wf_onnx *onnx, const struct wf_field *message,
                         struct wf_onnx_tensor *stored);

/* Reads a SparseTensorProto only to learn its name for a warning. */
void wf_onnx_read_sparse(struct wf_onnx *onnx, const struct wf_field *message,
                         struct wf_onnx_tensor *stored);

/* Returns NULL if the tensor is skipped, or if parsing has failed. */
struct wf_constant *wf_onnx_add_constant(struct wf_onnx *onnx, const struct wf_onnx_tensor *stored);

/* Returns a name such as "F32", "STRING" or "UNKNOWN_99". */
const char *wf_onnx_type_name(struct wf_onnx *onnx, uint64_t type);

#endif
