#include "fs/commands/destination.h"

#include "core/base/buffer.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WALK_DESCRIPTORS 16
#define MAX_STAGE_NAME 200 /* of DEST's name, so that the stage's fits in NAME_MAX */

struct identity {
    dev_t device;
    ino_t inode;
};

static pthread_mutex_t protected_lock = PTHREAD_MUTEX_INITIALIZER;
static struct wf_buffer protected; /* of struct identity */

void wf_destination_protect(const struct stat *status)
{
    pthread_mutex_lock(&protected_lock);
    wf_buffer_add(&protected, &(struct identity){status->st_dev, status->st_ino},
                  sizeof(struct identity));
    pthread_mutex_unlock(&protected_lock);
}

static int compare_identities(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct identity));
}

/* Links count as their targets, since a snapshot of the Hugging Face cache has nothing else. */
static int is_protected(const char *path, const struct stat *unused, int kind, struct FTW *place)
{
    struct stat status;
    (void)unused, (void)kind, (void)place;
    return stat(path, &status) == 0 &&
           bsearch(&(struct identity){status.st_dev, status.st_ino}, protected.data,
                   protected.bytes / sizeof(struct identity), sizeof(struct identity),
                   compare_identities);
}

/* Fails if removing `path` would remove a file of the model, or the current folder. */
static bool check_expendable(const char *path, struct wf_error *error)
{
    struct stat here;
    if (stat(".", &here) == 0)
        wf_destination_protect(&here);
    if (protected.failed || !protected.data)
        return wf_fail_memory(error);
    qsort(protected.data, protected.bytes / sizeof(struct identity), sizeof(struct identity),
          compare_identities);
    int found = nftw(path, is_protected, WALK_DESCRIPTORS, FTW_PHYS);
    if (found < 0)
        return errno == ENOENT || wf_fail_errno(error, errno, "%s", path);
    return !found ||
           wf_fail(error, "%s is or holds a file of the model, or the current folder", path);
}

static bool split_path(struct wf_destination *destination, struct wf_error *error)
{
    struct wf_str path = wf_str_of(destination->path);
    while (path.bytes > 1 && wf_str_strip_suffix(&path, "/"))
        continue;
    if (path.bytes == 0 || path.bytes >= PATH_MAX - 2 * NAME_MAX)
        return wf_fail_errno(error, path.bytes ? ENAMETOOLONG : ENOENT, "'%s'", destination->path);
    char copy[PATH_MAX] = "";
    memcpy(destination->target, path.data, path.bytes);
    stpcpy(destination->parent, dirname(memcpy(copy, path.data, path.bytes)));
    const char *slash = strrchr(destination->target, '/');
    (void)sprintf(stpcpy(destination->stage, destination->parent), "/.%.*s.weightfs-partial",
                  MAX_STAGE_NAME, slash ? slash + 1 : destination->target);
    return true;
}

bool wf_destination_open(struct wf_destination *destination, const char *path, bool is_folder,
                         bool force, struct wf_error *error)
{
    struct stat status;
    *destination = (struct wf_destination){path, .stage_fd = -1};
    if (!split_path(destination, error) || !check_expendable(destination->stage, error))
        return false;
    if (lstat(destination->target, &status) != 0) {
        if (errno != ENOENT)
            return wf_fail_errno(error, errno, "%s", path);
        return is_folder || !wf_str_ends_with(wf_str_of(path), "/") ||
               wf_fail(error, "%s: give the name of the file to make, not of a folder", path);
    }
    if (!is_folder && S_ISDIR(status.st_mode))
        return wf_fail(error, "%s exists, and is a folder; give the name of the file to make",
                       path);
    if (!check_expendable(destination->target, error))
        return false;
    if (!(is_folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)))
        return wf_fail(error, "%s exists, and is not a %s", path, is_folder ? "folder" : "file");
    destination->replaces = true;
    return force || wf_fail(error, "%s exists; --force replaces it", path);
}

bool wf_destination_check_space(const struct wf_destination *destination, uint64_t files,
                                uint64_t bytes, struct wf_error *error)
{
    struct statvfs disk;
    if (statvfs(destination->parent, &disk) != 0)
        return wf_fail_errno(error, errno, "%s", destination->parent);
    /* A file system that does not know its size says 0. */
    if (disk.f_files > 0 && disk.f_favail < files)
        return wf_fail_errno(error, ENOSPC, "%s needs %ju inodes, and %ju are free",
                             destination->path, (uintmax_t)files, (uintmax_t)disk.f_favail);
    uint64_t free_bytes = (uint64_t)(geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize;
    return disk.f_blocks == 0 || bytes <= free_bytes ||
           wf_fail_errno(error, ENOSPC, "%s needs %.1f MB, and %.1f MB are free", destination->path,
                         (double)bytes / 1e6, (double)free_bytes / 1e6);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind;
    if (place->level > 0)
        (void)remove(path);
    return 0;
}

static void empty_stage(const struct wf_destination *destination)
{
    nftw(destination->stage, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static bool enter_stage(struct wf_destination *destination, struct wf_error *error)
{
    if (destination->stage_fd >= 0)
        return true;
    struct stat status;
    int fd = mkdir(destination->stage, S_IRWXU) == 0 || errno == EEXIST
                 ? open(destination->stage, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                 : -1;
    if (fd < 0)
        return wf_fail_errno(error, errno, "%s", destination->path);
    bool is_busy = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    /* In a shared folder such as /tmp, another user might have made it, to swap what is in it. */
    bool is_shared = stat(destination->parent, &status) != 0 || (status.st_mode & S_ISVTX);
    if (is_busy || (is_shared && (fstat(fd, &status) != 0 || status.st_uid != geteuid()))) {
        close(fd);
        return wf_fail(error, "%s: another copy is using %s", destination->path,
                       destination->stage);
    }
    destination->stage_fd = fd;
    empty_stage(destination);
    return true;
}

bool wf_destination_add_folder(struct wf_destination *destination, const char *path, mode_t mode,
                               struct wf_error *error)
{
    return enter_stage(destination, error) &&
           (mkdirat(destination->stage_fd, path, mode) == 0 ||
            wf_fail_errno(error, errno, "%s%s", destination->target, path + strlen(WF_STAGED)));
}

int wf_destination_begin_file(struct wf_destination *destination, const char *path, mode_t mode,
                              struct wf_error *error)
{
    /* Naming such a file needs /proc. NFS and most of FUSE cannot make one. */
    int fd = access("/proc/self/fd", X_OK) == 0
                 ? open(destination->parent, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode)
                 : -1;
    if (fd >= 0 || !enter_stage(destination, error))
        return fd;
    fd = openat(destination->stage_fd, path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (fd < 0)
        wf_error_set_errno(error, errno, "%s%s", destination->target, path + strlen(WF_STAGED));
    return fd;
}

bool wf_destination_end_file(struct wf_destination *destination, const char *path, int fd,
                             struct wf_error *error)
{
    char link[32];
    struct stat status;
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!enter_stage(destination, error)) {
        close(fd);
        return false;
    }
    /* What replaces something is on the disk first, so that a crash cannot lose both. */
    bool ok = (!destination->replaces || fdatasync(fd) == 0) && fstat(fd, &status) == 0 &&
              (status.st_nlink > 0 ||
               linkat(AT_FDCWD, link, destination->stage_fd, path, AT_SYMLINK_FOLLOW) == 0);
    int code = ok ? 0 : errno;
    if (close(fd) != 0 && ok)
        code = errno;
    return code == 0 ||
           wf_fail_errno(error, code, "%s%s", destination->target, path + strlen(WF_STAGED));
}

/* For a file system without renameat2's flags, such as NFS. */
static bool rename_in_steps(const struct wf_destination *destination)
{
    int stage = destination->stage_fd;
    const char *target = destination->target;
    if (!destination->replaces && faccessat(AT_FDCWD, target, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = EEXIST;
        return false;
    }
    if (renameat(stage, WF_STAGED, AT_FDCWD, target) == 0)
        return true;
    if (!destination->replaces || renameat(AT_FDCWD, target, stage, "old") != 0)
        return false;
    if (renameat(stage, WF_STAGED, AT_FDCWD, target) == 0)
        return true;
    int code = errno;
    (void)renameat(stage, "old", AT_FDCWD, target);
    errno = code;
    return false;
}

bool wf_destination_commit(struct wf_destination *destination, struct wf_error *error)
{
    return renameat2(destination->stage_fd, WF_STAGED, AT_FDCWD, destination->target,
                     destination->replaces ? RENAME_EXCHANGE : RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && rename_in_steps(destination)) ||
           wf_fail_errno(error, errno, "%s", destination->path);
}

void wf_destination_close(struct wf_destination *destination)
{
    wf_buffer_free(&protected);
    if (destination->stage_fd < 0)
        return;
    empty_stage(destination);
    rmdir(destination->stage);
    close(destination->stage_fd);
}
