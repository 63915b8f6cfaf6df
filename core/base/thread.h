/* Threads, time, and the cancellation of long waits. */
#ifndef WF_THREAD_H
#define WF_THREAD_H

#include "core/base/error.h"

#include <pthread.h>

#define WF_MILLISECOND UINT64_C(1000000)
#define WF_SECOND (1000 * WF_MILLISECOND)

/* A cancellable wait checks for cancellation this often. */
#define WF_TICK (25 * WF_MILLISECOND)

/* Long waits poll this callback. A call that takes one also takes NULL, and is never cancelled. */
struct wf_cancel {
    bool (*is_requested)(void *context);
    void *context;
};

/* Fails with EINTR once the work is cancelled. */
bool wf_cancel_check(const struct wf_cancel *cancel, struct wf_error *error);

/* Waits on `condition` for at most a tick, and then calls wf_cancel_check without the lock. */
bool wf_cancel_wait(const struct wf_cancel *cancel, pthread_cond_t *condition,
                    pthread_mutex_t *lock, struct wf_error *error);

/* Returns the time of the monotonic clock, in nanoseconds. */
uint64_t wf_now(void);

/* Sleeps for a millisecond. It is for polling something that cannot wake us. */
void wf_pause(void);

/* Like pthread_cond_wait, but returns at the latest when wf_now() reaches `time`. */
void wf_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t time);

/* Starts a thread with all signals blocked. If `thread` is NULL, it is detached. */
bool wf_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                     struct wf_error *error);

/*
 * Calls `run` for each index below `count`, in rising order, on up to `threads` threads of which
 * the caller's is one. Once a call returns false no further one begins, and the result is false.
 */
bool wf_parallel_for(size_t count, unsigned threads, bool (*run)(void *context, size_t index),
                     void *context);

#endif
