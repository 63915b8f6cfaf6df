#include "fs/mount/reads.h"

#include "fs/mount/read_ahead.h"
#include "fs/mount/reply.h"

#include <stdlib.h>

#define REPLY_ALIGNMENT 4096

/* Kept between reads, so that its pages stay mapped and warm. */
static _Thread_local struct {
    char *data;
    size_t bytes;
} reply;

void wf_reads_end_thread(void)
{
    free(reply.data);
    reply.data = NULL;
    reply.bytes = 0;
}

/* Placed so that the file's floats fall on aligned addresses, and can be decoded in place. */
static char *reply_room(uint64_t offset, size_t bytes)
{
    size_t needed =
        (size_t)wf_max(bytes, WF_MIB) / REPLY_ALIGNMENT * REPLY_ALIGNMENT + 2 * REPLY_ALIGNMENT;
    if (reply.bytes < needed) {
        wf_reads_end_thread();
        reply.data = aligned_alloc(REPLY_ALIGNMENT, needed);
        if (!reply.data)
            return NULL;
        reply.bytes = needed;
    }
    return reply.data + offset % REPLY_ALIGNMENT;
}

static void answer_afresh(fuse_req_t request, struct wf_node file, uint64_t offset, size_t bytes)
{
    const struct wf_daemon *daemon = fuse_req_userdata(request);
    struct wf_read read = {.offset = offset, .bytes = bytes, .out = reply_room(offset, bytes)};
    struct wf_error error;
    if (read.out ? wf_tree_read(daemon->tree, file, &read, &error) : wf_fail_memory(&error))
        wf_reply_data(request, &(struct iovec){read.out, read.bytes}, 1);
    else
        wf_daemon_fail(request, &error);
}

void wf_reads_answer(fuse_req_t request, struct wf_node file, uint64_t offset, size_t bytes)
{
    struct wf_sequential_read read;
    if (!wf_read_ahead_notice(&read, fuse_req_userdata(request), file, offset, bytes)) {
        answer_afresh(request, file, offset, bytes);
        return;
    }
    bool covered = wf_read_ahead_answer(&read, request);
    if (!covered)
        answer_afresh(request, file, offset, bytes);
    wf_read_ahead_continue(&read, covered);
}
