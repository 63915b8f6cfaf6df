/* Remote files as sources. */
#ifndef WF_REMOTE_SOURCE_H
#define WF_REMOTE_SOURCE_H

#include "core/model/model.h"
#include "core/remote/prefetch.h"

/* The file is pinned, and outlives the source. The path is copied. */
struct wf_source *wf_remote_source_new(struct wf_prefetcher *prefetcher,
                                       struct wf_remote_file *file, const char *path,
                                       struct wf_error *error);

/*
 * Tells the prefetcher where the tensors of a finished model lie, and in which order they come. If
 * several models share remote files, the last call decides the order for those files.
 */
bool wf_remote_plan(const struct wf_model *model, struct wf_error *error);

#endif
