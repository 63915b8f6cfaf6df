/* ComfyUI's converter reshapes a tensor to fit the blocks, and notes its shape in a key. */
#ifndef WF_COMFY_H
#define WF_COMFY_H

#include "core/model/model.h"

/* wf_model_inherit, with that shape if there is one. */
bool wf_comfy_inherit(struct wf_model *model, const struct wf_tensor *tensor,
                      struct wf_error *error);

#endif
