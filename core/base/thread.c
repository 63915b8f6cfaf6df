#include "core/base/thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define STACK_BYTES (2 * WF_MIB)

bool wf_cancel_check(const struct wf_cancel *cancel, struct wf_error *error)
{
    return !cancel || !cancel->is_requested(cancel->context) ||
           wf_fail_errno(error, EINTR, "the read was cancelled");
}

bool wf_cancel_wait(const struct wf_cancel *cancel, pthread_cond_t *condition,
                    pthread_mutex_t *lock, struct wf_error *error)
{
    if (!cancel) {
        pthread_cond_wait(condition, lock);
        return true;
    }
    wf_wait_until(condition, lock, wf_now() + WF_TICK);
    pthread_mutex_unlock(lock);
    bool ok = wf_cancel_check(cancel, error);
    pthread_mutex_lock(lock);
    return ok;
}

uint64_t wf_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * WF_SECOND + (uint64_t)now.tv_nsec;
}

void wf_pause(void)
{
    nanosleep(&(struct timespec){.tv_nsec = WF_MILLISECOND}, NULL);
}

void wf_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t time)
{
    struct timespec until = {(time_t)(time / WF_SECOND), (long)(time % WF_SECOND)};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

bool wf_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                     struct wf_error *error)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (!thread)
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread ? thread : &(pthread_t){0}, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return code == 0 || wf_fail_errno(error, code, "cannot start a thread");
}

struct loop {
    bool (*run)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_bool has_failed;
};

static void *run_loop(void *argument)
{
    struct loop *loop = argument;
    for (size_t index; !loop->has_failed && (index = loop->next++) < loop->count;)
        if (!loop->run(loop->context, index))
            loop->has_failed = true;
    return NULL;
}

bool wf_parallel_for(size_t count, unsigned threads, bool (*run)(void *context, size_t index),
                     void *context)
{
    struct loop loop = {run, context, .count = count};
    size_t wanted = (size_t)wf_min(threads, count);
    pthread_t *helpers = wanted > 1 ? calloc(wanted - 1, sizeof *helpers) : NULL;
    size_t started = 0;
    struct wf_error ignored;
    while (helpers && started + 1 < wanted &&
           wf_thread_start(&helpers[started], run_loop, &loop, &ignored))
        started++;
    run_loop(&loop);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    free(helpers);
    return !loop.has_failed;
}
