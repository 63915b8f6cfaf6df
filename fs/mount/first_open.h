/*
 * A small file's content goes into the page cache along with the reply to its first open. That
 * saves the request for it, which is a third of what `grep -r` or `diff -r` asks.
 */
#ifndef WF_FIRST_OPEN_H
#define WF_FIRST_OPEN_H

#include "fs/mount/daemon.h"

/* If memory is short, no open counts as a first one. A process serves one session. */
void wf_first_open_start(struct fuse_session *session, const struct wf_tree *tree);
void wf_first_open_stop(void);

/* A hint: whether wf_first_open_reply would use the content of a file of that size. */
bool wf_first_open_wants(struct wf_node node, uint64_t bytes);

/* Answers every open. `content` is all of the file, or else empty. */
void wf_first_open_reply(fuse_req_t request, struct wf_node node, const struct fuse_file_info *file,
                         const struct iovec *content);

#endif
