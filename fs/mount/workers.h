/* The threads that take requests from the kernel, and the signals that end them. */
#ifndef WF_WORKERS_H
#define WF_WORKERS_H

#include "fs/mount/daemon.h"

#include <semaphore.h>

struct wf_workers {
    struct wf_daemon *daemon; /* the caller sets this, and zeroes the other fields */
    pthread_t *threads;
    unsigned count;
    sem_t ready;
    atomic_bool is_stopping;
    atomic_uint running;
    atomic_int failure; /* an errno */
};

/* Call it before mounting. It blocks SIGINT, SIGTERM and SIGHUP, for wf_workers_serve to take. */
void wf_workers_block_signals(void);

/* Answers the kernel's FUSE_INIT on this thread, so that the process can still fork afterwards. */
bool wf_workers_handshake(struct fuse_session *session, struct wf_error *error);

/* Starts the workers with their buffers, but serves nothing yet. `threads` 0 is the default. */
bool wf_workers_start(struct wf_workers *workers, unsigned threads, struct wf_error *error);

/* Serves requests until the tree is unmounted or one of the blocked signals arrives. */
bool wf_workers_serve(struct wf_workers *workers, struct wf_error *error);

/* Afterwards no thread uses the device, though some may be stuck in reads of a stalled disk. */
void wf_workers_stop(struct wf_workers *workers);

/* Waits for all threads. This and wf_workers_stop also take workers that never started. */
void wf_workers_free(struct wf_workers *workers);

#endif
