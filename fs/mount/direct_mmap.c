#include "fs/mount/direct_mmap.h"

#if defined(FUSE_CAP_DIRECT_IO_ALLOW_MMAP)

void wf_direct_mmap_attach(struct fuse_session *session)
{
    (void)session;
}

bool wf_direct_mmap_request(struct fuse_conn_info *connection)
{
    connection->want |= connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
    return connection->capable & FUSE_CAP_DIRECT_IO_ALLOW_MMAP;
}

#elif FUSE_VERSION >= FUSE_MAKE_VERSION(3, 14)

/*
 * These versions of libfuse do not know the flag, but let us do their I/O. So we look for it in
 * the kernel's first request, and set it in the reply. The offsets are those of the kernel's ABI.
 */
#include "core/base/base.h"

#include <unistd.h>

#define REQUEST_FLAGS_OFFSET (40 + 12) /* past fuse_in_header, in fuse_init_in */
#define REQUEST_FLAGS2_OFFSET (40 + 16)
#define REPLY_FLAGS_OFFSET 12 /* in fuse_init_out */
#define REPLY_FLAGS2_OFFSET 32
#define FLAG_INIT_EXT (UINT32_C(1) << 30) /* says that flags2 is valid */
#define FLAG2_ALLOW_MMAP (UINT32_C(1) << 4)

/* Written before any worker starts. */
static bool greeted;
static bool offered;

static ssize_t read_request(int fd, void *buffer, size_t room, void *context)
{
    (void)context;
    ssize_t bytes = read(fd, buffer, room);
    if (!greeted && bytes >= REQUEST_FLAGS2_OFFSET + 4)
        offered = (wf_load_u32((char *)buffer + REQUEST_FLAGS_OFFSET) & FLAG_INIT_EXT) &&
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
    if (!greeted) {
        greeted = true;
        if (offered && count == 2 && parts[1].iov_len >= REPLY_FLAGS2_OFFSET + 4) {
            set_flag((char *)parts[1].iov_base + REPLY_FLAGS_OFFSET, FLAG_INIT_EXT);
            set_flag((char *)parts[1].iov_base + REPLY_FLAGS2_OFFSET, FLAG2_ALLOW_MMAP);
        }
    }
    return writev(fd, parts, count);
}

void wf_direct_mmap_attach(struct fuse_session *session)
{
    static const struct fuse_custom_io hooks = {.read = read_request, .writev = write_reply};
    /* If this fails, nothing is ever seen to be offered. */
    (void)fuse_session_custom_io(session, &hooks, fuse_session_fd(session));
}

bool wf_direct_mmap_request(struct fuse_conn_info *connection)
{
    (void)connection;
    return offered;
}

#else

void wf_direct_mmap_attach(struct fuse_session *session)
{
    (void)session;
}

bool wf_direct_mmap_request(struct fuse_conn_info *connection)
{
    (void)connection;
    return false;
}

#endif
