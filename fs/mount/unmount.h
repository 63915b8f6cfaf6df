/*
 * Removes our own mount and no other. The mount may have been detached, covered, or moved with a
 * parent folder, so it is identified by the device number of its file system and not by its path.
 */
#ifndef WF_UNMOUNT_H
#define WF_UNMOUNT_H

#include "fs/mount/mountpoint.h"

/* Records the mount's device number. Call it right after mounting; it sends no FUSE request. */
bool wf_unmount_prepare(struct wf_mountpoint *mountpoint, struct wf_error *error);

enum wf_mount_state {
    WF_MOUNT_GONE,
    WF_MOUNT_COVERED, /* another mount is on it or in it, and would be unmounted with it */
    WF_MOUNT_ON_TOP,
};

/* Also updates the path. Once the kernel has freed our mount, another may get its device number. */
enum wf_mount_state wf_unmount_find(struct wf_mountpoint *mountpoint);

/* The mount must just have been found on top, and its daemon must have closed /dev/fuse. */
void wf_unmount(const struct wf_mountpoint *mountpoint);

#endif
