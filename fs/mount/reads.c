#include "fs/mount/reads.h"

#include "fs/mount/first_open.h"
#include "fs/mount/read_ahead.h"
#include "fs/mount/reply.h"

/* Smaller files come in one request either way, and may as well stay in the page cache. */
#define LEAST_DIRECT_BYTES (128 * WF_KIB)

/* docs/performance.md weighs the two modes. */
static bool bypasses_page_cache(const struct wf_daemon *daemon, struct wf_node node, uint64_t bytes)
{
    enum wf_cost cost = wf_node_cost(node);
    if (cost == WF_COST_ROWS)
        return true; /* readahead would make `head` wait for every row */
    if (daemon->page_cache || cost == WF_COST_TEXT)
        return false;
    return cost != WF_COST_BULK || bytes > LEAST_DIRECT_BYTES;
}

static bool fetch(const struct wf_job *job, struct iovec *reply, struct wf_error *error)
{
    struct wf_read read = {job->offset, job->bytes, wf_reply_room(job->offset, job->bytes),
                           &job->decoder};
    if (!read.out)
        return wf_fail_memory(error);
    bool ok = wf_tree_read(job->daemon->tree, job->node, &read, error);
    *reply = (struct iovec){read.out, read.bytes};
    return ok;
}

/* An open reads the first `bytes` of its file, if any. */
static bool prepare_open(const struct wf_job *job, struct iovec *content, struct wf_error *error)
{
    *content = (struct iovec){0};
    return wf_tree_check(job->daemon->tree, job->node, &job->decoder, error) &&
           (job->bytes == 0 || fetch(job, content, error));
}

static void run_open(struct wf_job *job)
{
    struct iovec content;
    struct wf_error error;
    if (prepare_open(job, &content, &error))
        wf_job_reply_open(job, job->awaits_pass ? &(struct iovec){0} : &content);
    else
        wf_job_fail(job, &error);
}

void wf_reads_open(fuse_req_t request, struct wf_node node, const struct fuse_file_info *file)
{
    struct wf_daemon *daemon = fuse_req_userdata(request);
    enum wf_cost cost = wf_node_cost(node);
    uint64_t bytes = 0;
    struct wf_error error;
    if (cost == WF_COST_BULK && !wf_tree_size(daemon->tree, node, &bytes, &error)) {
        wf_daemon_fail(request, &error);
        return;
    }
    if (cost == WF_COST_TEXT && !wf_tree_size_if_cheap(daemon->tree, node, &bytes))
        bytes = 0;

    struct wf_job job = {request, daemon, run_open, node, *file, .decoder = *daemon->decoder};
    job.file.direct_io = bypasses_page_cache(daemon, node, bytes);
    /* In both modes: otherwise each open drops the pages of other processes' mappings. */
    job.file.keep_cache = true;
    /* A reader that waits for a page takes no signal that it handles, so let it wait in `open`. */
    job.awaits_pass = cost == WF_COST_PASS && !job.file.direct_io;
    job.bytes = wf_first_open_wants(node, bytes) ? (size_t)bytes : job.awaits_pass;

    struct iovec content;
    if (cost != WF_COST_TEXT)
        wf_job_submit(&job);
    else if (prepare_open(&job, &content, &error))
        wf_first_open_reply(request, node, &job.file, &content);
    else
        wf_daemon_fail(request, &error);
}

static void run_read(struct wf_job *job)
{
    struct wf_sequential_read ahead;
    bool is_sequential = wf_read_ahead_notice(&ahead, job);
    bool is_covered = is_sequential && wf_read_ahead_answer(&ahead);
    if (!is_covered) {
        struct iovec reply;
        struct wf_error error;
        if (fetch(job, &reply, &error))
            wf_job_reply_data(job, &reply, 1);
        else
            wf_job_fail(job, &error);
    }
    if (is_sequential)
        wf_read_ahead_continue(&ahead, is_covered);
}

void wf_reads_read(fuse_req_t request, struct wf_node node, uint64_t offset, size_t bytes,
                   const struct fuse_file_info *file)
{
    struct wf_daemon *daemon = fuse_req_userdata(request);
    enum wf_cost cost = wf_node_cost(node);
    struct wf_job job = {request, daemon, run_read, node, .offset = offset, .bytes = bytes};
    job.awaits_pass = cost == WF_COST_PASS || cost == WF_COST_ROWS;
    /* The kernel names a lock owner only when it reads straight into a caller's buffer. */
    job.fills_pages = file->lock_owner == 0;

    struct iovec reply;
    struct wf_error error;
    if (cost != WF_COST_TEXT)
        wf_job_submit(&job);
    else if (fetch(&job, &reply, &error))
        fuse_reply_iov(request, &reply, 1);
    else
        wf_daemon_fail(request, &error);
}
