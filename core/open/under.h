/* --under, which takes the model out of a larger one, such as a training checkpoint. */
#ifndef WF_UNDER_H
#define WF_UNDER_H

#include "core/open/stage.h"

/* Fails if no tensor has the prefix, and names the prefixes that exist. */
wf_stage wf_apply_under;

/*
 * For an `other` model that is combined with `model`, to which the prefix has been applied. Another
 * step of the same run has that prefix too, and the run's base does not. Returns a reference to
 * whichever form of `other` has more of the model's names.
 */
struct wf_model *wf_under_like(const struct wf_pipeline *pipeline, const struct wf_model *other,
                               const struct wf_model *model);

#endif
