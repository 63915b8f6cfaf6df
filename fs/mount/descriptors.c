#include "fs/mount/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void visit_all(void (*visit)(int fd))
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO)
            visit(fd);
    }
    closedir(folder);
}

/* Our own descriptors all have FD_CLOEXEC, and an inherited one cannot have it. */
static void close_if_inherited(int fd)
{
    if (!(fcntl(fd, F_GETFD) & FD_CLOEXEC))
        close(fd);
}

void wf_descriptors_close_inherited(void)
{
    visit_all(close_if_inherited);
}

static void keep_on_exec(int fd)
{
    fcntl(fd, F_SETFD, 0);
}

void wf_descriptors_keep_on_exec(void)
{
    visit_all(keep_on_exec);
}
