#include "fs/mount/reads.h"

#include "fs/mount/read_ahead.h"

/* A smaller file comes in one request either way, so it may as well stay in the page cache. */
#define MIN_DIRECT_BYTES (128 * WF_KIB)

/* A smaller content costs less to make again than to look up among thousands of its kind. */
#define MIN_KEPT_BYTES WF_KIB

static struct wf_open_file *open_file_of(const struct fuse_file_info *file)
{
    return (struct wf_open_file *)(uintptr_t)file->fh; /* NOLINT(performance-no-int-to-ptr) */
}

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
    struct wf_read read = {request->read.offset, request->read.bytes, .decoder = &request->decoder};
    read.out = wf_reply_buffer(read.offset, read.bytes);
    if (!read.out)
        return wf_fail_memory(error);
    bool ok = wf_tree_read(request->daemon->tree, request->node, &read, error);
    *reply = (struct iovec){read.out, read.bytes};
    return ok;
}

static bool fill_content(const struct wf_chunk_request *chunk, void *data, struct wf_error *error)
{
    const struct wf_request *request = chunk->context;
    struct wf_read read = {0, chunk->bytes, data, &request->decoder};
    return wf_tree_read(request->daemon->tree, request->node, &read, error);
}

/* Borrows the content of a small file. Of an open, `request->read` is the whole file. */
static bool hold_content(const struct wf_request *request, struct wf_open_file *file,
                         struct wf_error *error)
{
    struct wf_daemon *daemon = request->daemon;
    if (!wf_open_files_may_hold(&daemon->open_files, request->read.bytes))
        return true;
    struct wf_chunk_request chunk = {
        .owner = daemon->open_files.cache_owner,
        .index = file->inode,
        .bytes = request->read.bytes,
        .fill = fill_content,
        .context = request,
        .cancel = request->decoder.cancel,
    };
    const void *content = wf_cache_get(request->decoder.cache, &chunk, error);
    file->content = (struct iovec){(void *)content, chunk.bytes};
    file->keeps_content =
        chunk.bytes >= MIN_KEPT_BYTES && !wf_is_first_open(&daemon->first_opens, file->inode);
    return content != NULL;
}

static void run_open(struct wf_job *job)
{
    struct wf_request *request = (struct wf_request *)job;
    struct wf_daemon *daemon = request->daemon;
    struct wf_open_file file = {.inode = wf_tree_inode(daemon->tree, request->node)};
    struct wf_error error;
    bool ok = wf_tree_check(daemon->tree, request->node, &request->decoder, &error) &&
              (job->awaits_pass ? fetch(request, &(struct iovec){0}, &error)
                                : hold_content(request, &file, &error));
    struct wf_open_file *opened = ok ? wf_open_file_new(&daemon->open_files, file, &error) : NULL;
    if (opened)
        wf_request_reply_open(request, opened);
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
        bytes = 1;
    }
    request.read.bytes = (size_t)wf_min(bytes, SIZE_MAX);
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
    struct wf_open_file *open_file = open_file_of(file);
    struct iovec content = open_file->content;
    if (content.iov_len > 0) {
        size_t start = (size_t)wf_min(offset, content.iov_len);
        bytes = (size_t)wf_min(bytes, content.iov_len - start);
        /* The file may be released before the reply returns. Each worker has such a buffer. */
        char *copy = memcpy(wf_reply_buffer(0, bytes), (char *)content.iov_base + start, bytes);
        fuse_reply_buf(handle, copy, bytes);
        return;
    }

    /* The kernel names a lock owner only when it reads straight into a caller's buffer. */
    struct wf_request request = {
        {.run = run_read}, handle, node, .read = {offset, bytes, file->lock_owner}, open_file};
    enum wf_cost cost = wf_node_cost(node);
    request.job.awaits_pass = cost == WF_COST_PASS || cost == WF_COST_ROWS;
    wf_request_serve(&request, cost != WF_COST_TEXT);
}

void wf_reads_flush(fuse_req_t handle, const struct fuse_file_info *file)
{
    struct wf_daemon *daemon = fuse_req_userdata(handle);
    bool ok = wf_open_file_note_close(&daemon->open_files, open_file_of(file), file->lock_owner);
    fuse_reply_err(handle, ok ? 0 : EIO);
}

void wf_reads_release(fuse_req_t handle, struct wf_node node, const struct fuse_file_info *file)
{
    struct wf_daemon *daemon = fuse_req_userdata(handle);
    wf_open_file_free(&daemon->open_files, open_file_of(file));
    wf_tree_leave(daemon->tree, node);
    wf_cache_free_spent(wf_cache_overflow(daemon->decoder->cache));
    fuse_reply_err(handle, 0);
}
