/*
 * Local files are read with pread and never mapped, so one that shrinks gives an error, not SIGBUS.
 *
 * A file normally keeps its descriptor, so it stays readable if it is renamed or deleted. When the
 * process runs short of descriptors, further files are closed, and reopened by name for each read.
 */
#ifndef WF_LOCAL_FILE_H
#define WF_LOCAL_FILE_H

#include "core/io/store.h"

struct wf_local_store {
    struct wf_store store;
    struct wf_store_runtime runtime; /* zeroed if there is none */
    atomic_int folder_fd; /* of the folder in which files are reopened; -1 until needed */
    char start[];
};

struct wf_source *wf_local_file_open(struct wf_store *store, const char *path,
                                     struct wf_error *error);

#endif
