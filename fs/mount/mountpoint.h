/* The folder to mount on: the user's, or one that is made for the life of the mount. */
#ifndef WF_MOUNTPOINT_H
#define WF_MOUNTPOINT_H

#include "core/base/error.h"

#include <limits.h>
#include <sys/stat.h>

struct wf_mountpoint {
    char path[PATH_MAX];          /* absolute, since a daemon leaves its folder */
    char made_name[NAME_MAX + 1]; /* empty if the user gave the folder */
    struct stat folder;           /* as it was before the mount */
    dev_t device;                 /* of the mount: see unmount.h */
};

bool wf_mountpoint_use(struct wf_mountpoint *mountpoint, const char *path, struct wf_error *error);

/* Makes a new folder in the current one, named after the model. */
bool wf_mountpoint_make(struct wf_mountpoint *mountpoint, const char *model_path,
                        struct wf_error *error);

/* Whether the path is a mount whose daemon has ended. */
bool wf_mountpoint_is_dead(const char *path);

/* Removes the folder if wf_mountpoint_make made it and it is still there. Takes a zeroed struct. */
void wf_mountpoint_release(const struct wf_mountpoint *mountpoint);

#endif
