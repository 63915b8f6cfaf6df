/*
 * The queue for requests that read the model. Such a job can take any time, because a disk can
 * stall and nothing interrupts a read of it. The queue therefore promises three things:
 *
 * - Jobs never occupy the last worker, which goes on answering requests for names and keys.
 * - If no job ends for a tick, the running ones count as stalled and let the waiting ones start.
 * - A stuck job is answered from another thread when its reader is killed or the daemon ends.
 *
 * A job usually runs on the worker that submits it. The queue's watcher thread wakes at a fixed
 * interval, the tick, to look for stalls and signals. request.h connects the queue to FUSE.
 */
#ifndef WF_JOBS_H
#define WF_JOBS_H

#include "core/base/thread.h"

#include <stdatomic.h>
#include <sys/queue.h>

/* Past this many stalled jobs, further ones wait. Each holds a thread and a reply buffer. */
#define WF_MAX_STALLED_JOBS 256

struct wf_jobs;

struct wf_job {
    void (*run)(struct wf_job *job);
    bool awaits_pass; /* it only sleeps until a pass ends, so it starts at once on a new thread */
    atomic_bool is_cancelled; /* the queue has answered it, so `run` may give up */

    /* The other fields belong to the queue, and its lock guards them. */
    enum {
        WF_JOB_WAITING,
        WF_JOB_RUNNING,
        WF_JOB_STALLED,
        WF_JOB_UNCOUNTED, /* it awaits a pass, or has ended */
    } state;
    bool is_answered;
    unsigned references;
    uint64_t submitted_at;
    struct wf_jobs *jobs;
    TAILQ_ENTRY(wf_job) in_all, in_waiting;
};

struct wf_jobs_options {
    unsigned at_once; /* how many jobs may run; the caller has one more worker than that */
    uint64_t tick;    /* in nanoseconds */

    /* These three run under the queue's lock. The first two get only unanswered jobs. */
    bool (*is_interrupted)(struct wf_job *job); /* whether its reader got any signal */
    void (*reply_error)(struct wf_job *job, int code);
    void (*want_spare)(void *context, bool is_wanted); /* jobs are holding up the other workers */
    void *context;

    /* Whether the signal that an interrupted reader got should cancel the job. No lock is held. */
    bool (*is_abandoned)(struct wf_job *job);
};

struct wf_jobs *wf_jobs_new(const struct wf_jobs_options *options, struct wf_error *error);

/* Takes a job from malloc, and frees it later. May run it and other jobs before returning. */
void wf_jobs_submit(struct wf_jobs *jobs, struct wf_job *job);

/* Call it when the kernel has reported that some reader got a signal. */
void wf_jobs_notice_interrupt(struct wf_jobs *jobs);

/*
 * `run` puts its one reply between these calls. If the first returns false, the job was cancelled
 * and must not reply. A job that is run directly, without being submitted, may always reply.
 */
bool wf_job_begin_reply(struct wf_job *job);
void wf_job_end_reply(struct wf_job *job);

/* Fails every job, and all later ones. Afterwards none replies, though some may still run. */
void wf_jobs_stop(struct wf_jobs *jobs);

/* How many callers of wf_jobs_submit are running a job. */
unsigned wf_jobs_busy_workers(const struct wf_jobs *jobs);

/* Waits for the threads of a stopped queue, and frees it. Takes NULL. */
void wf_jobs_free(struct wf_jobs *jobs);

#endif
