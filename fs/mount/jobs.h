/*
 * Requests that read the model, and so may take any time: a disk can stall, and nothing interrupts
 * a read of it. So a job never takes the last worker, which goes on answering for names and keys,
 * and another thread can answer in its place when its reader is killed or the daemon ends.
 *
 * Usually the worker that got a request runs it. A few run at once, and the others queue. If none
 * ends for a while, those count as stalled and no longer hold up the queue.
 */
#ifndef WF_JOBS_H
#define WF_JOBS_H

#include "fs/mount/daemon.h"

struct wf_job {
    fuse_req_t request; /* gone once the job is answered */
    struct wf_daemon *daemon;
    void (*run)(struct wf_job *job); /* answers once, with a call below */
    struct wf_node node;
    struct fuse_file_info file;
    uint64_t offset;
    size_t bytes;
    bool awaits_pass; /* so it gets a thread of its own, which only sleeps */
    bool fills_pages; /* for the page cache or a mapping, not a reader's own buffer */

    struct wf_decoder decoder; /* set for `run`; its reads are cancelled along with the job */
};

/* `at_once` of them may run, and there is one worker more. A process serves one session. */
bool wf_jobs_start(unsigned at_once, struct wf_error *error);

/* The kernel's number for the request that this worker is about to process. */
void wf_jobs_expect(uint64_t unique);

/* Copies the job, and may run it before returning. */
void wf_job_submit(const struct wf_job *job);

/* Call it after the kernel has said that some reader got a signal. */
void wf_jobs_notice_interrupt(void);

/* These do nothing if the job was cancelled. */
void wf_job_reply_data(struct wf_job *job, const struct iovec *parts, int count);
void wf_job_reply_open(struct wf_job *job, const struct iovec *content); /* see first_open.h */
void wf_job_reply_attributes(struct wf_job *job, const struct fuse_entry_param *entry);
void wf_job_fail(struct wf_job *job, const struct wf_error *error);

/* Fails every job, and all that come. Afterwards none replies, though some may still run. */
void wf_jobs_stop(void);

/* How many workers are running a job. */
unsigned wf_jobs_busy_workers(void);

/* After wf_jobs_stop: waits for the threads that it started. */
void wf_jobs_join(void);

#endif
