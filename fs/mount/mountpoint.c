#include "fs/mount/mountpoint.h"

#include "core/base/buffer.h"
#include "core/model/name.h"
#include "core/open/filename.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <unistd.h>

#define MAX_NAME_ATTEMPTS 1000

/* Writes a word so that it can be pasted into a shell. */
static void add_shell_word(struct wf_buffer *out, const char *word)
{
    bool is_plain = !strpbrk(word, " \t!\"#$&'()*;<>?[\\]^`{|}~");
    wf_buffer_add_text(out, is_plain ? "" : "'");
    wf_buffer_add_text(out, *word == '-' ? "./" : "");
    for (; *word; word++)
        if (*word == '\'')
            wf_buffer_add_text(out, "'\\''");
        else
            wf_buffer_add(out, word, 1);
    wf_buffer_add_text(out, is_plain ? "" : "'");
}

bool wf_mountpoint_is_dead(const char *path)
{
    /* The kernel may still answer stat for a dead daemon, but never statfs. */
    struct statfs filesystem;
    return statfs(path, &filesystem) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

static bool check_not_dead(const char *path, struct wf_error *error)
{
    if (!wf_mountpoint_is_dead(path))
        return true;

    struct wf_buffer word = {0};
    add_shell_word(&word, path);
    if (word.failed)
        wf_error_set_memory(error);
    else
        wf_error_set(error, "%s: a dead mount is in the way; clear it with: fusermount3 -uz %.*s",
                     path, (int)word.bytes, word.data);
    wf_buffer_free(&word);
    return false;
}

bool wf_mountpoint_use(struct wf_mountpoint *mountpoint, const char *path, struct wf_error *error)
{
    if (!check_not_dead(path, error))
        return false;

    if (!realpath(path, mountpoint->path) || stat(mountpoint->path, &mountpoint->folder) != 0) {
        if (errno == ENOENT)
            return wf_fail(error, "%s: the mount point does not exist; make it, or leave it out",
                           path);
        return wf_fail_errno(error, errno, "%s: cannot be a mount point", path);
    }
    return S_ISDIR(mountpoint->folder.st_mode) ||
           wf_fail(error, "%s: the mount point is not a directory", path);
}

/* The last part of a path, without a shard number or extension. */
static struct wf_escaped stem_of(const char *path)
{
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    struct wf_filename name = wf_filename_parse(basename(copy));
    bool is_nameless = name.base[strspn(name.base, "./")] == '\0';
    return wf_name_escape(wf_str_of(is_nameless ? "model" : name.base));
}

bool wf_mountpoint_make(struct wf_mountpoint *mountpoint, const char *model_path,
                        struct wf_error *error)
{
    struct wf_escaped stem = stem_of(model_path);
    char name[NAME_MAX + 1];
    (void)snprintf(name, sizeof name, "%s", stem.text);
    for (int attempt = 2; mkdir(name, 0700) != 0; attempt++) {
        if (errno != EEXIST || attempt > MAX_NAME_ATTEMPTS)
            return wf_fail_errno(error, errno, "%s: cannot make this mount point", name);
        if (!check_not_dead(name, error))
            return false;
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
    struct stat now;
    if (mountpoint->made_name[0] && lstat(mountpoint->path, &now) == 0 &&
        now.st_dev == mountpoint->folder.st_dev && now.st_ino == mountpoint->folder.st_ino)
        rmdir(mountpoint->path);
}
