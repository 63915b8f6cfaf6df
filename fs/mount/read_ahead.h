/*
 * Decoding ahead of a reader that goes through a file in order. A reader sleeps while its reply is
 * copied, so its core is free: the worker that sent the last reply decodes there, into the cache.
 */
#ifndef WF_READ_AHEAD_H
#define WF_READ_AHEAD_H

#include "fs/mount/jobs.h"

/* A read that goes on where earlier ones ended. */
struct wf_sequential_read {
    struct wf_job *job;
    uint64_t file_bytes;
    uint64_t start;
    uint64_t end;
    uint64_t run_bytes; /* read in order before it */
    size_t chunk_bytes;
};

/* Takes note of a read. If it belongs to a run that is worth reading ahead of, describes it. */
bool wf_read_ahead_notice(struct wf_sequential_read *read, struct wf_job *job);

/* Replies straight from what was read ahead, if that covers the read. */
bool wf_read_ahead_answer(const struct wf_sequential_read *read);

/* Call it after replying, with what wf_read_ahead_answer returned. */
void wf_read_ahead_continue(const struct wf_sequential_read *read, bool was_covered);

#endif
