/* Opens a path or URL as a finished model, whatever its format and however many files it has. */
#ifndef WF_OPEN_H
#define WF_OPEN_H

#include "core/model/model.h"
#include "core/open/context.h"
#include "core/open/options.h"

/*
 * Reads only headers. Returns NULL with an error that names the file and the cause. Options that
 * derive another model from this one are left to steps.h.
 */
struct wf_model *wf_model_open(struct wf_context *context, const char *path,
                               const struct wf_open_options *options, struct wf_error *error);

#endif
