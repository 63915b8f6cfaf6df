#include "fs/mount/reads.h"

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

void wf_reads_answer(fuse_req_t request, struct wf_node file, uint64_t offset, size_t bytes)
{
    const struct wf_daemon *daemon = fuse_req_userdata(request);
    struct wf_read read = {.offset = offset, .bytes = bytes, .out = reply_room(offset, bytes)};
    struct wf_error error;
    if (read.out ? wf_tree_read(daemon->tree, file, &read, &error) : wf_fail_memory(&error))
        fuse_reply_buf(request, read.out, read.bytes);
    else
        wf_daemon_fail(request, &error);
}
