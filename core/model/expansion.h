/*
 * Strides of 0, strides that overlap and tensors that share bytes let a tiny file describe more
 * data than any pass could get through. This bounds the work by the size of the files.
 */
#ifndef WF_EXPANSION_H
#define WF_EXPANSION_H

#include "core/model/model.h"

/* Marks the tensors that pass the limit as `oversized`, and warns of them. */
void wf_model_limit_expansion(struct wf_model *model);

/* Fails for an oversized tensor, with the limit. Takes NULL. */
bool wf_tensor_check_expansion(const struct wf_tensor *tensor, struct wf_error *error);

#endif
