/* A source whose bytes lie in a model's arena, such as a side file that has been changed. */
#ifndef WF_MODEL_MEMORY_H
#define WF_MODEL_MEMORY_H

#include "core/model/model.h"

/* Copies the bytes. The source has the path and permissions of `like`, and is never closed. */
struct wf_source *wf_model_memory_source(struct wf_model *model, const struct wf_source *like,
                                         struct wf_str bytes, struct wf_error *error);

#endif
