/* The calls by which a pickle rebuilds a tensor, read as a view of the file. */
#ifndef WF_PYTORCH_VIEW_H
#define WF_PYTORCH_VIEW_H

#include "core/formats/dense.h"
#include "core/formats/pytorch/checkpoint.h"

#define WF_TORCH_MALFORMED "its description is malformed"
#define WF_TORCH_TOO_SHORT "it reaches past the end of its storage"

/* The call that makes an object, within those that make a parameter or a subclass of it. */
struct wf_torch_call {
    struct wf_str function;
    struct wf_py arguments;
    struct wf_py subclass; /* None if there is none */
    struct wf_py state;    /* of the subclass or the object */
};

struct wf_torch_call wf_torch_unwrap(struct wf_py value);

struct wf_torch_view {
    struct wf_dense array;
    const struct wf_torch_element *element;
    bool negated;
    bool conjugated;
};

/*
 * False for a value that is no plain tensor, with `flaw` NULL, and for one that cannot be shown,
 * with the reason in `flaw`.
 */
bool wf_torch_parse_view(const struct wf_torch_file *file, struct wf_py value,
                         struct wf_torch_view *view, const char **flaw);

/* From the arguments that all rebuilders begin with. Returns the flaw, or NULL. */
const char *wf_torch_parse_common_arguments(const struct wf_torch_file *file,
                                            struct wf_py arguments,
                                            const struct wf_torch_element *element,
                                            struct wf_torch_view *view);

#endif
