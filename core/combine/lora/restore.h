/* The way back from Hugging Face's names: changed tensors, put where the base stores their values.
 */
#ifndef WF_RESTORE_H
#define WF_RESTORE_H

#include "core/model/model.h"

/*
 * `renamed` is wf_names_hf of `model->base`. `changed` has what each of its tensors has become, by
 * `sequence`, or NULL. Fills `stored` in the same way for the tensors of the base.
 */
bool wf_restore(struct wf_model *model, const struct wf_model *renamed,
                const struct wf_tensor *const *changed, const struct wf_tensor **stored,
                struct wf_error *error);

#endif
