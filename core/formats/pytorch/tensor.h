/* From a view to a tensor of the model: a run of the file, perhaps strided, perhaps negated. */
#ifndef WF_PYTORCH_TENSOR_H
#define WF_PYTORCH_TENSOR_H

#include "core/formats/pytorch/view.h"

/* An unlisted one. Borrows the name. */
struct wf_tensor *wf_torch_new_tensor(struct wf_model *model, struct wf_str name,
                                      const struct wf_torch_view *view, struct wf_error *error);

#endif
