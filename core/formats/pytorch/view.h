/* Parses the calls with which a pickle rebuilds a tensor, such as _rebuild_tensor_v2. */
#ifndef WF_PYTORCH_VIEW_H
#define WF_PYTORCH_VIEW_H

#include "core/formats/dense.h"
#include "core/formats/pytorch/checkpoint.h"

#define WF_TORCH_MALFORMED "its description is malformed"
#define WF_TORCH_TOO_SHORT "it reaches past the end of its storage"

/* The innermost call that makes an object, without wrappers such as _rebuild_parameter. */
struct wf_torch_call {
    struct wf_str function;
    struct wf_py arguments;
    struct wf_py subclass; /* None if there is none */
    struct wf_py state;    /* of the subclass or the object */
};

struct wf_torch_call wf_torch_unwrap(struct wf_py value);

/* Returns the attribute or slot of that name, or None. It walks them all. */
struct wf_py wf_torch_attribute(struct wf_py call, const char *name);

struct wf_torch_view {
    struct wf_dense array;
    const struct wf_torch_element *element;
    bool negated;
    bool conjugated;
};

/*
 * Returns false with `flaw` NULL if the value is not a plain tensor. Returns false with the reason
 * in `flaw` if it is a tensor that cannot be shown.
 */
bool wf_torch_parse_view(const struct wf_torch_file *file, struct wf_py value,
                         struct wf_torch_view *view, const char **flaw);

/* Parses the storage, offset, shape and strides. Returns NULL, or why they cannot be used. */
const char *wf_torch_parse_common_arguments(const struct wf_torch_file *file,
                                            struct wf_py arguments,
                                            const struct wf_torch_element *element,
                                            struct wf_torch_view *view);

#endif
