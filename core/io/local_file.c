#include "core/io/local_file.h"

#include "core/io/holes.h"
#include "core/io/watcher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <xxhash.h>

#define SAMPLES 64
#define SAMPLE_BYTES (8 * WF_KIB)

/* An append moves the time before the size, and the kernel may hold it up in between. */
#define APPEND_MILLISECONDS 250

/* What tells that a file has changed. A write moves both times before it changes data. */
struct version {
    uint64_t bytes;
    uint64_t modified;
    uint64_t touched; /* no one can set it back, but a rename or a chmod moves it too */
};

struct file {
    struct wf_source source;
    int fd;
    struct version opened;
    struct wf_holes holes;
    struct wf_watcher *watcher; /* may be NULL */
    struct wf_watch watch;

    /* For a file that may grow: a hash of what it had at first, and when that last held. */
    uint64_t hash;
    pthread_mutex_t lock;
    struct version verified;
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

/* Spread over the bytes that were there at first, from end to end. */
static bool hash_samples(const struct wf_source *source, uint64_t *hash, struct wf_error *error)
{
    char sample[SAMPLE_BYTES];
    size_t bytes = (size_t)wf_min(source->bytes, sizeof sample);
    uint64_t last = source->bytes - bytes;
    uint64_t step = wf_max(wf_divide_up(last, SAMPLES - 1), sizeof sample);
    *hash = 0;
    for (uint64_t offset = 0; offset < last + step; offset += step) {
        if (!read_file(source, wf_min(offset, last), bytes, sample, NULL, error))
            return false;
        *hash = XXH3_64bits_withSeed(sample, bytes, *hash);
    }
    return true;
}

static bool allow_growth(struct wf_source *source, struct wf_error *error)
{
    struct file *file = (struct file *)source;
    file->verified = file->opened;
    return hash_samples(source, &file->hash, error);
}

static bool find_version(const struct file *file, enum wf_check check, struct version *version,
                         struct wf_error *error)
{
    /* On NFS or FUSE, a plain stat may have to ask the server. */
    int flags = AT_EMPTY_PATH | (check == WF_CHECK_KNOWN ? AT_STATX_DONT_SYNC : 0);
    struct statx now;
    if (statx(file->fd, "", flags, STATX_SIZE | STATX_MTIME | STATX_CTIME, &now) != 0)
        return wf_fail_errno(error, errno, "cannot be examined");
    version->bytes = now.stx_size;
    version->modified = to_nanoseconds(now.stx_mtime.tv_sec, now.stx_mtime.tv_nsec);
    version->touched = to_nanoseconds(now.stx_ctime.tv_sec, now.stx_ctime.tv_nsec);
    return true;
}

/* Raises what was verified to `version`, unless that is NULL or older, and returns it. */
static struct version update_verified(struct file *file, const struct version *version)
{
    pthread_mutex_lock(&file->lock);
    if (version && version->bytes >= file->verified.bytes)
        file->verified = *version;
    struct version verified = file->verified;
    pthread_mutex_unlock(&file->lock);
    return verified;
}

/* A write that adds no byte is not a download going on. */
static bool find_change_beside_growth(struct file *file, struct version now, bool *changed,
                                      struct wf_error *error)
{
    struct version verified = update_verified(file, NULL);
    for (int i = 0; now.bytes == verified.bytes && now.modified != verified.modified; i++) {
        *changed = i == APPEND_MILLISECONDS;
        if (*changed)
            return true;
        wf_pause();
        if (!find_version(file, WF_CHECK_FULLY, &now, error))
            return false;
        verified = update_verified(file, NULL);
    }
    if (memcmp(&now, &verified, sizeof now) == 0)
        return true;
    uint64_t hash;
    if (!hash_samples(&file->source, &hash, error))
        return false;
    *changed = hash != file->hash;
    if (!*changed)
        update_verified(file, &now);
    return true;
}

static void watch(struct wf_source *source)
{
    struct file *file = (struct file *)source;
    if (file->watcher && !source->may_grow)
        wf_watcher_add(file->watcher, &file->watch, file->fd);
}

static bool find_change(struct wf_source *source, enum wf_check check, bool *changed,
                        struct wf_error *error)
{
    struct file *file = (struct file *)source;
    struct version now;
    if (!find_version(file, check, &now, error))
        return false;
    if (!source->may_grow) {
        /* `cp -p` restores the size and mtime. Only inotify tells that from a rename or chmod. */
        *changed = now.bytes != source->bytes || now.modified != file->opened.modified ||
                   (now.touched != file->opened.touched && file->watcher &&
                    wf_watcher_was_written(file->watcher, &file->watch));
        return true;
    }
    *changed = now.bytes < source->bytes;
    return *changed || check == WF_CHECK_KNOWN ||
           find_change_beside_growth(file, now, changed, error);
}

static bool count_holes(struct wf_source *source, uint64_t offset, uint64_t bytes,
                        uint64_t *hole_bytes, struct wf_error *error)
{
    struct file *file = (struct file *)source;
    if (!wf_holes_find(&file->holes, file->fd, source->bytes, error))
        return false;
    *hole_bytes = wf_holes_within(&file->holes, offset, bytes);
    return true;
}

static void close_file(struct wf_source *source)
{
    struct file *file = (struct file *)source;
    wf_watcher_remove(file->watcher, &file->watch);
    if (file->fd >= 0)
        close(file->fd);
    wf_buffer_free(&file->holes.list);
    pthread_mutex_destroy(&file->lock);
    free(file);
}

static const struct wf_source_ops file_ops = {
    .read = read_file,
    .find_change = find_change,
    .allow_growth = allow_growth,
    .watch = watch,
    .count_holes = count_holes,
    .close = close_file,
};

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
    pthread_mutex_init(&file->lock, NULL);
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

struct wf_source *wf_local_file_open(struct wf_store *store, const char *path,
                                     struct wf_error *error)
{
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
    file->watcher = ((struct wf_local_store *)store)->watcher;
    file->opened = (struct version){file->source.bytes,
                                    to_nanoseconds(status.st_mtim.tv_sec, status.st_mtim.tv_nsec),
                                    to_nanoseconds(status.st_ctim.tv_sec, status.st_ctim.tv_nsec)};
    return &file->source;
}
