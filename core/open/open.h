/* From a path to a finished model, whatever its format and however many files it has. */
#ifndef WF_OPEN_H
#define WF_OPEN_H

#include "core/model/model.h"
#include "core/open/context.h"
#include "core/open/options.h"

/*
 * Reads headers only. Returns NULL with an error that names the file and the cause. The options
 * that make another model of this one are for steps.h.
 */
struct wf_model *wf_model_open(struct wf_context *context, const char *path,
                               const struct wf_open_options *options, struct wf_error *error);

#endif
