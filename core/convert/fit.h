/*
 * Whether a config describes a checkpoint's tensors. It may not if it is another model's, or if a
 * trainer has put its own prefix before the names. transformers would then fill what it does not
 * find with random numbers, and drop layers that it does not expect.
 */
#ifndef WF_FIT_H
#define WF_FIT_H

#include "core/model/model.h"

/* Fails with the reason. Appends a line to `assumed` if the names cannot be judged. */
bool wf_fit_check(const struct wf_model *model, struct wf_buffer *assumed, struct wf_error *error);

/* Sets both if the config ties the head, and the model has its values and the embeddings' too. */
void wf_fit_find_tied(const struct wf_model *model, const struct wf_tensor **embeddings,
                      const struct wf_tensor **head);

#endif
