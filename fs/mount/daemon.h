/* The state of one mount. It is the user data of the FUSE session. */
#ifndef WF_DAEMON_H
#define WF_DAEMON_H

#include "fs/mount/first_open.h"
#include "fs/mount/jobs.h"
#include "fs/mount/listeners.h"
#include "fs/mount/open_files.h"
#include "fs/mount/reply.h"
#include "fs/tree/tree.h"

#define WF_RUN_SLOT_BITS 8

struct wf_daemon {
    const struct wf_model *model;
    const struct wf_decoder *decoder;
    struct wf_tree *tree;
    struct fuse_session *session;
    bool page_cache;   /* all files use it, by the user's choice or because mmap needs it */
    unsigned max_read; /* the value of -o max_read, or 0 */
    bool skips_opendir;
    atomic_bool change_logged; /* the log already says that the model's files have changed */

    /* wf_workers_start sets up these five. */
    struct wf_jobs *jobs;
    struct wf_first_opens first_opens;
    struct wf_open_files open_files;
    struct wf_reply_pipes pipes;
    struct wf_listeners listeners;

    _Atomic uint64_t runs[1 << WF_RUN_SLOT_BITS]; /* where recent reads ended; see read_ahead.c */
};

#endif
