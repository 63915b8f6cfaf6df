/* X.scale and X.input_scale, which a GGUF has beside a weight X.weight of NVFP4. */
#ifndef WF_NAMES_SCALES_H
#define WF_NAMES_SCALES_H

#include "core/model/model.h"

bool wf_is_scale(const struct wf_tensor *tensor);

/*
 * Lists those of the base beside the weights that `model` has made of theirs, as ModelOpt names
 * them. One that has no such place keeps its stored name.
 */
bool wf_rename_scales(struct wf_model *model, struct wf_error *error);

#endif
