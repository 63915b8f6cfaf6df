#include "tests/faults/inject.h"

#include <cJSON.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static _Atomic int64_t own_countdown;
_Atomic int64_t *countdown = &own_countdown;

__attribute__((constructor)) static void share_countdown(void)
{
    const char *path = getenv("WEIGHTFS_COUNTDOWN");
    if (!path)
        return;
    int fd = open(path, O_RDWR);
    countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (countdown == MAP_FAILED)
        abort();
    close(fd);
}

__attribute__((constructor)) static void wrap_json(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){malloc, free});
}

static bool fails(int code)
{
    if (atomic_fetch_sub(countdown, 1) != 1)
        return false;
    errno = code;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAP(type, name, parameters, arguments, code, failure)                                     \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return fails(code) ? (failure) : __real_##name arguments;                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

typedef int filter(const struct dirent *);
typedef int order(const struct dirent **, const struct dirent **);
typedef void *routine(void *);

WRAP(void *, malloc, (size_t bytes), (bytes), ENOMEM, NULL)
WRAP(void *, calloc, (size_t count, size_t bytes), (count, bytes), ENOMEM, NULL)
WRAP(void *, realloc, (void *old, size_t bytes), (old, bytes), ENOMEM, NULL)
WRAP(void *, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes), ENOMEM, NULL)
WRAP(int, posix_memalign, (void **memory, size_t alignment, size_t bytes),
     (memory, alignment, bytes), ENOMEM, ENOMEM)
WRAP(char *, strdup, (const char *text), (text), ENOMEM, NULL)
WRAP(char *, strndup, (const char *text, size_t bytes), (text, bytes), ENOMEM, NULL)
WRAP(int, scandir64, (const char *path, struct dirent ***list, filter *keep, order *compare),
     (path, list, keep, compare), ENOMEM, -1)
WRAP(ssize_t, pread64, (int fd, void *out, size_t bytes, off_t offset), (fd, out, bytes, offset),
     EIO, -1)
WRAP(int, fstat64, (int fd, struct stat *status), (fd, status), EIO, -1)
WRAP(int, statx, (int fd, const char *path, int flags, unsigned mask, struct statx *status),
     (fd, path, flags, mask, status), EIO, -1)
WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, routine *run, void *argument),
     (thread, attributes, run, argument), EAGAIN, EAGAIN)
