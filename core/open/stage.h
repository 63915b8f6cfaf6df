/* What the stages of steps.c have in common. */
#ifndef WF_STAGE_H
#define WF_STAGE_H

#include "core/open/open.h"

struct wf_pipeline {
    struct wf_context *context;
    const struct wf_open_options *options;
    struct wf_error *error;
};

/* Applies all steps of some kinds. Returns a new reference, to `model` itself if there are none. */
typedef struct wf_model *wf_stage(const struct wf_pipeline *pipeline, const struct wf_model *model);

#endif
