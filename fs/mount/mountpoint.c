#include "fs/mount/mountpoint.h"

#include "core/name.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define MAX_NAME_ATTEMPTS 1000

bool wf_mountpoint_use(struct wf_mountpoint *mountpoint, const char *path, struct wf_error *error)
{
    /* The kernel may still answer stat for a dead daemon, but never statfs. */
    struct statfs filesystem;
    if (statfs(path, &filesystem) != 0 && errno == ENOTCONN)
        return wf_fail(error, "%s: a dead mount is in the way; clear it with: fusermount3 -u %s",
                       path, path);

    struct stat status;
    if (!realpath(path, mountpoint->path) || stat(mountpoint->path, &status) != 0) {
        if (errno == ENOENT)
            return wf_fail(error, "%s: the mount point does not exist; make it, or leave it out",
                           path);
        return wf_fail_errno(error, errno, "%s: cannot be a mount point", path);
    }
    return S_ISDIR(status.st_mode) ||
           wf_fail(error, "%s: the mount point is not a directory", path);
}

/* The last part of a path, without its extension. */
static struct wf_str stem_of(const char *path)
{
    struct wf_str stem = wf_str_of(path);
    while (wf_str_strip_suffix(&stem, "/"))
        continue;
    const char *slash = memrchr(stem.data, '/', stem.bytes);
    if (slash)
        stem = (struct wf_str){slash + 1, stem.bytes - (size_t)(slash + 1 - stem.data)};

    static const char *const extensions[] = {".json", ".index", ".gguf", ".ggml", ".safetensors",
                                             ".bin",  ".pt",    ".pth",  ".ckpt"};
    for (size_t i = 0; i < WF_COUNT(extensions); i++)
        wf_str_strip_suffix(&stem, extensions[i]);
    return stem.bytes == 0 || wf_str_is(stem, ".") || wf_str_is(stem, "..") ? wf_str_of("model")
                                                                            : stem;
}

bool wf_mountpoint_make(struct wf_mountpoint *mountpoint, const char *model_path,
                        struct wf_error *error)
{
    struct wf_escaped stem = wf_name_escape(stem_of(model_path));
    char name[NAME_MAX + 1];
    (void)snprintf(name, sizeof name, "%s", stem.text);
    for (int attempt = 2; mkdir(name, 0700) != 0; attempt++) {
        if (errno != EEXIST || attempt > MAX_NAME_ATTEMPTS)
            return wf_fail_errno(error, errno, "%s: cannot make this mount point", name);
        (void)snprintf(name, sizeof name, "%s-%d", stem.text, attempt);
    }
    if (!wf_mountpoint_use(mountpoint, name, error)) {
        rmdir(name);
        return false;
    }
    memcpy(mountpoint->made_name, name, sizeof name);
    return true;
}

void wf_mountpoint_release(const struct wf_mountpoint *mountpoint)
{
    if (mountpoint->made_name[0])
        rmdir(mountpoint->path);
}
