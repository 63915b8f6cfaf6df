/*
 * A Python pickle, read as data. Nothing is imported or called: a global stays a name, and a call
 * stays a record of what would be called with what.
 */
#ifndef WF_PYTORCH_PICKLE_H
#define WF_PYTORCH_PICKLE_H

#include "core/formats/pytorch/imports.h"
#include "core/io/stream.h"

/* Reads one pickle into a zeroed `pickle`, and adds its globals to `imports`. Free it either way.
 */
bool wf_pickle_read(struct wf_pickle *pickle, struct wf_stream *stream, struct wf_imports *imports,
                    struct wf_error *error);

/* Leaves it zeroed. */
void wf_pickle_free(struct wf_pickle *pickle);

#endif
