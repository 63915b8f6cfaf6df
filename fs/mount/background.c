#include "fs/mount/background.h"

#include "fs/terminal/log.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int to_parent;

bool wf_background_begin(struct wf_error *error)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return wf_fail_errno(error, errno, "cannot become a daemon");
    close(ends[child > 0]);
    if (child > 0) {
        ssize_t got;
        while ((got = read(ends[0], &(char){0}, 1)) < 0 && errno == EINTR)
            continue;
        _exit(got == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    to_parent = ends[1];
    setsid();
    return true;
}

bool wf_background_finish(struct wf_error *error)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return wf_fail_errno(error, errno, "/dev/null");
    wf_log_to_syslog();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    bool ok = write(to_parent, "", 1) == 1 || wf_fail(error, "the command that mounts was killed");
    close(to_parent);
    return ok;
}
