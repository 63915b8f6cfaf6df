#include "fs/mount/guard.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void unmount(const char *path)
{
    if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        return;
    char *words[] = {"fusermount3", "-uqz", "--", (char *)path, NULL};
    pid_t helper;
    if (posix_spawnp(&helper, words[0], NULL, NULL, words, environ) == 0)
        waitpid(helper, NULL, 0);
}

static _Noreturn void guard(const struct wf_mountpoint *mountpoint, int lifeline)
{
    prctl(PR_SET_NAME, "unmount-guard"); /* so that `killall -9 weightfs` spares it */
    if (daemon(0, 0) != 0)
        _exit(EXIT_FAILURE);

    while (read(lifeline, &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    if (wf_mountpoint_is_dead(mountpoint->path)) {
        unmount(mountpoint->path);
        wf_mountpoint_release(mountpoint);
    }
    _exit(EXIT_SUCCESS);
}

bool wf_guard_start(const struct wf_mountpoint *mountpoint, struct wf_error *error)
{
    /* Nothing is written to this pipe. We keep its writing end, and so it closes when we end. */
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) != 0)
        return wf_fail_errno(error, errno, "-o auto_unmount: cannot make a pipe");

    pid_t child = fork();
    if (child == 0) {
        close(lifeline[1]);
        guard(mountpoint, lifeline[0]);
    }
    int status = 0;
    if (child > 0)
        waitpid(child, &status, 0);
    close(lifeline[0]);
    return (child > 0 && status == 0) || wf_fail(error, "-o auto_unmount: cannot start a process");
}
