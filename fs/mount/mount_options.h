/* The options that go to libfuse and the kernel. */
#ifndef WF_MOUNT_OPTIONS_H
#define WF_MOUNT_OPTIONS_H

#include "fs/options/options.h"

struct fuse_args;

/* Fails for an option that neither we, mount(8) nor libfuse know. Needs no /dev/fuse. */
bool wf_mount_options_check(const struct wf_options *options, struct wf_error *error);

/* Returns the last option that matches a shell pattern, or NULL. */
const char *wf_mount_options_find(const struct wf_options *options, const char *pattern);

/* Makes the arguments of fuse_session_new. The caller frees them, whatever the result. */
bool wf_mount_options_build(const struct wf_options *options, const char *model_path,
                            struct fuse_args *arguments, struct wf_error *error);

#endif
