/* The threads that take requests from the kernel, and the signals that end them. */
#ifndef WF_WORKERS_H
#define WF_WORKERS_H

#include "fs/mount/daemon.h"

/* Call it before mounting: from here on SIGINT, SIGTERM and SIGHUP wait for wf_workers_run. */
void wf_workers_hold_signals(void);

/* Answers the kernel's first request on this thread, so that the process may still fork. */
bool wf_workers_greet(struct fuse_session *session, struct wf_error *error);

/*
 * Serves until the tree is unmounted or one of those signals comes. `threads` may be 0. Afterwards
 * nothing uses the device, though threads may be left in reads of a stalled disk.
 */
bool wf_workers_run(struct fuse_session *session, struct wf_daemon *daemon, unsigned threads,
                    struct wf_error *error);

/* Waits for those. */
void wf_workers_join(void);

#endif
