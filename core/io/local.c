/* The file system as a store. */
#include "core/io/local_file.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static bool stat_path(struct wf_store *store, const char *path, enum wf_path_kind *kind,
                      struct wf_error *error)
{
    (void)store;
    struct stat status;
    *kind = WF_PATH_OTHER;
    if (stat(path, &status) == 0) {
        if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
            *kind = S_ISREG(status.st_mode) ? WF_PATH_FILE : WF_PATH_FOLDER;
    } else if (errno == ENOENT || errno == ENOTDIR) {
        *kind = WF_PATH_MISSING;
    } else if (errno == EIO || errno == ENOMEM || errno == ETIMEDOUT) {
        return wf_fail_errno(error, errno, "%s: cannot be examined", path);
    }
    return true;
}

static bool list_folder(struct wf_store *store, const char *folder, struct wf_buffer *names,
                        struct wf_error *error)
{
    (void)store;
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, NULL);
    if (count < 0)
        return wf_fail_errno(error, errno, "%s: cannot be listed", folder);
    for (int i = 0; i < count; i++) {
        wf_buffer_add(names, entries[i]->d_name, strlen(entries[i]->d_name) + 1);
        free(entries[i]);
    }
    free(entries);
    return true;
}

static bool read_link(const char *path, char *target)
{
    ssize_t bytes = readlink(path, target, PATH_MAX - 1);
    target[bytes > 0 ? bytes : 0] = '\0';
    return bytes > 0;
}

static bool resolve(const char *path, char *real, struct wf_error *error)
{
    return realpath(path, real) || wf_fail_errno(error, errno, "%s", path);
}

static void close_store(struct wf_store *store)
{
    int folder_fd = ((struct wf_local_store *)store)->folder_fd;
    if (folder_fd >= 0)
        close(folder_fd);
    free(store);
}

struct wf_store *wf_local_store_open(const char *path, const struct wf_store_runtime *runtime,
                                     struct wf_error *error)
{
    static const struct wf_store_ops ops = {
        .stat = stat_path,
        .list = list_folder,
        .open = wf_local_file_open,
        .read_link = read_link,
        .resolve = resolve,
        .close = close_store,
    };
    struct wf_local_store *local = wf_alloc(sizeof *local + strlen(path) + 1, error);
    if (!local)
        return NULL;
    *local = (struct wf_local_store){.store = {&ops, local->start, .users = 1},
                                     .runtime = runtime ? *runtime : (struct wf_store_runtime){0},
                                     .folder_fd = -1};
    stpcpy(local->start, path);
    return &local->store;
}
