#include "fs/mount/direct_mmap.h"

#if !defined(FUSE_CAP_DIRECT_IO_ALLOW_MMAP) && FUSE_VERSION >= FUSE_MAKE_VERSION(3, 14)

/*
 * These versions of libfuse do not know the flag, but they let us hook their I/O. We look for it in
 * the kernel's FUSE_INIT, and set it in the reply. The offsets are those of the kernel's ABI.
 */
#include "core/base/base.h"

#include <unistd.h>

#define REQUEST_FLAGS_OFFSET (40 + 12) /* past fuse_in_header, in fuse_init_in */
#define REQUEST_FLAGS2_OFFSET (40 + 16)
#define REPLY_FLAGS_OFFSET 12 /* in fuse_init_out */
#define REPLY_FLAGS2_OFFSET 32
#define FLAG_INIT_EXT (UINT32_C(1) << 30) /* says that flags2 is valid */
#define FLAG2_ALLOW_MMAP (UINT32_C(1) << 4)

/* The handshake writes these, before any worker starts. */
static bool is_initialized;
static bool is_offered;

/* Only the handshake reads through libfuse, so this gets FUSE_INIT alone. */
static ssize_t read_init(int fd, void *buffer, size_t room, void *context)
{
    (void)context;
    ssize_t bytes = read(fd, buffer, room);
    if (bytes >= REQUEST_FLAGS2_OFFSET + 4)
        is_offered = (wf_load_u32((char *)buffer + REQUEST_FLAGS_OFFSET) & FLAG_INIT_EXT) &&
                     (wf_load_u32((char *)buffer + REQUEST_FLAGS2_OFFSET) & FLAG2_ALLOW_MMAP);
    return bytes;
}

static void set_flag(char *field, uint32_t flag)
{
    flag |= wf_load_u32(field);
    memcpy(field, &flag, sizeof flag);
}

static ssize_t write_reply(int fd, struct iovec *parts, int count, void *context)
{
    (void)context;
    if (!is_initialized) {
        is_initialized = true;
        if (is_offered && count == 2 && parts[1].iov_len >= REPLY_FLAGS2_OFFSET + 4) {
            set_flag((char *)parts[1].iov_base + REPLY_FLAGS_OFFSET, FLAG_INIT_EXT);
            set_flag((char *)parts[1].iov_base + REPLY_FLAGS2_OFFSET, FLAG2_ALLOW_MMAP);
        }
    }
    return writev(fd, parts, count);
}

void wf_direct_mmap_attach(struct fuse_session *session)
{
    static const struct fuse_custom_io hooks = {.read = read_init, .writev = write_reply};
    /* If this fails, the flag goes unseen and the mount uses the page cache. */
    (void)fuse_session_custom_io(session, &hooks, fuse_session_fd(session));
}

bool wf_direct_mmap_request(struct fuse_conn_info *connection)
{
    (void)connection;
    return is_offered;
}

#else

/* A newer libfuse negotiates the flag itself, and with an older one it cannot be had. */
#ifndef FUSE_CAP_DIRECT_IO_ALLOW_MMAP
#define FUSE_CAP_DIRECT_IO_ALLOW_MMAP 0
#endif

void wf_direct_mmap_attach(struct fuse_session *session)
{
    (void)session;
}

bool wf_direct_mmap_request(struct fuse_conn_info *connection)
{
    connection->want |= connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
    return connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
}

#endif
