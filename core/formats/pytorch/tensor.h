/* Makes a tensor of the model from a view of a storage, which may be strided or negated. */
#ifndef WF_PYTORCH_TENSOR_H
#define WF_PYTORCH_TENSOR_H

#include "core/formats/pytorch/view.h"

/* The tensor is unlisted, and borrows the name. */
struct wf_tensor *wf_torch_new_tensor(struct wf_model *model, struct wf_str name,
                                      const struct wf_torch_view *view, struct wf_error *error);

#endif
