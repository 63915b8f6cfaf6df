/*
 * Sending large replies. Given a plain write, the kernel pins the reply's pages one at a time,
 * which costs half as much as copying them. Through a pipe it pins them in batches. libfuse splices
 * only what comes from a descriptor, so this file frames those replies itself.
 */
#ifndef WF_REPLY_H
#define WF_REPLY_H

#include <fuse_lowlevel.h>

#define WF_MAX_REPLY_PARTS 2

/* The largest request whose reply fits a pipe that any user may have. */
unsigned wf_reply_largest_bytes(void);

/* Around the life of the workers. If pipes cannot be had, replies are written. */
void wf_reply_start(struct fuse_session *session);
void wf_reply_stop(void);

/* Like fuse_reply_iov. `unique` is the kernel's number for the request. */
void wf_reply_data(fuse_req_t request, uint64_t unique, const struct iovec *parts, int count);

/*
 * This thread's room for the bytes of a file from `offset` on, or NULL. It is placed so that the
 * file's floats fall on aligned addresses, and can be decoded in place.
 */
char *wf_reply_room(uint64_t offset, size_t bytes);

/* Frees that room. */
void wf_reply_end_thread(void);

#endif
