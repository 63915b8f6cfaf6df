/*
 * Sends large replies through a pipe. For a plain write the kernel pins the reply's pages one at a
 * time, which costs half as much as copying them; for a pipe it pins them in batches. libfuse
 * splices only data that comes from a descriptor, so this file adds the reply's header itself.
 */
#ifndef WF_REPLY_H
#define WF_REPLY_H

#include <fuse_lowlevel.h>
#include <stdatomic.h>
#include <stdbool.h>

#define WF_MAX_REPLY_PARTS 2

struct wf_reply_pipes {
    int device;
    struct wf_reply_pipe {
        atomic_bool is_taken;
        bool is_open;
        bool is_enlarged;
        int ends[2];
    } each[2]; /* few, because large pipes count against a quota for each user */
};

/* The size of the largest read whose reply fits a pipe that any user may have. */
unsigned wf_reply_max_bytes(void);

/* If no pipe can be made, replies are written to the device instead. */
void wf_reply_open_pipes(struct wf_reply_pipes *pipes, int device);
void wf_reply_close_pipes(struct wf_reply_pipes *pipes);

/* Does what fuse_reply_iov does. `unique` is the kernel's number for the request. */
void wf_reply_data(struct wf_reply_pipes *pipes, fuse_req_t request, uint64_t unique,
                   const struct iovec *parts, int count);

/*
 * Returns this thread's buffer for a range of a file, or NULL. The start is placed so that the
 * file's floats are aligned, and can be decoded in place. It is freed when the thread ends.
 */
char *wf_reply_buffer(uint64_t offset, size_t bytes);

#endif
