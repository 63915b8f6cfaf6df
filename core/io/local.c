/* Files are read with pread and never mapped, so one that shrinks gives an error and not SIGBUS. */
#include "core/io/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <xxhash.h>

wf_store_opener wf_local_store_open;

#define HASHED_END_BYTES (16 * WF_KIB)

/* What tells that a file has changed. A write moves the time before it changes data. */
struct version {
    uint64_t bytes;
    uint64_t modified;
};

struct file {
    struct wf_source source;
    int fd;
    uint64_t modified;

    /* For a file that may grow: a hash of its two ends, and the time when that last held. */
    uint64_t ends_hash;
    _Atomic uint64_t verified;
    char path[];
};

/* Unsigned, because only equality matters and a wild date may wrap. */
static uint64_t to_nanoseconds(int64_t seconds, int64_t nanoseconds)
{
    return (uint64_t)seconds * 1000000000U + (uint64_t)nanoseconds;
}

static bool read_file(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                      const struct wf_cancel *cancel, struct wf_error *error)
{
    (void)cancel; /* nothing interrupts a pread */
    const struct file *file = (const struct file *)source;
    for (size_t done = 0; done < bytes;) {
        uint64_t position = offset + done;
        ssize_t got = pread(file->fd, (char *)out + done, bytes - done, (off_t)position);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return wf_fail(error, "truncated: no data at byte %" PRIu64, position);
        else if (errno != EINTR)
            return wf_fail_errno(error, errno, "cannot read at byte %" PRIu64, position);
    }
    return true;
}

/* Of the bytes that were there at first. It tells a download that went on from a new file. */
static bool hash_ends(const struct wf_source *source, uint64_t *hash, struct wf_error *error)
{
    char ends[2 * HASHED_END_BYTES];
    size_t bytes = (size_t)wf_min(source->bytes, HASHED_END_BYTES);
    if (!read_file(source, 0, bytes, ends, NULL, error) ||
        !read_file(source, source->bytes - bytes, bytes, ends + bytes, NULL, error))
        return false;
    *hash = XXH3_64bits(ends, 2 * bytes);
    return true;
}

static bool allow_growth(struct wf_source *source, struct wf_error *error)
{
    struct file *file = (struct file *)source;
    file->verified = file->modified;
    return hash_ends(source, &file->ends_hash, error);
}

static bool find_version(const struct file *file, enum wf_check check, struct version *version,
                         struct wf_error *error)
{
    /* On NFS or FUSE, a plain stat may have to ask the server. */
    int flags = AT_EMPTY_PATH | (check == WF_CHECK_KNOWN ? AT_STATX_DONT_SYNC : 0);
    struct statx now;
    if (statx(file->fd, "", flags, STATX_SIZE | STATX_MTIME, &now) != 0)
        return wf_fail_errno(error, errno, "cannot be examined");
    version->bytes = now.stx_size;
    version->modified = to_nanoseconds(now.stx_mtime.tv_sec, now.stx_mtime.tv_nsec);
    return true;
}

static bool find_change(struct wf_source *source, enum wf_check check, bool *changed,
                        struct wf_error *error)
{
    struct file *file = (struct file *)source;
    struct version now;
    if (!find_version(file, check, &now, error))
        return false;
    *changed = now.bytes != source->bytes || now.modified != file->modified;
    if (!*changed || !source->may_grow || now.bytes < source->bytes)
        return true;

    uint64_t hash = file->ends_hash;
    if (check == WF_CHECK_FULLY && now.modified != file->verified) {
        if (!hash_ends(source, &hash, error))
            return false;
        if (hash == file->ends_hash)
            file->verified = now.modified;
    }
    *changed = hash != file->ends_hash;
    return true;
}

static void close_file(struct wf_source *source)
{
    struct file *file = (struct file *)source;
    if (file->fd >= 0)
        close(file->fd);
    free(file);
}

static const struct wf_source_ops file_ops = {read_file, find_change, allow_growth, close_file};

static struct file *new_file(const char *path, struct wf_error *error)
{
    char folder[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof folder)) {
        wf_error_set_errno(error, errno, "%s: cannot find the current folder", path);
        return NULL;
    }
    while (path[0] == '.' && path[1] == '/' && path[2] != '/')
        path += 2;
    const char *separator = path[0] == '/' || strcmp(folder, "/") == 0 ? "" : "/";
    struct file *file = calloc(1, sizeof *file + strlen(folder) + strlen(path) + sizeof "/");
    if (!file) {
        wf_error_set_memory(error);
        return NULL;
    }
    stpcpy(stpcpy(stpcpy(file->path, folder), separator), path);
    file->source = (struct wf_source){.ops = &file_ops, .path = file->path};
    file->fd = -1;
    return file;
}

static bool check_regular(const char *path, mode_t mode, struct wf_error *error)
{
    if (S_ISREG(mode))
        return true;
    const char *kind = S_ISSOCK(mode) ? "a socket" : "a device";
    if (S_ISDIR(mode) || S_ISFIFO(mode))
        kind = S_ISDIR(mode) ? "a folder" : "a pipe";
    wf_error_set(error, "%s: this is %s; a model must be a regular file", path, kind);
    error->code = EBADMSG;
    return false;
}

static bool open_regular(struct file *file, const char *path, struct stat *status,
                         struct wf_error *error)
{
    /* Look first, because opening a device can have effects, and again, in case of a swap. */
    if (stat(path, status) != 0)
        return wf_fail_errno(error, errno, "%s", path);
    if (!check_regular(path, status->st_mode, error))
        return false;
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file->fd < 0 || fstat(file->fd, status) != 0)
        return wf_fail_errno(error, errno, "%s: cannot be read", path);
    return check_regular(path, status->st_mode, error);
}

static struct wf_source *open_file(struct wf_store *store, const char *path, struct wf_error *error)
{
    (void)store;
    struct stat status;
    struct file *file = new_file(path, error);
    if (!file)
        return NULL;
    if (!open_regular(file, path, &status, error)) {
        close_file(&file->source);
        return NULL;
    }

    /* With an ACL the mode's group bits are only a mask, and named users may be shut out. */
    bool has_acl = fgetxattr(file->fd, "system.posix_acl_access", NULL, 0) > 0;
    mode_t read_bits = status.st_mode & (has_acl ? S_IRUSR : S_IRUSR | S_IRGRP | S_IROTH);
    file->source.access =
        (struct wf_access){true, status.st_uid, status.st_gid, read_bits, status.st_mtim};
    file->source.bytes = (uint64_t)status.st_size;
    file->modified = to_nanoseconds(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    return &file->source;
}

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
    free(store);
}

struct wf_store *wf_local_store_open(const char *path, struct wf_error *error)
{
    static const struct wf_store_ops ops = {stat_path, list_folder, open_file,
                                            read_link, resolve,     close_store};
    (void)path;
    struct wf_store *store = calloc(1, sizeof *store);
    if (store)
        store->ops = &ops;
    else
        wf_error_set_memory(error);
    return store;
}
