#include "fs/mount/reply.h"

#include "core/base/base.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* The usual fs.pipe-max-size. Large pipes count against a quota for each user, so we take few. */
#define PIPE_BYTES WF_MIB
#define PIPES 2

/* Below this, the second system call costs more than it saves. */
#define LEAST_SPLICED_BYTES (256 * WF_KIB)

/* A process serves one session. */
static int device;
static struct channel {
    atomic_bool taken;
    bool is_open;
    bool is_enlarged;
    int ends[2];
} channels[PIPES];

#define ROOM_ALIGNMENT (4 * WF_KIB)

/* Kept between reads, so that its pages stay warm. Mapped, so that it costs nothing until used. */
static _Thread_local struct {
    char *data;
    size_t bytes;
} room;

void wf_reply_end_thread(void)
{
    if (room.bytes > 0)
        munmap(room.data, room.bytes);
    room.bytes = 0;
}

char *wf_reply_room(uint64_t offset, size_t bytes)
{
    size_t needed = (size_t)wf_max(bytes, WF_MIB) + ROOM_ALIGNMENT;
    if (room.bytes < needed) {
        wf_reply_end_thread();
        room.data = mmap(NULL, needed, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (room.data == MAP_FAILED)
            return NULL;
        room.bytes = needed;
    }
    return room.data + offset % ROOM_ALIGNMENT;
}

unsigned wf_reply_largest_bytes(void)
{
    /* The header takes a page of the pipe, and each part may straddle one more. */
    return (unsigned)(PIPE_BYTES - (2 + WF_MAX_REPLY_PARTS) * (size_t)getpagesize());
}

static void open_channel(struct channel *channel)
{
    channel->is_open = pipe2(channel->ends, O_CLOEXEC | O_NONBLOCK) == 0;
    channel->is_enlarged = false;
}

static void close_channel(struct channel *channel)
{
    if (channel->is_open) {
        close(channel->ends[0]);
        close(channel->ends[1]);
    }
    channel->is_open = false;
}

void wf_reply_start(struct fuse_session *session)
{
    device = fuse_session_fd(session);
    for (size_t i = 0; i < PIPES; i++)
        open_channel(&channels[i]);
}

void wf_reply_stop(void)
{
    for (size_t i = 0; i < PIPES; i++)
        close_channel(&channels[i]);
}

static bool splice_through(struct channel *channel, uint64_t unique, const struct iovec *parts,
                           int count, size_t data_bytes)
{
    if (channel->is_open && !channel->is_enlarged)
        channel->is_enlarged = fcntl(channel->ends[0], F_SETPIPE_SZ, (int)PIPE_BYTES) >= 0;
    if (!channel->is_open || !channel->is_enlarged)
        return false;

    size_t bytes = sizeof(struct fuse_out_header) + data_bytes;
    struct fuse_out_header header = {.len = (uint32_t)bytes, .unique = unique};
    struct iovec message[1 + WF_MAX_REPLY_PARTS] = {{&header, sizeof header}};
    memcpy(message + 1, parts, (size_t)count * sizeof *parts);
    if (vmsplice(channel->ends[1], message, (size_t)count + 1, SPLICE_F_NONBLOCK) ==
            (ssize_t)bytes &&
        splice(channel->ends[0], NULL, device, NULL, bytes, 0) == (ssize_t)bytes)
        return true;

    /* What is left in the pipe must not precede the next reply. */
    close_channel(channel);
    open_channel(channel);
    return false;
}

void wf_reply_data(fuse_req_t request, uint64_t unique, const struct iovec *parts, int count)
{
    size_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += parts[i].iov_len;

    bool sent = false;
    for (size_t i = 0; i < PIPES && bytes >= LEAST_SPLICED_BYTES; i++) {
        if (atomic_exchange(&channels[i].taken, true))
            continue;
        sent = splice_through(&channels[i], unique, parts, count, bytes);
        channels[i].taken = false;
        break;
    }
    if (sent)
        fuse_reply_none(request);
    else
        fuse_reply_iov(request, parts, count);
}
