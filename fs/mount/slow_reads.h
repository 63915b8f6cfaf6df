/*
 * Requests that may wait for a pass over a tensor: those for WF_COST_PASS and WF_COST_ROWS files.
 * Each waits on a thread of its own, which does nothing else, so no FUSE worker is held. It is
 * answered with EINTR if a signal comes that is meant to end the reader.
 */
#ifndef WF_SLOW_READS_H
#define WF_SLOW_READS_H

#include "fs/mount/daemon.h"

void wf_slow_read(fuse_req_t request, struct wf_node node, uint64_t offset, size_t bytes,
                  const struct fuse_file_info *file);

/*
 * Answers an open with `file` once the content is ready. It is for a WF_COST_PASS file in the page
 * cache, because a reader that waits there for a page takes no signal that it has a handler for.
 */
void wf_slow_open(fuse_req_t request, struct wf_node node, const struct fuse_file_info *file);

/* Fails the requests that still wait, and returns when none is left. No more may come. */
void wf_slow_reads_stop(void);

#endif
