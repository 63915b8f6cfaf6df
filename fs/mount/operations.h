/* The FUSE callbacks. The session's user data must be a struct wf_daemon. */
#ifndef WF_OPERATIONS_H
#define WF_OPERATIONS_H

#include "fs/mount/daemon.h"

extern const struct fuse_lowlevel_ops wf_operations;

#endif
