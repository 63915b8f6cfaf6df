/*
 * For LD_PRELOAD: a disk that stops answering. While the file STALL_FLAG exists, reading any of
 * STALL_FILES (whole paths, each between colons) waits. With STALL_STAT set, so does examining
 * them, as on NFS, unless the caller settles for cached attributes.
 */
#undef _FORTIFY_SOURCE

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static bool is_raised(void)
{
    const char *flag = getenv("STALL_FLAG");
    return flag && access(flag, F_OK) == 0;
}

static bool is_chosen(int fd)
{
    char link[32];
    char path[PATH_MAX] = ":";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t bytes = readlink(link, path + 1, sizeof path - 3);
    const char *files = getenv("STALL_FILES");
    if (bytes < 0 || !files)
        return false;
    path[bytes + 1] = ':';
    return strstr(files, path) != NULL;
}

/* As with a real disk, neither a signal nor pthread_cancel ends the wait. */
static void stall(int fd)
{
    if (!is_raised() || !is_chosen(fd))
        return;
    while (is_raised())
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 20000000}, NULL);
}

/* With 64-bit offsets, the headers name these two pread64 and fstat64. */
ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    stall(fd);
    return syscall(SYS_pread64, fd, buf, nbytes, offset);
}

int fstat(int fd, struct stat *buf)
{
    if (getenv("STALL_STAT"))
        stall(fd);
    return (int)syscall(SYS_fstat, fd, buf);
}

int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *buf)
{
    if (getenv("STALL_STAT") && !(flags & AT_STATX_DONT_SYNC))
        stall(dirfd);
    return (int)syscall(SYS_statx, dirfd, path, flags, mask, buf);
}
