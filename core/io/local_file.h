/* Files are read with pread and never mapped, so one that shrinks gives an error and not SIGBUS. */
#ifndef WF_LOCAL_FILE_H
#define WF_LOCAL_FILE_H

#include "core/io/store.h"

struct wf_local_store {
    struct wf_store store;
    struct wf_watcher *watcher; /* may be NULL */
    char start[];
};

struct wf_source *wf_local_file_open(struct wf_store *store, const char *path,
                                     struct wf_error *error);

#endif
