/* Prepares the process. usage.c takes it from there to a command. */
#include "core/base/arena.h"
#include "core/base/secrets.h"
#include "fs/commands/command.h"
#include "fs/commands/usage.h"
#include "fs/terminal/log.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

static void prepare_descriptors(void)
{
    /* A model's file must not become a standard stream: daemonizing would replace it. */
    int fd;
    do
        fd = open("/dev/null", O_RDONLY);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);

    /* A model's files are faster to read, and safe from renaming, while they can all stay open. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/*
 * Left alone, glibc raises these as it sees large blocks freed, and then each thread's heap keeps
 * evicted chunks of the cache. Smaller blocks come and go with every read, and are better kept.
 */
static void prepare_allocator(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 2 * WF_MIB);
    mallopt(M_TRIM_THRESHOLD, 2 * WF_MIB);
#endif
}

/* Every user can read a process's arguments, so URLs keep their secrets only in private copies. */
static bool hide_arguments(char **argv, struct wf_arena *copies)
{
    for (; *argv; argv++) {
        char *shown = *argv;
        size_t bytes = strlen(shown);
        if (!(*argv = wf_arena_copy(copies, shown, bytes)))
            return false;
        wf_hide_secrets(shown);
        memset(shown + strlen(shown), 0, bytes - strlen(shown));
    }
    return true;
}

int main(int argc, char **argv)
{
    prepare_allocator();
    prepare_descriptors();
    struct wf_arena copies = {0};
    int status = WF_EXIT_USAGE; /* For diff, 1 would mean that the models differ. */
    if (hide_arguments(argv, &copies))
        status = wf_usage_run(argc, argv);
    else
        wf_log("out of memory");
    wf_arena_free(&copies);
    return status;
}
