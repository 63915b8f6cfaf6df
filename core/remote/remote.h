/* What all the remote models of a context share: limits, connections and the prefetcher. */
#ifndef WF_REMOTE_H
#define WF_REMOTE_H

#include "core/remote/traffic.h"

struct wf_remote {
    size_t cache_bytes;
    unsigned connections;
    uint64_t timeout; /* in nanoseconds */
    struct wf_traffic traffic;

    /* These two are NULL until wf_remote_start, so that local models do not pay for them. */
    struct wf_transfers *transfers;
    struct wf_prefetcher *prefetcher;
    pthread_mutex_t start_lock;
};

void wf_remote_init(struct wf_remote *remote, size_t cache_bytes, unsigned connections,
                    uint64_t timeout);
void wf_remote_destroy(struct wf_remote *remote);

/* Loads libcurl and makes the transfers and the prefetcher, if need be. Any thread may call. */
bool wf_remote_start(struct wf_remote *remote, struct wf_error *error);

/* Ends all threads and connections. No read is under way; the next starts them again. */
void wf_remote_stop_threads(struct wf_remote *remote);

#endif
