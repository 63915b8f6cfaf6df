/* For LD_PRELOAD: counts how often a file is examined, in the 8 bytes of the file STAT_COUNTER. */
#undef _FORTIFY_SOURCE

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic uint64_t *counter;

__attribute__((constructor)) static void map_counter(void)
{
    const char *path = getenv("STAT_COUNTER");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    counter = mapped;
}

static int counted(long result)
{
    if (counter) /* other libraries start before this one */
        ++*counter;
    return (int)result;
}

/* With 64-bit offsets, the headers name these two stat64 and fstat64. */
int stat(const char *file, struct stat *buf)
{
    return counted(syscall(SYS_newfstatat, AT_FDCWD, file, buf, 0));
}

int fstat(int fd, struct stat *buf)
{
    return counted(syscall(SYS_fstat, fd, buf));
}

int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *buf)
{
    return counted(syscall(SYS_statx, dirfd, path, flags, mask, buf));
}
