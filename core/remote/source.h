/* Remote files as sources, and what concerns all of them in a process. */
#ifndef WF_REMOTE_SOURCE_H
#define WF_REMOTE_SOURCE_H

#include "core/model/model.h"

struct wf_remote_file;

/* Over a pinned file, which outlasts it. The path is copied. */
struct wf_source *wf_remote_source_new(struct wf_remote_file *file, const char *path,
                                       struct wf_error *error);

/* Tells the remote files of a finished model where its tensors lie, and in which order they come.
 */
bool wf_remote_plan(struct wf_model *model, struct wf_error *error);

/* Stops fetching ahead, and ends all threads and connections. No read is under way. */
void wf_remote_rest(void);

#endif
