/* From the saved object to keys and tensors, named by their dotted paths. */
#ifndef WF_PYTORCH_FLATTEN_H
#define WF_PYTORCH_FLATTEN_H

#include "core/formats/pytorch/checkpoint.h"

/* `root` is the name of the saved object, which begins every path; or NULL. */
bool wf_torch_flatten(struct wf_torch_file *file, const struct wf_str *root,
                      struct wf_error *error);

#endif
