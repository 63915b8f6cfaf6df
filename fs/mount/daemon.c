#include "fs/mount/daemon.h"

#include "fs/terminal/log.h"

void wf_daemon_fail(fuse_req_t request, const struct wf_error *error)
{
    struct wf_daemon *daemon = fuse_req_userdata(request);
    if (error->code != ESTALE || !atomic_exchange(&daemon->change_logged, true))
        wf_log_error(error);
    fuse_reply_err(request, error->code == ENOMEM ? ENOMEM : EIO);
}
