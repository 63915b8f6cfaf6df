/*
 * Strides of 0, strides that overlap and tensors that share bytes let a tiny file describe more
 * data than any pass could get through. So do tensors that are scattered over deflated data, since
 * what lies between their items is inflated too. This bounds the work by the size of the files.
 */
#ifndef WF_EXPANSION_H
#define WF_EXPANSION_H

#include "core/model/model.h"

/*
 * Marks the tensors that pass the limit as `oversized`, and warns of them. It is applied to each
 * file, and again to each finished model, since joining files and renaming can add to the work.
 */
bool wf_model_limit_expansion(struct wf_model *model, struct wf_error *error);

/* Whether it is oversized and deflated, so that a view of the whole model could take hours. */
bool wf_tensor_is_too_scattered(const struct wf_tensor *tensor);

/* Fails for an oversized tensor, with the limit. Takes NULL. */
bool wf_tensor_check_expansion(const struct wf_tensor *tensor, struct wf_error *error);

#endif
