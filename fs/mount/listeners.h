/*
 * Decides how many workers listen for requests; the others are parked. The kernel hands requests
 * to the listeners in rotation, and a small request costs less than waking a listener's core.
 *
 * - Usually there is one listener for each core. More would only migrate between cores.
 * - While jobs hold up all of those, a spare one joins them, so that names and keys still answer.
 * - While one reader sends many small requests, a single listener polls for them and never has to
 *   be woken. This is polling mode. On a busy machine it sleeps on its reader's core instead.
 */
#ifndef WF_LISTENERS_H
#define WF_LISTENERS_H

#include "core/base/thread.h"

#include <stdatomic.h>

struct wf_listeners {
    int device;
    unsigned usual;
    pthread_mutex_t lock; /* held to change the next three, which may be read without it */
    atomic_uint awake;
    atomic_uint wanted;
    atomic_bool is_polling;
    pthread_cond_t more_wanted;

    /* These only steer the heuristic, so races between their updates do no harm. */
    _Atomic uint64_t requests;
    _Atomic uint64_t burst_began;
    _Atomic uint64_t no_polling_until;
    _Atomic uint64_t no_spinning_until;
    _Atomic pid_t last_reader;
    atomic_uint burst;
    atomic_uint backlog;
};

/* There are `usual` workers and a spare. All of them park until wf_listeners_open. */
void wf_listeners_init(struct wf_listeners *listeners, int device, unsigned usual);
void wf_listeners_open(struct wf_listeners *listeners);

/* A worker calls this before each read of the device. It parks the worker if it is not needed. */
void wf_listeners_wait(struct wf_listeners *listeners);

/* A worker calls this for each request that it gets. `reader` is 0 if the kernel names none. */
void wf_listeners_note_request(struct wf_listeners *listeners, bool is_small, pid_t reader);

void wf_listeners_want_spare(struct wf_listeners *listeners, bool is_wanted);

/* Wakes every worker, and parks none from now on. */
void wf_listeners_stop(struct wf_listeners *listeners);

#endif
