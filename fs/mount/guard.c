#include "fs/mount/guard.h"

#include "fs/mount/unmount.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The guard reads the device number from this pipe, and sees it close when the daemon ends. */
static int to_guard = -1;

static _Noreturn void guard(struct wf_mountpoint mountpoint, int from_daemon)
{
    prctl(PR_SET_NAME, "unmount-guard"); /* so that `killall -9 weightfs` spares it */
    if (daemon(0, 0) != 0)
        _exit(EXIT_FAILURE);

    for (ssize_t got; (got = read(from_daemon, &mountpoint.device, sizeof mountpoint.device)) != 0;)
        if (got < 0 && errno != EINTR)
            _exit(EXIT_FAILURE);
    if (wf_unmount_find(&mountpoint) == WF_MOUNT_ON_TOP && wf_mountpoint_is_dead(mountpoint.path)) {
        wf_unmount(&mountpoint);
        wf_mountpoint_release(&mountpoint);
    }
    _exit(EXIT_SUCCESS);
}

bool wf_guard_start(const struct wf_mountpoint *mountpoint, struct wf_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return wf_fail_errno(error, errno, "-o auto_unmount: cannot make a pipe");

    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        guard(*mountpoint, ends[0]);
    }
    int status = 0;
    if (child > 0)
        waitpid(child, &status, 0);
    close(ends[0]);
    to_guard = ends[1];
    return (child > 0 && status == 0) || wf_fail(error, "-o auto_unmount: cannot start a process");
}

void wf_guard_send_device(const struct wf_mountpoint *mountpoint)
{
    if (to_guard >= 0 && write(to_guard, &mountpoint->device, sizeof mountpoint->device) < 0)
        to_guard = -1; /* The guard was killed, and the mount continues without it. */
}
