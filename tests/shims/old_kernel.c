/* For LD_PRELOAD: makes the kernel's FUSE_INIT look like one from before Linux 6.6. */
#undef _FORTIFY_SOURCE

#include "core/base/base.h"

#include <linux/fuse.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLAGS2_OFFSET (sizeof(struct fuse_in_header) + 16)
#define FLAG2_ALLOW_MMAP 0x10

ssize_t read(int fd, void *buf, size_t nbytes)
{
    ssize_t bytes = syscall(SYS_read, fd, buf, nbytes);
    uint8_t *request = buf;
    if (bytes > (ssize_t)FLAGS2_OFFSET && wf_load_u32(request) == bytes &&
        wf_load_u32(request + offsetof(struct fuse_in_header, opcode)) == FUSE_INIT)
        request[FLAGS2_OFFSET] &= (uint8_t)~FLAG2_ALLOW_MMAP;
    return bytes;
}
