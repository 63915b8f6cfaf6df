#include "fs/mount/unmount.h"

#include "fs/mount/descriptors.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

static bool find_device(const char *path, dev_t *device)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, 0,
              &status) != 0)
        return false;
    *device = makedev(status.stx_dev_major, status.stx_dev_minor);
    return true;
}

bool wf_unmount_prepare(struct wf_mountpoint *mountpoint, struct wf_error *error)
{
    return find_device(mountpoint->path, &mountpoint->device) ||
           wf_fail_errno(error, errno, "%s: cannot be examined", mountpoint->path);
}

/* A line of mountinfo: "ID PARENT MAJOR:MINOR ROOT PATH ...", with \ooo for a space and the like.
 */
struct entry {
    unsigned long id;
    unsigned long parent;
    dev_t device;
    char path[PATH_MAX];
};

static bool read_entry(FILE *table, char **line, size_t *room, struct entry *entry)
{
    if (getline(line, room, table) < 0)
        return false;
    char *rest = *line;
    entry->id = strtoul(rest, &rest, 10);
    entry->parent = strtoul(rest, &rest, 10);
    unsigned major_number = (unsigned)strtoul(rest, &rest, 10);
    entry->device = makedev(major_number, (unsigned)strtoul(rest + 1, &rest, 10));
    rest += 1 + strcspn(rest + 1, " ") + 1;

    size_t bytes = 0;
    for (; *rest != ' ' && bytes + 1 < sizeof entry->path; rest += *rest == '\\' ? 4 : 1)
        entry->path[bytes++] =
            (char)(*rest == '\\' ? (rest[1] & 7) << 6 | (rest[2] & 7) << 3 | (rest[3] & 7) : *rest);
    entry->path[bytes] = '\0';
    return true;
}

/* Bind mounts of ours have the same number, and come later in the table. */
static enum wf_standing find_in_table(FILE *table, struct wf_mountpoint *mountpoint)
{
    char *line = NULL;
    size_t room = 0;
    struct entry entry;
    enum wf_standing standing = WF_MOUNT_GONE;
    while (standing == WF_MOUNT_GONE && read_entry(table, &line, &room, &entry))
        if (entry.device == mountpoint->device)
            standing = WF_MOUNT_FREE;
    if (standing == WF_MOUNT_FREE) {
        unsigned long id = entry.id;
        memcpy(mountpoint->path, entry.path, strlen(entry.path) + 1);
        rewind(table);
        while (read_entry(table, &line, &room, &entry))
            if (entry.parent == id)
                standing = WF_MOUNT_COVERED;
    }
    free(line);
    return standing;
}

enum wf_standing wf_unmount_find(struct wf_mountpoint *mountpoint)
{
    FILE *table = fopen("/proc/self/mountinfo", "re");
    enum wf_standing standing = table ? find_in_table(table, mountpoint) : WF_MOUNT_FREE;
    if (table)
        (void)fclose(table);
    dev_t device;
    bool is_on_top = standing == WF_MOUNT_FREE && find_device(mountpoint->path, &device) &&
                     device == mountpoint->device;
    return standing == WF_MOUNT_FREE && !is_on_top ? WF_MOUNT_COVERED : standing;
}

void wf_unmount(const struct wf_mountpoint *mountpoint)
{
    if (umount2(mountpoint->path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0 || errno != EPERM)
        return;
    /* Closing a file on a stalled FUSE mount waits for it, so the helper must not do that first. */
    wf_descriptors_keep_on_exec();
    char *words[] = {"fusermount3", "-uqz", "--", (char *)mountpoint->path, NULL};
    pid_t helper;
    if (posix_spawnp(&helper, words[0], NULL, NULL, words, environ) == 0)
        waitpid(helper, NULL, 0);
}
