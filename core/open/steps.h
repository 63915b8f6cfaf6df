/* The changes to a model that the user asks for, such as an adapter to merge. */
#ifndef WF_STEPS_H
#define WF_STEPS_H

#include "core/open/open.h"

/*
 * Takes over the caller's reference to `model`, and returns one to what the steps make of it. If
 * `model` is NULL because it failed to open, so is the result.
 */
struct wf_model *wf_steps_apply(struct wf_context *context, struct wf_model *model,
                                const struct wf_open_options *options, struct wf_error *error);

#endif
