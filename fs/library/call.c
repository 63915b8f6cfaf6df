#include "fs/library/call.h"

#include "fs/library/weightfs.h"

static _Thread_local struct {
    char error[WF_MESSAGE_BYTES];
    int (*is_interrupted)(void *argument);
    void *argument;
} host;

/* Calls hold this for reading, and fork for writing. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static atomic_uint waiting_forks;

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER; /* taken only within the gate */
static LIST_HEAD(, wf_forkable) forkables;

const char *weightfs_error(void)
{
    return host.error;
}

void weightfs_set_interrupt(int (*is_requested)(void *argument), void *argument)
{
    host.is_interrupted = is_requested;
    host.argument = argument;
}

void *wf_call_report(const struct wf_error *error)
{
    stpcpy(host.error, error->text);
    errno = error->code;
    return NULL;
}

void wf_fork_defer(void)
{
    pthread_rwlock_rdlock(&gate);
}

void wf_fork_allow(void)
{
    pthread_rwlock_unlock(&gate);
}

static void before_fork(void)
{
    waiting_forks++;
    pthread_rwlock_wrlock(&gate);
    struct wf_forkable *forkable;
    LIST_FOREACH(forkable, &forkables, in_list)
    wf_context_stop_threads(forkable->context);
}

static void after_fork_in_parent(void)
{
    waiting_forks--;
    pthread_rwlock_unlock(&gate);
}

/* The lock is made anew, because it remembers its holder and its waiters, who are all gone. */
static void after_fork_in_child(void)
{
    waiting_forks = 0;
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void wf_forkable_add(struct wf_forkable *forkable)
{
    wf_fork_defer();
    pthread_mutex_lock(&list_lock);
    LIST_INSERT_HEAD(&forkables, forkable, in_list);
    pthread_mutex_unlock(&list_lock);
    wf_fork_allow();
}

void wf_forkable_remove(struct wf_forkable *forkable)
{
    wf_fork_defer();
    pthread_mutex_lock(&list_lock);
    LIST_REMOVE(forkable, in_list);
    pthread_mutex_unlock(&list_lock);
    wf_fork_allow();
}

struct call {
    wf_work *work;
    void *argument;
    bool is_shared;    /* a child of fork can see what the work changes */
    uint64_t deadline; /* 0, or when the work is to move to another thread */
    atomic_bool is_interrupted;
    atomic_bool was_cancelled; /* in this attempt, for any reason */
    bool ok;
    struct wf_error *error;
};

static bool must_stop(const struct call *call)
{
    return call->is_interrupted || (call->deadline && wf_now() > call->deadline);
}

static bool is_cancelled(void *context)
{
    struct call *call = context;
    if (must_stop(call) || (call->is_shared && waiting_forks > 0))
        call->was_cancelled = true;
    return call->was_cancelled;
}

static bool is_unfinished(const struct call *call)
{
    return !call->ok && call->was_cancelled;
}

static void *attempt(void *argument)
{
    struct call *call = argument;
    struct wf_cancel cancel = {is_cancelled, call};
    do {
        if (call->is_shared)
            wf_fork_defer();
        call->was_cancelled = false;
        call->ok = call->work(call->argument, &cancel, call->error);
        if (call->is_shared)
            wf_fork_allow();
    } while (is_unfinished(call) && !must_stop(call));
    return NULL;
}

/* Leaves the work to a new thread, and meanwhile asks the host whether to go on. */
static void supervise(struct call *call)
{
    pthread_t thread;
    call->deadline = 0;
    if (!wf_thread_start(&thread, attempt, call, call->error)) {
        attempt(call);
        return;
    }
    struct timespec until;
    do {
        call->is_interrupted = call->is_interrupted || host.is_interrupted(host.argument);
        clock_gettime(CLOCK_REALTIME, &until);
        uint64_t nanoseconds = (uint64_t)until.tv_nsec + WF_TICK;
        until = (struct timespec){until.tv_sec + (time_t)(nanoseconds / WF_SECOND),
                                  (long)(nanoseconds % WF_SECOND)};
    } while (pthread_timedjoin_np(thread, NULL, &until) == ETIMEDOUT);
    if (call->is_interrupted) /* even if the work has finished, since the host will not ask twice */
        call->ok = wf_fail_errno(call->error, EINTR, "the call was cancelled");
}

/* Most calls end within a tick, and so never need a second thread. */
static bool run(wf_work *work, void *argument, bool is_shared)
{
    struct wf_error error;
    struct call call = {work, argument, is_shared, host.is_interrupted ? wf_now() + WF_TICK : 0,
                        .error = &error};
    bool starts_here = is_shared || !host.is_interrupted;
    if (starts_here)
        attempt(&call);
    if (!starts_here || is_unfinished(&call))
        supervise(&call);
    return call.ok || wf_call_report(&error);
}

bool wf_call(wf_work *work, void *argument)
{
    return run(work, argument, true);
}

bool wf_call_alone(wf_work *work, void *argument)
{
    return run(work, argument, false);
}
