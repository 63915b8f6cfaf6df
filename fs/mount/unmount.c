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

/* A line of mountinfo is "ID PARENT MAJOR:MINOR ROOT PATH ...", with octal escapes in the path. */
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
    char *cursor = *line;
    entry->id = strtoul(cursor, &cursor, 10);
    entry->parent = strtoul(cursor, &cursor, 10);
    unsigned major_number = (unsigned)strtoul(cursor, &cursor, 10);
    entry->device = makedev(major_number, (unsigned)strtoul(cursor + 1, &cursor, 10));
    cursor += 1 + strcspn(cursor + 1, " ") + 1;

    size_t bytes = 0;
    for (; *cursor != ' ' && bytes + 1 < sizeof entry->path; cursor += *cursor == '\\' ? 4 : 1)
        entry->path[bytes++] =
            (char)(*cursor == '\\' ? (cursor[1] & 7) << 6 | (cursor[2] & 7) << 3 | (cursor[3] & 7)
                                   : *cursor);
    entry->path[bytes] = '\0';
    return true;
}

/* The first match is ours: bind mounts of it have the same number, but come later in the table. */
static enum wf_mount_state find_in_table(FILE *table, struct wf_mountpoint *mountpoint)
{
    char *line = NULL;
    size_t room = 0;
    struct entry entry;
    enum wf_mount_state state = WF_MOUNT_GONE;
    while (state == WF_MOUNT_GONE && read_entry(table, &line, &room, &entry))
        if (entry.device == mountpoint->device)
            state = WF_MOUNT_ON_TOP;
    if (state == WF_MOUNT_ON_TOP) {
        unsigned long id = entry.id;
        memcpy(mountpoint->path, entry.path, strlen(entry.path) + 1);
        rewind(table);
        while (read_entry(table, &line, &room, &entry))
            if (entry.parent == id)
                state = WF_MOUNT_COVERED;
    }
    free(line);
    return state;
}

enum wf_mount_state wf_unmount_find(struct wf_mountpoint *mountpoint)
{
    FILE *table = fopen("/proc/self/mountinfo", "re");
    enum wf_mount_state state = table ? find_in_table(table, mountpoint) : WF_MOUNT_ON_TOP;
    if (table)
        (void)fclose(table);
    dev_t device;
    bool is_on_top = state == WF_MOUNT_ON_TOP && find_device(mountpoint->path, &device) &&
                     device == mountpoint->device;
    return state == WF_MOUNT_ON_TOP && !is_on_top ? WF_MOUNT_COVERED : state;
}

void wf_unmount(const struct wf_mountpoint *mountpoint)
{
    if (umount2(mountpoint->path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0 || errno != EPERM)
        return;
    /* Closing a file on a stalled FUSE mount blocks, so the exec must not close our descriptors. */
    wf_descriptors_keep_on_exec();
    char *words[] = {"fusermount3", "-uqz", "--", (char *)mountpoint->path, NULL};
    pid_t helper;
    if (posix_spawnp(&helper, words[0], NULL, NULL, words, environ) == 0)
        waitpid(helper, NULL, 0);
}
