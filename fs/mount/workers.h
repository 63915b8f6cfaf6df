/* The threads that take requests from the kernel, and the signals that end them. */
#ifndef WF_WORKERS_H
#define WF_WORKERS_H

#include "fs/mount/daemon.h"

/* Call it before mounting: from here on SIGINT, SIGTERM and SIGHUP wait for wf_workers_wait. */
void wf_workers_hold_signals(void);

/* Answers the kernel's first request on this thread, so that the process may still fork. */
bool wf_workers_greet(struct fuse_session *session, struct wf_error *error);

/* When it succeeds, each worker has what it needs to answer. `threads` may be 0. */
bool wf_workers_start(struct fuse_session *session, const struct wf_daemon *daemon,
                      unsigned threads, struct wf_error *error);

/* Returns when the tree is unmounted or one of those signals comes. */
bool wf_workers_wait(struct wf_error *error);

/* Afterwards nothing uses the device, though threads may be left in reads of a stalled disk. */
void wf_workers_stop(void);

/* Waits for those. */
void wf_workers_join(void);

#endif
