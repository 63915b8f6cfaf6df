/*
 * Decoding ahead of a reader that goes through a file in order. A reader sleeps while its reply is
 * copied, so its core is free: the worker that sent the last reply decodes there, into the cache.
 */
#ifndef WF_READ_AHEAD_H
#define WF_READ_AHEAD_H

#include "fs/mount/daemon.h"

/* A read that goes on where earlier ones ended. */
struct wf_sequential_read {
    const struct wf_daemon *daemon;
    struct wf_node file;
    uint64_t file_bytes;
    uint64_t start;
    uint64_t end;
    uint64_t run_bytes; /* read in order before it */
};

/* Takes note of a read. If it belongs to a run that is worth reading ahead of, describes it. */
bool wf_read_ahead_notice(struct wf_sequential_read *read, const struct wf_daemon *daemon,
                          struct wf_node file, uint64_t offset, size_t bytes);

/* Replies straight from what was read ahead, if that covers the read. */
bool wf_read_ahead_answer(const struct wf_sequential_read *read, fuse_req_t request);

/* Call it after replying, with what wf_read_ahead_answer returned. */
void wf_read_ahead_continue(const struct wf_sequential_read *read, bool was_covered);

#endif
