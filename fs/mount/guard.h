/*
 * -o auto_unmount: a process that outlives the daemon, and clears its mount if that is left dead.
 *
 * libfuse has an option of this name, but in 3.14 it does nothing for an ordinary user's private
 * mount, and no version would remove a folder that we made.
 */
#ifndef WF_GUARD_H
#define WF_GUARD_H

#include "fs/mount/mountpoint.h"

/* Call it before /dev/fuse is opened: a mount is dead only once no process holds the device. */
bool wf_guard_start(const struct wf_mountpoint *mountpoint, struct wf_error *error);

/* Tells it which mount is ours, after wf_unmount_prepare. Does nothing if there is no guard. */
void wf_guard_entrust(const struct wf_mountpoint *mountpoint);

#endif
