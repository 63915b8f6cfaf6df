/* What the FUSE callbacks share. */
#ifndef WF_DAEMON_H
#define WF_DAEMON_H

#include "fs/tree/tree.h"

#include <fuse_lowlevel.h>

struct wf_daemon {
    const struct wf_model *model;
    const struct wf_decoder *decoder;
    struct wf_tree *tree;
    bool page_cache;   /* every file goes through it: by choice, or so that mmap works */
    unsigned max_read; /* of -o max_read, or 0 */
    bool skips_opendir;
    atomic_bool change_logged;
};

/* Logs the error, a changed model only once, and answers the request with its errno. */
void wf_daemon_fail(fuse_req_t request, const struct wf_error *error);

#endif
