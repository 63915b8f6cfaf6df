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

/* The kernel's number for the request that this thread is about to process. */
void wf_reply_expect(uint64_t unique);

/* Like fuse_reply_iov, for the request that this thread is processing. */
void wf_reply_data(fuse_req_t request, const struct iovec *parts, int count);

#endif
