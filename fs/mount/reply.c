#include "fs/mount/reply.h"

#include "core/base/thread.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mman.h>
#include <unistd.h>

/* This is the usual value of fs.pipe-max-size. */
#define PIPE_BYTES WF_MIB

/* For a smaller reply, the second system call costs more than it saves. */
#define MIN_SPLICED_BYTES (256 * WF_KIB)

#define BUFFER_ALIGNMENT (4 * WF_KIB)

/* Holds any reply and its alignment. Being mapped, it costs no memory until it is used. */
#define BUFFER_BYTES (PIPE_BYTES + BUFFER_ALIGNMENT)

static pthread_key_t buffer_key;

static void unmap_buffer(void *buffer)
{
    munmap(buffer, BUFFER_BYTES);
}

static void make_buffer_key(void)
{
    pthread_key_create(&buffer_key, unmap_buffer);
}

char *wf_reply_buffer(uint64_t offset, size_t bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_buffer_key);
    char *buffer = pthread_getspecific(buffer_key);
    if (!buffer) {
        buffer =
            mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (buffer == MAP_FAILED || pthread_setspecific(buffer_key, buffer) != 0)
            return NULL;
    }
    return bytes <= PIPE_BYTES ? buffer + offset % BUFFER_ALIGNMENT : NULL;
}

unsigned wf_reply_max_bytes(void)
{
    /* The header takes a page of the pipe, and each part may straddle one more. */
    return (unsigned)(PIPE_BYTES - (2 + WF_MAX_REPLY_PARTS) * (size_t)getpagesize());
}

static void open_pipe(struct wf_reply_pipe *pipe)
{
    pipe->is_open = pipe2(pipe->ends, O_CLOEXEC | O_NONBLOCK) == 0;
    pipe->is_enlarged = false;
}

static void close_pipe(struct wf_reply_pipe *pipe)
{
    if (pipe->is_open) {
        close(pipe->ends[0]);
        close(pipe->ends[1]);
    }
    pipe->is_open = false;
}

void wf_reply_open_pipes(struct wf_reply_pipes *pipes, int device)
{
    pipes->device = device;
    for (size_t i = 0; i < WF_COUNT(pipes->each); i++)
        open_pipe(&pipes->each[i]);
}

void wf_reply_close_pipes(struct wf_reply_pipes *pipes)
{
    for (size_t i = 0; i < WF_COUNT(pipes->each); i++)
        close_pipe(&pipes->each[i]);
}

/* `message` is the header and then the data, `bytes` in all. */
static bool splice_through(struct wf_reply_pipe *pipe, int device, const struct iovec *message,
                           size_t count, size_t bytes)
{
    if (pipe->is_open && !pipe->is_enlarged)
        pipe->is_enlarged = fcntl(pipe->ends[0], F_SETPIPE_SZ, (int)PIPE_BYTES) >= 0;
    if (!pipe->is_open || !pipe->is_enlarged)
        return false;
    if (vmsplice(pipe->ends[1], message, count, SPLICE_F_NONBLOCK) == (ssize_t)bytes &&
        splice(pipe->ends[0], NULL, device, NULL, bytes, 0) == (ssize_t)bytes)
        return true;

    /* A new pipe keeps the rest of this reply from preceding the next one. */
    close_pipe(pipe);
    open_pipe(pipe);
    return false;
}

void wf_reply_data(struct wf_reply_pipes *pipes, fuse_req_t request, uint64_t unique,
                   const struct iovec *parts, int count)
{
    struct fuse_out_header header = {.len = sizeof header, .unique = unique};
    struct iovec message[1 + WF_MAX_REPLY_PARTS] = {{&header, sizeof header}};
    for (int i = 0; i < count; i++) {
        message[1 + i] = parts[i];
        header.len += (uint32_t)parts[i].iov_len;
    }

    bool sent = false;
    for (size_t i = 0; i < WF_COUNT(pipes->each) && header.len >= MIN_SPLICED_BYTES; i++) {
        struct wf_reply_pipe *pipe = &pipes->each[i];
        if (atomic_exchange(&pipe->is_taken, true))
            continue;
        sent = splice_through(pipe, pipes->device, message, (size_t)count + 1, header.len);
        pipe->is_taken = false;
        break;
    }
    if (sent)
        fuse_reply_none(request);
    else
        fuse_reply_iov(request, parts, count);
}
