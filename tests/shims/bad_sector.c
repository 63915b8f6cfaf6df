/* For LD_PRELOAD: a disk on which the byte at BAD_OFFSET cannot be read while BAD_FLAG exists. */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    const char *flag = getenv("BAD_FLAG");
    const char *bad = getenv("BAD_OFFSET");
    if (flag && bad && (size_t)(strtoll(bad, NULL, 10) - offset) < nbytes &&
        access(flag, F_OK) == 0) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_pread64, fd, buf, nbytes, offset);
}
