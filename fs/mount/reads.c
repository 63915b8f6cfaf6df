#include "fs/mount/reads.h"

#include "fs/mount/read_ahead.h"

/* A smaller file comes in one request either way, so it may as well stay in the page cache. */
#define MIN_DIRECT_BYTES (128 * WF_KIB)

/* docs/performance.md compares the two modes. */
static bool bypasses_page_cache(const struct wf_daemon *daemon, enum wf_cost cost, uint64_t bytes)
{
    if (cost == WF_COST_ROWS)
        return true; /* The kernel's read-ahead would make `head` wait for every row. */
    if (daemon->page_cache || cost == WF_COST_TEXT)
        return false;
    return cost != WF_COST_BULK || bytes > MIN_DIRECT_BYTES;
}

static bool fetch(const struct wf_request *request, struct iovec *reply, struct wf_error *error)
{
    struct wf_read read = {request->offset, request->bytes,
                           wf_reply_buffer(request->offset, request->bytes), &request->decoder};
    if (!read.out)
        return wf_fail_memory(error);
    bool ok = wf_tree_read(request->daemon->tree, request->node, &read, error);
    *reply = (struct iovec){read.out, read.bytes};
    return ok;
}

/* An open also reads the first `request->bytes` of its file. */
static void run_open(struct wf_job *job)
{
    struct wf_request *request = (struct wf_request *)job;
    struct iovec content = {0};
    struct wf_error error;
    if (wf_tree_check(request->daemon->tree, request->node, &request->decoder, &error) &&
        (request->bytes == 0 || fetch(request, &content, &error)))
        wf_request_reply_open(request, job->awaits_pass ? &(struct iovec){0} : &content);
    else
        wf_request_fail(request, &error);
}

void wf_reads_open(fuse_req_t handle, struct wf_node node, const struct fuse_file_info *file)
{
    struct wf_daemon *daemon = fuse_req_userdata(handle);
    enum wf_cost cost = wf_node_cost(node);
    uint64_t bytes = 0;
    struct wf_error error;
    if (cost == WF_COST_BULK && !wf_tree_size(daemon->tree, node, &bytes, &error)) {
        wf_reply_error(handle, &error);
        return;
    }
    if (cost == WF_COST_TEXT && !wf_tree_size_if_cheap(daemon->tree, node, &bytes))
        bytes = 0;

    struct wf_request request = {{.run = run_open}, handle, node, .file = *file};
    request.file.direct_io = bypasses_page_cache(daemon, cost, bytes);
    /* Without this, each open would drop the pages of other processes' mappings, in either mode. */
    request.file.keep_cache = true;
    if (cost == WF_COST_PASS && !request.file.direct_io) {
        /* A wait for a page ignores handled signals, so the open waits for the pass instead. */
        request.job.awaits_pass = true;
        request.bytes = 1;
    } else if (wf_first_open_wants(&daemon->first_opens, wf_tree_inode(daemon->tree, node),
                                   bytes)) {
        request.bytes = (size_t)bytes;
    }
    wf_request_serve(&request, cost != WF_COST_TEXT);
}

static void run_read(struct wf_job *job)
{
    struct wf_request *request = (struct wf_request *)job;
    struct wf_sequential_read sequential;
    bool is_sequential = wf_read_ahead_detect(&sequential, request);
    bool is_hit = is_sequential && wf_read_ahead_reply(&sequential);
    if (!is_hit) {
        struct iovec reply;
        struct wf_error error;
        if (fetch(request, &reply, &error))
            wf_request_reply_data(request, &reply, 1);
        else
            wf_request_fail(request, &error);
    }
    if (is_sequential)
        wf_read_ahead_continue(&sequential, is_hit);
}

void wf_reads_read(fuse_req_t handle, struct wf_node node, uint64_t offset, size_t bytes,
                   const struct fuse_file_info *file)
{
    enum wf_cost cost = wf_node_cost(node);
    struct wf_request request = {{.run = run_read}, handle, node, .offset = offset, .bytes = bytes};
    request.job.awaits_pass = cost == WF_COST_PASS || cost == WF_COST_ROWS;
    /* The kernel names a lock owner only when it reads straight into a caller's buffer. */
    request.fills_pages = file->lock_owner == 0;
    wf_request_serve(&request, cost != WF_COST_TEXT);
}
