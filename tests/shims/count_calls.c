/*
 * For LD_PRELOAD: counts some of the daemon's calls in the file that CALL_COUNTS names.
 * tests/support/counts.py reads it, and lists the counters in the same order.
 */
#undef _FORTIFY_SOURCE

#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum counter {
    STATS,
    SPLICES,
    YIELDS,
    COUNTERS
};

static _Atomic uint64_t *counts;

__attribute__((constructor)) static void map_counts(void)
{
    const char *path = getenv("CALL_COUNTS");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = mmap(NULL, COUNTERS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    counts = mapped;
}

static long counted(enum counter counter, long result)
{
    if (counts) /* Other libraries start before this one. */
        counts[counter]++;
    return result;
}

/* With 64-bit offsets, the headers name these two stat64 and fstat64. */
int stat(const char *file, struct stat *buf)
{
    return (int)counted(STATS, syscall(SYS_newfstatat, AT_FDCWD, file, buf, 0));
}

int fstat(int fd, struct stat *buf)
{
    return (int)counted(STATS, syscall(SYS_fstat, fd, buf));
}

int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *buf)
{
    return (int)counted(STATS, syscall(SYS_statx, dirfd, path, flags, mask, buf));
}

/* A splice that fails does not count, because the daemon then writes the reply instead. */
ssize_t splice(int fdin, off64_t *offin, int fdout, off64_t *offout, size_t len, unsigned flags)
{
    long result = syscall(SYS_splice, fdin, offin, fdout, offout, len, flags);
    return result > 0 ? counted(SPLICES, result) : result;
}

int sched_yield(void)
{
    return (int)counted(YIELDS, syscall(SYS_sched_yield));
}
