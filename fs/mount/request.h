/* A FUSE request about one file, as a job of the daemon's queue. */
#ifndef WF_REQUEST_H
#define WF_REQUEST_H

#include "fs/mount/daemon.h"

struct wf_request {
    struct wf_job job; /* its `run` replies once, with one of the calls below */
    fuse_req_t handle; /* libfuse frees it with the reply */
    struct wf_node node;
    struct fuse_file_info file; /* for an open: its reply */
    struct wf_file_read read;
    struct wf_open_file *open_file; /* for a read; it may be freed once the reply is sent */
    const char *name;               /* for a lookup */
    bool with_attributes;           /* for a listing, whose offset and room are those of `read` */

    /* wf_request_serve sets the other fields. */
    struct wf_daemon *daemon;
    struct wf_decoder decoder; /* its reads are cancelled along with the job */
    struct wf_cancel cancel;
    uint64_t unique;
    pid_t reader;
};

/* Makes `daemon->jobs`. */
bool wf_request_start_queue(struct wf_daemon *daemon, unsigned at_once, struct wf_error *error);

/* Notes the kernel's number for this thread's next request, which libfuse hides from callbacks. */
void wf_request_set_unique(uint64_t unique);

/* Runs the request at once, or submits a copy to the queue if it may wait for the model's data. */
void wf_request_serve(struct wf_request *request, bool may_wait);

/* Whether the data is for the page cache or a mapping, and not for a reader's own buffer. */
static inline bool wf_request_fills_pages(const struct wf_request *request)
{
    return request->open_file && request->read.owner == 0;
}

/* These do not reply if the job was cancelled. The second takes `file` either way. */
void wf_request_reply_data(struct wf_request *request, const struct iovec *parts, int count);
void wf_request_reply_open(struct wf_request *request, struct wf_open_file *file);
void wf_request_reply_attributes(struct wf_request *request, const struct fuse_entry_param *entry);
void wf_request_fail(struct wf_request *request, const struct wf_error *error);

/* Logs the error and replies with EIO or ENOMEM. That the model has changed is logged only once. */
void wf_reply_error(fuse_req_t handle, const struct wf_error *error);

#endif
