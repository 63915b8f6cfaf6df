/*
 * Removing our own mount and no other. Its path does not identify it: it may have been detached,
 * covered, or moved with a parent folder. So it is known by the device number of its file system.
 */
#ifndef WF_UNMOUNT_H
#define WF_UNMOUNT_H

#include "fs/mount/mountpoint.h"

/* Call it right after mounting. It asks the daemon nothing. */
bool wf_unmount_prepare(struct wf_mountpoint *mountpoint, struct wf_error *error);

enum wf_standing {
    WF_MOUNT_GONE,
    WF_MOUNT_COVERED, /* another mount is on it or in it, and would go with it */
    WF_MOUNT_FREE,
};

/* Also brings the path up to date. The number is ours only until the mount is gone for good. */
enum wf_standing wf_unmount_find(struct wf_mountpoint *mountpoint);

/* For a mount that was just found free, and whose daemon has closed /dev/fuse. */
void wf_unmount(const struct wf_mountpoint *mountpoint);

#endif
