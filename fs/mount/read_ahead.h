/*
 * Decodes ahead of a sequential reader. The reader sleeps while its reply is copied, which leaves
 * its core free, so the worker that sent the last reply decodes the next chunks into the cache.
 */
#ifndef WF_READ_AHEAD_H
#define WF_READ_AHEAD_H

#include "fs/mount/request.h"

/* A read that continues a run: a series of reads, each of which starts where the last one ended. */
struct wf_sequential_read {
    struct wf_request *request;
    uint64_t file_bytes;
    uint64_t start;
    uint64_t end;
    uint64_t run_bytes; /* the length of the run before this read */
    size_t chunk_bytes;
    uint64_t ahead_bytes; /* how far past this read to work */
};

/* Records a read. Returns true and fills in `read` if its run is long enough for read-ahead. */
bool wf_read_ahead_detect(struct wf_sequential_read *read, struct wf_request *request);

/* Replies straight from the chunks that were read ahead. Returns false if one is missing. */
bool wf_read_ahead_reply(const struct wf_sequential_read *read);

/* Decodes the next chunks. Call it after replying, with the result of wf_read_ahead_reply. */
void wf_read_ahead_continue(const struct wf_sequential_read *read, bool was_hit);

#endif
