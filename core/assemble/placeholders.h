/* Under DeepSpeed's ZeRO-3, a module's state_dict() has a tensor of shape [0] for each parameter.
 */
#ifndef WF_PLACEHOLDERS_H
#define WF_PLACEHOLDERS_H

#include "core/model/model.h"

/* Whether the model has such tensors in the place of weights. */
bool wf_placeholders_are_in(const struct wf_model *model);

/*
 * If so, warns, marks the unfinished model incomplete and rules out conversions. Unless `stored`,
 * those tensors have no f32.
 */
void wf_placeholders_mark(struct wf_model *model, bool stored);

#endif
