#include "fs/mount/request.h"

#include "fs/mount/reader.h"
#include "fs/terminal/log.h"

#include <stdlib.h>

static bool is_interrupted(struct wf_job *job)
{
    return fuse_req_interrupted(((struct wf_request *)job)->handle);
}

/* If a page failed to load, a signal that the reader handles would become SIGBUS. */
static bool is_abandoned(struct wf_job *job)
{
    const struct wf_request *request = (struct wf_request *)job;
    enum wf_reader_state state = wf_reader_state(request->reader);
    return state == WF_READER_DYING ||
           (state == WF_READER_ASKED_TO_END && !wf_request_fills_pages(request));
}

static void note_outcome(const struct wf_request *request, int code)
{
    if (request->open_file)
        wf_open_file_note_read(&request->daemon->open_files, request->open_file, request->read,
                               code);
}

static void reply_error(struct wf_job *job, int code)
{
    note_outcome((struct wf_request *)job, code);
    fuse_reply_err(((struct wf_request *)job)->handle, code);
}

static void want_spare(void *listeners, bool is_wanted)
{
    wf_listeners_want_spare(listeners, is_wanted);
}

bool wf_request_start_queue(struct wf_daemon *daemon, unsigned at_once, struct wf_error *error)
{
    struct wf_jobs_options options = {
        at_once, WF_TICK, is_interrupted, reply_error, want_spare, &daemon->listeners, is_abandoned,
    };
    daemon->jobs = wf_jobs_new(&options, error);
    return daemon->jobs != NULL;
}

static _Thread_local uint64_t next_unique;

void wf_request_set_unique(uint64_t unique)
{
    next_unique = unique;
}

static bool is_cancelled(void *job)
{
    return ((struct wf_job *)job)->is_cancelled;
}

void wf_request_serve(struct wf_request *request, bool may_wait)
{
    request->daemon = fuse_req_userdata(request->handle);
    request->decoder = *request->daemon->decoder;
    request->unique = next_unique;
    request->reader = fuse_req_ctx(request->handle)->pid;
    if (!may_wait) {
        request->job.run(&request->job);
        return;
    }
    struct wf_request *copy = malloc(sizeof *copy);
    if (!copy) {
        struct wf_error error;
        wf_error_set_memory(&error);
        note_outcome(request, error.code);
        wf_reply_error(request->handle, &error);
        return;
    }
    *copy = *request;
    copy->cancel = (struct wf_cancel){is_cancelled, &copy->job};
    copy->decoder.cancel = &copy->cancel;
    wf_jobs_submit(copy->daemon->jobs, &copy->job);
}

void wf_request_reply_data(struct wf_request *request, const struct iovec *parts, int count)
{
    if (!wf_job_begin_reply(&request->job))
        return;
    note_outcome(request, 0);
    wf_reply_data(&request->daemon->pipes, request->handle, request->unique, parts, count);
    wf_job_end_reply(&request->job);
}

void wf_request_reply_open(struct wf_request *request, struct wf_open_file *file)
{
    struct wf_daemon *daemon = request->daemon;
    bool is_open = wf_job_begin_reply(&request->job);
    if (is_open) {
        request->file.fh = (uintptr_t)file;
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 11)
        request->file.noflush = file->content.iov_len > 0;
#endif
        wf_first_open_note(&daemon->first_opens, file->inode, &file->content);
        is_open = fuse_reply_open(request->handle, &request->file) == 0;
        wf_job_end_reply(&request->job);
    }
    if (!is_open) /* The kernel does not know of the file, so it will not release it. */
        wf_open_file_free(&daemon->open_files, file);
}

void wf_request_reply_attributes(struct wf_request *request, const struct fuse_entry_param *entry)
{
    if (!wf_job_begin_reply(&request->job))
        return;
    fuse_reply_attr(request->handle, &entry->attr, entry->attr_timeout);
    wf_job_end_reply(&request->job);
}

void wf_request_fail(struct wf_request *request, const struct wf_error *error)
{
    if (!wf_job_begin_reply(&request->job))
        return;
    note_outcome(request, EIO);
    wf_reply_error(request->handle, error);
    wf_job_end_reply(&request->job);
}

void wf_reply_error(fuse_req_t handle, const struct wf_error *error)
{
    struct wf_daemon *daemon = fuse_req_userdata(handle);
    if (error->code != ESTALE || !atomic_exchange(&daemon->change_logged, true))
        wf_log_error(error);
    fuse_reply_err(handle, error->code == ENOMEM ? ENOMEM : EIO);
}
