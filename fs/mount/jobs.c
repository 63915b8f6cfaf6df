#include "fs/mount/jobs.h"

#include "fs/mount/first_open.h"
#include "fs/mount/reader_signals.h"
#include "fs/mount/reply.h"
#include "fs/mount/turns.h"

#include <stdlib.h>
#include <sys/queue.h>

/* Past this many stalled jobs, further ones stay in the queue. Each holds a thread and a reply. */
#define MOST_STALLED 256

/* A read that is about to end anyway is better finished than failed, whatever signal came. */
#define GRACE (4 * WF_TICK)

/* Workers that end fewer jobs than this each in a tick would keep a listing waiting. */
#define BRISK_JOBS 4

enum state {
    QUEUED,
    RUNNING,
    ASIDE, /* running, but not counted: it is stalled, or awaits a pass */
};

struct task {
    struct wf_job job;
    struct wf_cancel cancel;
    uint64_t unique;
    uint64_t began;
    atomic_bool is_cancelled;

    enum state state;
    bool is_answered;
    unsigned holders; /* the queue or its thread, and at times the watcher */
    TAILQ_ENTRY(task) in_all;
    TAILQ_ENTRY(task) in_queue;
};

static struct {
    pthread_mutex_t lock; /* guards this struct, and the second half of each task */
    pthread_cond_t news;  /* for the watcher */

    pthread_t watcher;
    TAILQ_HEAD(, task) all;
    TAILQ_HEAD(, task) queue;
    unsigned at_once;
    unsigned running;
    unsigned stalled;
    uint64_t ended;
    bool is_watching; /* so it wakes at each tick by itself */
    bool has_interrupts;

    bool stopping;

    atomic_uint busy_workers;
    atomic_uint threads;
    atomic_uint replying;
} jobs = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .news = PTHREAD_COND_INITIALIZER,

    .all = TAILQ_HEAD_INITIALIZER(jobs.all),
    .queue = TAILQ_HEAD_INITIALIZER(jobs.queue),
};

/* libfuse does not tell a callback the number, so the worker leaves it here for wf_job_submit. */
static _Thread_local uint64_t expected_unique;

void wf_jobs_expect(uint64_t unique)
{
    expected_unique = unique;
}

static void release(struct task *task)
{
    if (--task->holders > 0)
        return;
    TAILQ_REMOVE(&jobs.all, task, in_all);
    free(task);
}

/* Answers in the place of its thread. A reply of a few bytes never waits. */
static void cancel(struct task *task, int code)
{
    if (task->is_answered)
        return;
    task->is_answered = true;
    task->is_cancelled = true;
    fuse_reply_err(task->job.request, code);
    if (task->state == QUEUED) {
        TAILQ_REMOVE(&jobs.queue, task, in_queue);
        task->holders--; /* the caller holds it too */
    }
}

/* A failed page would turn a signal that the reader handles into SIGBUS. */
static bool is_unwanted(const struct task *task, pid_t reader)
{
    enum wf_reader_fate fate = wf_reader_fate(reader);
    return fate == WF_READER_DIES || (fate == WF_READER_ASKED_TO_END && !task->job.fills_pages);
}

/* Cancels the task if its reader is to end. Returns whether the reader got any signal at all. */
static bool heed_signals(struct task *task)
{
    if (task->is_answered || !fuse_req_interrupted(task->job.request))
        return false;
    if (!task->job.awaits_pass && wf_now() - task->began < GRACE)
        return true;
    pid_t reader = fuse_req_ctx(task->job.request)->pid;
    pthread_mutex_unlock(&jobs.lock);
    bool unwanted = is_unwanted(task, reader);
    pthread_mutex_lock(&jobs.lock);
    if (unwanted)
        cancel(task, EINTR);
    return true;
}

/* Whether it falls to this thread to answer. If so, it lowers `replying` when it has. */
static bool claim(struct wf_job *job)
{
    struct task *task = (struct task *)job;
    pthread_mutex_lock(&jobs.lock);
    /* Python looks for signals only after EINTR, and would go on through a whole table. */
    if (job->awaits_pass)
        heed_signals(task);
    bool is_ours = !task->is_answered;
    task->is_answered = true;
    jobs.replying += is_ours;
    pthread_mutex_unlock(&jobs.lock);
    return is_ours;
}

void wf_job_reply_data(struct wf_job *job, const struct iovec *parts, int count)
{
    if (!claim(job))
        return;
    wf_reply_data(job->request, ((struct task *)job)->unique, parts, count);
    jobs.replying--;
}

void wf_job_reply_open(struct wf_job *job, const struct iovec *content)
{
    if (!claim(job))
        return;
    wf_first_open_reply(job->request, job->node, &job->file, content);
    jobs.replying--;
}

void wf_job_reply_attributes(struct wf_job *job, const struct fuse_entry_param *entry)
{
    if (!claim(job))
        return;
    fuse_reply_attr(job->request, &entry->attr, entry->attr_timeout);
    jobs.replying--;
}

void wf_job_fail(struct wf_job *job, const struct wf_error *error)
{
    if (!claim(job))
        return;
    wf_daemon_fail(job->request, error);
    jobs.replying--;
}

/* The oldest in the queue, if one more may run. */
static struct task *take_next(void)
{
    struct task *task = jobs.running < jobs.at_once ? TAILQ_FIRST(&jobs.queue) : NULL;
    if (task) {
        TAILQ_REMOVE(&jobs.queue, task, in_queue);
        task->state = RUNNING;
        jobs.running++;
    }
    return task;
}

static void end(struct task *task)
{
    jobs.running -= task->state == RUNNING;
    jobs.stalled -= task->state == ASIDE && !task->job.awaits_pass;
    jobs.ended += task->state == RUNNING;
    task->state = ASIDE;
    release(task);
}

/* Runs the task and then those in the queue, with the lock released for each. */
static void run_from(struct task *task)
{
    for (; task; task = take_next()) {
        pthread_mutex_unlock(&jobs.lock);
        task->job.run(&task->job);
        pthread_mutex_lock(&jobs.lock);
        end(task);
    }
}

static void *run_thread(void *task)
{
    pthread_mutex_lock(&jobs.lock);
    run_from(task);
    pthread_mutex_unlock(&jobs.lock);
    wf_reply_end_thread();
    jobs.threads--;
    return NULL;
}

static void start_thread(struct task *task)
{
    struct wf_error error;
    jobs.threads++;
    if (wf_thread_start(NULL, run_thread, task, &error))
        return;
    jobs.threads--;
    task->is_answered = true;
    wf_daemon_fail(task->job.request, &error);
    end(task);
}

static bool is_cancelled(void *task)
{
    return ((struct task *)task)->is_cancelled;
}

static void schedule(struct task *task)
{
    jobs.has_interrupts |= fuse_req_interrupted(task->job.request);
    if (!jobs.is_watching)
        pthread_cond_signal(&jobs.news);
    if (task->job.awaits_pass) {
        task->state = ASIDE;
        start_thread(task);
        return;
    }
    TAILQ_INSERT_TAIL(&jobs.queue, task, in_queue);
    task = take_next();
    if (task && jobs.busy_workers < jobs.at_once) {
        jobs.busy_workers++;
        run_from(task);
        jobs.busy_workers--;
    } else if (task) {
        start_thread(task);
    }
}

void wf_job_submit(const struct wf_job *job)
{
    struct task *task = malloc(sizeof *task);
    if (!task) {
        struct wf_error error;
        wf_error_set_memory(&error);
        wf_daemon_fail(job->request, &error);
        return;
    }
    *task = (struct task){*job, {is_cancelled, task}, expected_unique, wf_now(), .holders = 1};
    task->job.decoder = *job->daemon->decoder;
    task->job.decoder.cancel = &task->cancel;

    pthread_mutex_lock(&jobs.lock);
    TAILQ_INSERT_TAIL(&jobs.all, task, in_all);
    if (jobs.stopping) {
        fuse_reply_err(job->request, ENOTCONN);
        release(task);
    } else {
        schedule(task);
    }
    pthread_mutex_unlock(&jobs.lock);
}

void wf_jobs_notice_interrupt(void)
{
    pthread_mutex_lock(&jobs.lock);
    jobs.has_interrupts = true;
    pthread_mutex_unlock(&jobs.lock);
}

/* `visit` may release the lock, or cancel the task. Returns whether any visit returned true. */
static bool visit_all(bool (*visit)(struct task *task))
{
    bool any = false;
    for (struct task *task = TAILQ_FIRST(&jobs.all), *next; task; task = next) {
        task->holders++;
        any |= visit(task);
        next = TAILQ_NEXT(task, in_all);
        release(task);
    }
    return any;
}

static bool set_aside(struct task *task)
{
    if (task->state != RUNNING || jobs.stalled == MOST_STALLED)
        return false;
    task->state = ASIDE;
    jobs.running--;
    jobs.stalled++;
    return true;
}

/* `ended` is how many jobs did since the last tick. */
static void tick(uint64_t ended)
{
    if (jobs.busy_workers < jobs.at_once)
        wf_turns_want_spare(false);
    else if (ended < BRISK_JOBS * jobs.at_once)
        wf_turns_want_spare(true);
    if (ended == 0 && !TAILQ_EMPTY(&jobs.queue))
        visit_all(set_aside);
    for (struct task *task; (task = take_next());)
        start_thread(task);

    /* The kernel reports only the first signal, so after Ctrl-Z we keep looking for a Ctrl-C. */
    if (jobs.has_interrupts) {
        jobs.has_interrupts = false;
        if (visit_all(heed_signals))
            jobs.has_interrupts = true;
    }
}

static void *watch(void *argument)
{
    pthread_mutex_lock(&jobs.lock);
    while (!jobs.stopping) {
        uint64_t ended_before = jobs.ended;
        jobs.is_watching = true;
        wf_wait_until(&jobs.news, &jobs.lock, wf_now() + WF_TICK);
        tick(jobs.ended - ended_before);
        jobs.is_watching = jobs.ended > ended_before || !TAILQ_EMPTY(&jobs.all);
        if (!jobs.is_watching && !jobs.stopping)
            pthread_cond_wait(&jobs.news, &jobs.lock);
    }
    pthread_mutex_unlock(&jobs.lock);
    return argument;
}

bool wf_jobs_start(unsigned at_once, struct wf_error *error)
{
    jobs.at_once = at_once;
    return wf_thread_start(&jobs.watcher, watch, NULL, error);
}

static bool fail_for_stop(struct task *task)
{
    cancel(task, ENOTCONN);
    return true;
}

void wf_jobs_stop(void)
{
    pthread_mutex_lock(&jobs.lock);
    jobs.stopping = true;
    visit_all(fail_for_stop);
    pthread_cond_signal(&jobs.news);
    pthread_mutex_unlock(&jobs.lock);
    pthread_join(jobs.watcher, NULL);
    while (jobs.replying > 0)
        wf_pause();
}

unsigned wf_jobs_busy_workers(void)
{
    return jobs.busy_workers;
}

void wf_jobs_join(void)
{
    while (jobs.threads > 0)
        wf_pause();
}
