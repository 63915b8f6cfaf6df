/*
 * The changes to a model that the user asks for, such as an adapter to merge.
 *
 * To add one, write a function that goes from wf_model_derive to wf_model_finish, as
 * core/combine/difference.c does. Add a kind to options.h, a stage to steps.c, and rows to
 * fs/options/options.c and fs/commands/flags.c.
 */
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
