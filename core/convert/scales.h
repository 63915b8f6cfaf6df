/* X.scale and X.input_scale, which a GGUF has beside a weight X.weight of NVFP4. */
#ifndef WF_NAMES_SCALES_H
#define WF_NAMES_SCALES_H

#include "core/model/model.h"

bool wf_is_scale(const struct wf_tensor *tensor);

/* A renamed tensor that comes from one stored tensor, and so can take over its scales. */
struct wf_scalable {
    const struct wf_tensor *weight;
    uint32_t expert; /* or WF_NO_NUMBER */
};

/*
 * Lists the scales of the model's base beside those weights, under ModelOpt's names. A scale that
 * belongs to none of them keeps its stored name.
 */
bool wf_rename_scales(struct wf_model *model, const struct wf_buffer *weights,
                      struct wf_error *error);

#endif
