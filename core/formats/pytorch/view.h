/* The calls by which a pickle rebuilds a tensor, read as a view of the file. */
#ifndef WF_PYTORCH_VIEW_H
#define WF_PYTORCH_VIEW_H

#include "core/base/limits.h"
#include "core/formats/pytorch/checkpoint.h"

struct wf_torch_view {
    const struct wf_torch_element *element;
    uint32_t rank; /* may be over the limit, and then the extents and strides are not set */
    uint64_t shape[WF_MAX_RANK];
    uint64_t strides[WF_MAX_RANK]; /* in elements */
    uint64_t offset;               /* in the file */
    uint64_t span_bytes;           /* from there to the end of the last element */
    bool negated;
    bool conjugated;
};

/*
 * False for a value that is no tensor, with `flaw` NULL, and for a tensor that cannot be shown,
 * with the reason in `flaw`.
 */
bool wf_torch_parse_view(const struct wf_torch_file *file, struct wf_py value,
                         struct wf_torch_view *view, const char **flaw);

/* Borrows the name.  */
bool wf_torch_add_tensor(struct wf_torch_file *file, struct wf_str name,
                         const struct wf_torch_view *view, struct wf_error *error);

/* wf_model_mark_cut, and a warning if the file lacks only data that no tensor shows. */
bool wf_torch_mark_cut(struct wf_torch_file *file, struct wf_error *error);

#endif
