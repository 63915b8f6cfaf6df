/* The options that go to libfuse and the kernel. */
#ifndef WF_MOUNT_OPTIONS_H
#define WF_MOUNT_OPTIONS_H

#include "fs/options/options.h"

struct fuse_args;

/* Fails for an option that neither we, mount(8) nor libfuse know. Needs no /dev/fuse. */
bool wf_mount_options_check(const struct wf_options *options, struct wf_error *error);

/* Whether -o auto_unmount is given. */
bool wf_mount_options_auto_unmount(const struct wf_options *options);

/* The value of -o max_read, or 0. */
unsigned wf_mount_options_max_read(const struct wf_options *options);

/* Makes the arguments of fuse_session_new. The caller frees them, whatever the result. */
bool wf_mount_options_build(const struct wf_options *options, const char *model_path,
                            struct fuse_args *arguments, struct wf_error *error);

#endif
