#include "core/io/local_file.h"

#include "core/io/holes.h"
#include "core/io/watcher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <xxhash.h>

#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

#define SAMPLES 64
#define SAMPLE_BYTES (8 * WF_KIB)

/* An append updates the mtime before the size, and may be delayed in between for this long. */
#define APPEND_MILLISECONDS 250

/* A rename or a chmod may likewise update the ctime this long before the rest. */
#define RENAME_MILLISECONDS 20

/* The metadata that shows a change. A write updates both times before it changes any data. */
struct version {
    uint64_t bytes;
    uint64_t mtime;
    uint64_t ctime;      /* No one can set it back, but a rename or a chmod updates it too. */
    uint64_t attributes; /* a hash of the mode, the owners and the number of links */
};

struct file {
    struct wf_source source;
    int fd;           /* -1 if it is reopened for each read */
    const char *name; /* in that case, its path from the store's `folder_fd`; else "" */
    uint64_t inode;
    struct version opened;
    struct wf_holes holes;
    struct wf_watcher *watcher; /* may be NULL */
    struct wf_watch watch;
    bool is_watched; /* The watcher has seen every write since the file was opened. */

    uint64_t hash; /* of the original bytes of a file that may grow */
    pthread_mutex_t lock;
    struct version verified; /* the last version that was found to hold the original bytes */
    char path[];
};

/* The result is unsigned, because only equality matters and an absurd date may overflow. */
static uint64_t to_nanoseconds(int64_t seconds, int64_t nanoseconds)
{
    return (uint64_t)seconds * 1000000000U + (uint64_t)nanoseconds;
}

static uint64_t hash_attributes(uint64_t mode, uint64_t links, uint64_t owner, uint64_t group)
{
    return wf_scramble(mode << 32 | links) + (owner << 32 | group);
}

static int folder_fd_of(const struct file *file)
{
    return ((const struct wf_local_store *)file->source.store)->folder_fd;
}

/* Returns a descriptor for return_fd, or -1. */
static int borrow_fd(const struct file *file, struct wf_error *error)
{
    if (file->fd >= 0)
        return file->fd;
    struct stat status;
    int fd = openat(folder_fd_of(file), file->name, OPEN_FLAGS);
    if (fd < 0 || fstat(fd, &status) != 0)
        wf_error_set_errno(error, errno, "cannot be opened again");
    else if (status.st_ino != file->inode)
        wf_error_set(error, "another file has taken its name");
    else
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

static void return_fd(const struct file *file, int fd)
{
    if (fd >= 0 && fd != file->fd)
        close(fd);
}

static bool read_fully(int fd, uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    for (size_t done = 0; done < bytes;) {
        uint64_t position = offset + done;
        ssize_t got = pread(fd, (char *)out + done, bytes - done, (off_t)position);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return wf_fail(error, "truncated: no data at byte %" PRIu64, position);
        else if (errno != EINTR)
            return wf_fail_errno(error, errno, "cannot read at byte %" PRIu64, position);
    }
    return true;
}

static bool read_file(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                      const struct wf_cancel *cancel, struct wf_error *error)
{
    (void)cancel; /* Nothing can interrupt a pread. */
    const struct file *file = (const struct file *)source;
    int fd = borrow_fd(file, error);
    bool ok = fd >= 0 && read_fully(fd, offset, bytes, out, error);
    return_fd(file, fd);
    return ok;
}

/* Hashes samples that are spread evenly over the bytes that the file had when it was opened. */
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
    return hash_samples(source, &file->hash, error);
}

static bool find_version(const struct file *file, enum wf_check check, struct version *version,
                         struct wf_error *error)
{
    /* On NFS or FUSE, a plain stat may have to ask the server. */
    int flags = AT_EMPTY_PATH | (check == WF_CHECK_KNOWN ? AT_STATX_DONT_SYNC : 0);
    struct statx now;
    if (statx(file->fd >= 0 ? file->fd : folder_fd_of(file), file->name, flags,
              STATX_SIZE | STATX_MTIME | STATX_CTIME | STATX_MODE | STATX_NLINK | STATX_UID |
                  STATX_GID,
              &now) != 0)
        return wf_fail_errno(error, errno, "cannot be examined");
    version->bytes = now.stx_size;
    version->mtime = to_nanoseconds(now.stx_mtime.tv_sec, now.stx_mtime.tv_nsec);
    version->ctime = to_nanoseconds(now.stx_ctime.tv_sec, now.stx_ctime.tv_nsec);
    version->attributes = hash_attributes(now.stx_mode, now.stx_nlink, now.stx_uid, now.stx_gid);
    return true;
}

/* Records `version` as verified, unless it is NULL or older. Returns the verified version. */
static struct version update_verified(struct file *file, const struct version *version)
{
    pthread_mutex_lock(&file->lock);
    if (version && version->bytes >= file->verified.bytes)
        file->verified = *version;
    struct version verified = file->verified;
    pthread_mutex_unlock(&file->lock);
    return verified;
}

/* A download only appends. So a write that adds no byte is a change, and so is a different hash. */
static bool find_change_beside_growth(struct file *file, struct version now, bool *changed,
                                      struct wf_error *error)
{
    struct version verified = update_verified(file, NULL);
    for (int i = 0; now.bytes == verified.bytes && now.mtime != verified.mtime; i++) {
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

/* Without inotify, a new ctime is a write, unless a rename, a link or a chmod accounts for it. */
static bool find_change_by_ctime(struct file *file, struct version now, bool *changed,
                                 struct wf_error *error)
{
    for (int i = 0; i < RENAME_MILLISECONDS; i++) {
        struct version verified = update_verified(file, NULL);
        if (now.ctime == verified.ctime)
            return true;
        struct stat status;
        now.attributes += stat(file->path, &status) != 0 || status.st_ino != file->inode;
        if (now.attributes != verified.attributes) {
            update_verified(file, &now);
            return true;
        }
        wf_pause();
        if (!find_version(file, WF_CHECK_FULLY, &now, error))
            return false;
    }
    *changed = true;
    return true;
}

/* inotify does not see what another machine writes. */
static bool is_shared_among_machines(int fd)
{
    static const uint32_t types[] = {
        0x00006969, /* NFS */
        0x00C36400, /* Ceph */
        0x01021997, /* 9P */
        0x0BD00BD0, /* Lustre */
        0x19830326, /* BeeGFS */
        0x47504653, /* GPFS */
        0x65735546, /* FUSE, and so virtiofs */
        0xFE534D42, /* SMB2 */
        0xFF534D42, /* CIFS */
    };
    struct statfs status;
    bool is_shared = fstatfs(fd, &status) != 0;
    for (size_t i = 0; !is_shared && i < WF_COUNT(types); i++)
        is_shared = (uint32_t)status.f_type == types[i];
    return is_shared;
}

static void watch(struct wf_source *source)
{
    struct file *file = (struct file *)source;
    int fd = file->watcher && !source->may_grow ? borrow_fd(file, &(struct wf_error){0}) : -1;
    if (fd >= 0 && !is_shared_among_machines(fd))
        wf_watcher_add(file->watcher, &file->watch, fd);
    return_fd(file, fd);
    struct version now;
    file->is_watched |= file->watch.number > 0 &&
                        find_version(file, WF_CHECK_FULLY, &now, &(struct wf_error){0}) &&
                        now.ctime == file->opened.ctime;
}

static bool find_change(struct wf_source *source, enum wf_check check, bool *changed,
                        struct wf_error *error)
{
    struct file *file = (struct file *)source;
    struct version now;
    if (file->fd < 0 && check == WF_CHECK_KNOWN) /* Looking up its name might wait for a disk. */
        return true;
    if (!find_version(file, check, &now, error))
        return false;
    if (!source->may_grow) {
        *changed = now.bytes != source->bytes || now.mtime != file->opened.mtime;
        if (*changed || now.ctime == file->opened.ctime)
            return true;
        /* `cp -p` restores the size and mtime, and so looks much like a rename or a chmod. */
        *changed = file->watcher && wf_watcher_was_written(file->watcher, &file->watch);
        return *changed || file->is_watched || check == WF_CHECK_KNOWN ||
               find_change_by_ctime(file, now, changed, error);
    }
    *changed = now.bytes < source->bytes;
    return *changed || check == WF_CHECK_KNOWN ||
           find_change_beside_growth(file, now, changed, error);
}

static bool count_holes(struct wf_source *source, uint64_t offset, uint64_t bytes,
                        uint64_t *hole_bytes, struct wf_error *error)
{
    struct file *file = (struct file *)source;
    if (!file->holes.is_known) {
        int fd = borrow_fd(file, error);
        bool ok = fd >= 0 && wf_holes_find(&file->holes, fd, source->bytes, error);
        return_fd(file, fd);
        if (!ok)
            return false;
    }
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
    struct file *file = wf_alloc(sizeof *file + strlen(folder) + strlen(path) + sizeof "/", error);
    if (!file)
        return NULL;
    stpcpy(stpcpy(stpcpy(file->path, folder), separator), path);
    file->source = (struct wf_source){.ops = &file_ops, .path = file->path};
    file->fd = -1;
    file->name = "";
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
    /* Opening a device can have side effects, so check before, and again in case of a swap. */
    if (stat(path, status) != 0)
        return wf_fail_errno(error, errno, "%s", path);
    if (!check_regular(path, status->st_mode, error))
        return false;
    file->fd = open(path, OPEN_FLAGS);
    if (file->fd < 0 || fstat(file->fd, status) != 0)
        return wf_fail_errno(error, errno, "%s: cannot be read", path);
    return check_regular(path, status->st_mode, error);
}

/* Descriptors are handed out lowest first. The last quarter is left for the rest of the program. */
static bool is_scarce(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd >= limit.rlim_cur / 4 * 3;
}

/* Returns the path of `path` from `folder`, or NULL if it does not begin with that folder. */
static const char *path_below(const char *path, struct wf_str folder)
{
    wf_str_strip_suffix(&folder, "/");
    bool is_below = strncmp(path, folder.data, folder.bytes) == 0 && path[folder.bytes] == '/';
    return is_below ? path + folder.bytes + strspn(path + folder.bytes, "/") : NULL;
}

/*
 * Closes a file that lies below the folder that the user named, or beside the named file. It will
 * be reopened through a descriptor of that folder, which survives a mount on top of the folder.
 */
static void give_up_fd(struct wf_local_store *store, struct file *file, const char *path)
{
    const char *slash = strrchr(store->start, '/');
    const char *name = path_below(path, wf_str_of(store->start));
    if (!name)
        name =
            path_below(path, slash ? (struct wf_str){store->start, (size_t)(slash - store->start)}
                                   : wf_str_of("."));
    if (name && store->folder_fd < 0) {
        char folder[PATH_MAX] = "";
        int fd = open(memcpy(folder, path, (size_t)(name - path)), O_PATH | O_CLOEXEC);
        if (fd >= 0 && !atomic_compare_exchange_strong(&store->folder_fd, &(int){-1}, fd))
            close(fd); /* Another thread was faster. */
    }
    if (!name || store->folder_fd < 0)
        return;
    file->name = file->path + strlen(file->path) - strlen(name);
    close(file->fd);
    file->fd = -1;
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
    const struct wf_store_runtime *runtime = &((struct wf_local_store *)store)->runtime;
    file->watcher = runtime->watcher;
    if (runtime->on_local_file)
        runtime->on_local_file(&status);
    file->opened = (struct version){
        file->source.bytes, to_nanoseconds(status.st_mtim.tv_sec, status.st_mtim.tv_nsec),
        to_nanoseconds(status.st_ctim.tv_sec, status.st_ctim.tv_nsec),
        hash_attributes(status.st_mode, status.st_nlink, status.st_uid, status.st_gid)};
    file->verified = file->opened;
    file->inode = status.st_ino;
    file->source.identity[0] = status.st_dev;
    file->source.identity[1] = status.st_ino;
    if (is_scarce(file->fd))
        give_up_fd((struct wf_local_store *)store, file, path);
    return &file->source;
}
