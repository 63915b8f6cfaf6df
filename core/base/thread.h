/* Starting threads, and calling off what they wait for. */
#ifndef WF_THREAD_H
#define WF_THREAD_H

#include "core/base/error.h"

#include <pthread.h>

#define WF_MILLISECOND UINT64_C(1000000)
#define WF_SECOND (1000 * WF_MILLISECOND)

/* How often a wait asks whether it is cancelled. */
#define WF_TICK (25 * WF_MILLISECOND)

/* Asked now and then by what may wait for long. Calls that take one also take NULL, for never. */
struct wf_cancel {
    bool (*is_requested)(void *context);
    void *context;
};

/* Fails with EINTR once the work is cancelled. */
bool wf_cancel_check(const struct wf_cancel *cancel, struct wf_error *error);

/* One round of a wait on `condition`, and then wf_cancel_check, with `lock` released. */
bool wf_cancel_wait(const struct wf_cancel *cancel, pthread_cond_t *condition,
                    pthread_mutex_t *lock, struct wf_error *error);

/* Nanoseconds on a clock that only goes forward. */
uint64_t wf_now(void);

/* Sleeps for a millisecond, between two looks at something that cannot wake us. */
void wf_pause(void);

/* pthread_cond_wait, until that time at the latest. */
void wf_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t time);

/* Starts a thread that takes no signals. With `thread` NULL, it is detached. */
bool wf_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                     struct wf_error *error);

/*
 * Calls `run` for each index below `count`, in rising order, on up to `threads` threads of which
 * the caller's is one. Once a call returns false no further one begins, and the result is false.
 */
bool wf_parallel_for(size_t count, unsigned threads, bool (*run)(void *context, size_t index),
                     void *context);

#endif
