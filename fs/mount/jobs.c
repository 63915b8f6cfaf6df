#include "fs/mount/jobs.h"

#include "fs/terminal/log.h"

#include <stdlib.h>

/* A signal cancels no job that is younger than this, because most reads end sooner anyway. */
#define GRACE_TICKS 4

/* If each worker ends fewer jobs than this in a tick, a listing would wait noticeably for one. */
#define MIN_JOBS_PER_TICK 4

struct wf_jobs {
    struct wf_jobs_options options;
    pthread_t watcher;
    atomic_uint busy_workers;
    atomic_uint threads;
    atomic_uint replying;

    pthread_mutex_t lock; /* guards the fields below, and the queue's fields in each job */
    pthread_cond_t wake_watcher;
    TAILQ_HEAD(, wf_job) all, waiting;
    unsigned running;
    unsigned stalled;
    uint64_t ended;
    bool is_ticking; /* the watcher will wake by itself */
    bool has_interrupts;
    bool is_stopping;
};

static void release(struct wf_job *job)
{
    if (--job->references > 0)
        return;
    TAILQ_REMOVE(&job->jobs->all, job, in_all);
    free(job);
}

/* Answers in place of the job's own thread. A reply this short never blocks. */
static void cancel(struct wf_job *job, int code)
{
    if (job->is_answered)
        return;
    job->is_answered = true;
    job->is_cancelled = true;
    job->jobs->options.reply_error(job, code);
    if (job->state == WF_JOB_WAITING) {
        TAILQ_REMOVE(&job->jobs->waiting, job, in_waiting);
        job->references--; /* The caller holds another reference. */
    }
}

/* Cancels the job if its reader has abandoned it. Returns whether the reader got any signal. */
static bool check_signals(struct wf_job *job)
{
    struct wf_jobs *jobs = job->jobs;
    if (job->is_answered || !jobs->options.is_interrupted(job))
        return false;
    if (!job->awaits_pass && wf_now() - job->submitted_at < GRACE_TICKS * jobs->options.tick)
        return true;
    pthread_mutex_unlock(&jobs->lock);
    bool is_abandoned = jobs->options.is_abandoned(job);
    pthread_mutex_lock(&jobs->lock);
    if (is_abandoned)
        cancel(job, EINTR);
    return true;
}

bool wf_job_begin_reply(struct wf_job *job)
{
    if (!job->jobs)
        return true;
    pthread_mutex_lock(&job->jobs->lock);
    /* Python handles Ctrl-C only after EINTR. If reads succeeded, it would finish a whole table. */
    if (job->awaits_pass)
        check_signals(job);
    bool may_reply = !job->is_answered;
    job->is_answered = true;
    job->jobs->replying += may_reply;
    pthread_mutex_unlock(&job->jobs->lock);
    return may_reply;
}

void wf_job_end_reply(struct wf_job *job)
{
    if (job->jobs)
        job->jobs->replying--;
}

/* Returns the job that has waited longest, if one more may run. */
static struct wf_job *take_next(struct wf_jobs *jobs)
{
    struct wf_job *job = jobs->running < jobs->options.at_once ? TAILQ_FIRST(&jobs->waiting) : NULL;
    if (job) {
        TAILQ_REMOVE(&jobs->waiting, job, in_waiting);
        job->state = WF_JOB_RUNNING;
        jobs->running++;
    }
    return job;
}

static void end(struct wf_jobs *jobs, struct wf_job *job)
{
    jobs->running -= job->state == WF_JOB_RUNNING;
    jobs->ended += job->state == WF_JOB_RUNNING;
    jobs->stalled -= job->state == WF_JOB_STALLED;
    job->state = WF_JOB_UNCOUNTED;
    release(job);
}

/* Runs the job and then the waiting ones, and releases the lock while each runs. */
static void run_from(struct wf_jobs *jobs, struct wf_job *job)
{
    for (; job; job = take_next(jobs)) {
        pthread_mutex_unlock(&jobs->lock);
        job->run(job);
        pthread_mutex_lock(&jobs->lock);
        end(jobs, job);
    }
}

static void *run_thread(void *job)
{
    struct wf_jobs *jobs = ((struct wf_job *)job)->jobs;
    pthread_mutex_lock(&jobs->lock);
    run_from(jobs, job);
    pthread_mutex_unlock(&jobs->lock);
    jobs->threads--;
    return NULL;
}

static void start_thread(struct wf_jobs *jobs, struct wf_job *job)
{
    struct wf_error error;
    if (wf_thread_start(NULL, run_thread, job, &error)) {
        jobs->threads++; /* The thread cannot end yet, because we hold the lock. */
        return;
    }
    wf_log_error(&error);
    cancel(job, EIO);
    end(jobs, job);
}

static void enqueue(struct wf_jobs *jobs, struct wf_job *job)
{
    job->state = WF_JOB_WAITING;
    TAILQ_INSERT_TAIL(&jobs->waiting, job, in_waiting);
    job = take_next(jobs);
    if (job && jobs->busy_workers < jobs->options.at_once) {
        jobs->busy_workers++;
        run_from(jobs, job);
        jobs->busy_workers--;
    } else if (job) {
        start_thread(jobs, job);
    }
}

void wf_jobs_submit(struct wf_jobs *jobs, struct wf_job *job)
{
    *job = (struct wf_job){job->run,        job->awaits_pass,         .state = WF_JOB_UNCOUNTED,
                           .references = 1, .submitted_at = wf_now(), .jobs = jobs};
    pthread_mutex_lock(&jobs->lock);
    TAILQ_INSERT_TAIL(&jobs->all, job, in_all);
    jobs->has_interrupts |= jobs->options.is_interrupted(job);
    if (!jobs->is_ticking)
        pthread_cond_signal(&jobs->wake_watcher);
    if (jobs->is_stopping) {
        cancel(job, ENOTCONN);
        release(job);
    } else if (job->awaits_pass) {
        start_thread(jobs, job);
    } else {
        enqueue(jobs, job);
    }
    pthread_mutex_unlock(&jobs->lock);
}

void wf_jobs_notice_interrupt(struct wf_jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->has_interrupts = true;
    pthread_mutex_unlock(&jobs->lock);
}

/* `visit` may release the lock, or cancel the job. Returns whether any visit returned true. */
static bool visit_all(struct wf_jobs *jobs, bool (*visit)(struct wf_job *job))
{
    bool any = false;
    for (struct wf_job *job = TAILQ_FIRST(&jobs->all), *next; job; job = next) {
        job->references++;
        any |= visit(job);
        next = TAILQ_NEXT(job, in_all);
        release(job);
    }
    return any;
}

static bool mark_stalled(struct wf_job *job)
{
    if (job->state != WF_JOB_RUNNING || job->jobs->stalled == WF_MAX_STALLED_JOBS)
        return false;
    job->state = WF_JOB_STALLED;
    job->jobs->running--;
    job->jobs->stalled++;
    return true;
}

/* `ended` is the number of jobs that have ended since the last tick. */
static void tick(struct wf_jobs *jobs, uint64_t ended)
{
    const struct wf_jobs_options *options = &jobs->options;
    if (jobs->busy_workers < options->at_once)
        options->want_spare(options->context, false);
    else if (ended < MIN_JOBS_PER_TICK * options->at_once)
        options->want_spare(options->context, true);
    if (ended == 0 && !TAILQ_EMPTY(&jobs->waiting))
        visit_all(jobs, mark_stalled);
    for (struct wf_job *job; (job = take_next(jobs));)
        start_thread(jobs, job);

    /* The kernel reports only the first signal, so after Ctrl-Z we keep looking for a Ctrl-C. */
    if (jobs->has_interrupts) {
        jobs->has_interrupts = false;
        if (visit_all(jobs, check_signals))
            jobs->has_interrupts = true;
    }
}

/* The watcher ticks while there are jobs, and otherwise sleeps until one is submitted. */
static void *watch(void *argument)
{
    struct wf_jobs *jobs = argument;
    pthread_mutex_lock(&jobs->lock);
    while (!jobs->is_stopping) {
        uint64_t ended_before = jobs->ended;
        jobs->is_ticking = true;
        wf_wait_until(&jobs->wake_watcher, &jobs->lock, wf_now() + jobs->options.tick);
        tick(jobs, jobs->ended - ended_before);
        jobs->is_ticking = jobs->ended > ended_before || !TAILQ_EMPTY(&jobs->all);
        if (!jobs->is_ticking && !jobs->is_stopping)
            pthread_cond_wait(&jobs->wake_watcher, &jobs->lock);
    }
    pthread_mutex_unlock(&jobs->lock);
    return NULL;
}

struct wf_jobs *wf_jobs_new(const struct wf_jobs_options *options, struct wf_error *error)
{
    struct wf_jobs *jobs = malloc(sizeof *jobs);
    if (!jobs) {
        wf_error_set_memory(error);
        return NULL;
    }
    *jobs = (struct wf_jobs){*options, .lock = PTHREAD_MUTEX_INITIALIZER,
                             .wake_watcher = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&jobs->all);
    TAILQ_INIT(&jobs->waiting);
    if (wf_thread_start(&jobs->watcher, watch, jobs, error))
        return jobs;
    free(jobs);
    return NULL;
}

static bool cancel_for_stop(struct wf_job *job)
{
    cancel(job, ENOTCONN);
    return true;
}

void wf_jobs_stop(struct wf_jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->is_stopping = true;
    visit_all(jobs, cancel_for_stop);
    pthread_cond_signal(&jobs->wake_watcher);
    pthread_mutex_unlock(&jobs->lock);
    pthread_join(jobs->watcher, NULL);
    while (jobs->replying > 0)
        wf_pause();
}

unsigned wf_jobs_busy_workers(const struct wf_jobs *jobs)
{
    return jobs->busy_workers;
}

void wf_jobs_free(struct wf_jobs *jobs)
{
    while (jobs && jobs->threads > 0)
        wf_pause();
    free(jobs);
}
