/* The models made from models that the user asks for. */
#ifndef WF_DERIVATIONS_H
#define WF_DERIVATIONS_H

#include "core/model/model.h"
#include "core/open/context.h"
#include "core/open/options.h"

/*
 * Returns the finished `model` itself, or one that owns it. If this fails, it is closed. NULL, from
 * an opening that failed, is passed on.
 */
struct wf_model *wf_apply_derivations(struct wf_context *context, struct wf_model *model,
                                      const struct wf_open_options *options,
                                      struct wf_error *error);

#endif
