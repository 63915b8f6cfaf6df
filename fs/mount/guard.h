/*
 * -o auto_unmount: the guard is a process that outlives the daemon and removes its dead mount.
 *
 * libfuse has an option of this name, but in 3.14 it does nothing for an ordinary user's private
 * mount, and no version would remove a folder that we made.
 */
#ifndef WF_GUARD_H
#define WF_GUARD_H

#include "fs/mount/mountpoint.h"

/* Call it before /dev/fuse is opened: a mount is dead only once no process holds the device. */
bool wf_guard_start(const struct wf_mountpoint *mountpoint, struct wf_error *error);

/* Tells the guard, if there is one, which mount is ours. Call it after wf_unmount_prepare. */
void wf_guard_send_device(const struct wf_mountpoint *mountpoint);

#endif
