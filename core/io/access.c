#include "core/io/access.h"

#include <sys/xattr.h>
#include <unistd.h>

/* With an ACL the mode's group bits are only a mask, and named users may be shut out. */
static bool has_acl(const struct wf_source *file)
{
    return fgetxattr(file->fd, "system.posix_acl_access", NULL, 0) > 0;
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

void wf_access_add(struct wf_access *access, const struct wf_source *file)
{
    const mode_t everyone = S_IRUSR | S_IRGRP | S_IROTH;
    const struct stat *status = &file->status;
    mode_t bits = status->st_mode & (has_acl(file) ? S_IRUSR : everyone);

    /* A file that everyone may read has no say in the owner and group. */
    if (!access->known || (access->read_bits == everyone && bits != everyone)) {
        access->owner = status->st_uid;
        access->group = status->st_gid;
        access->read_bits = bits;
    } else if (bits != everyone) {
        access->read_bits &= bits;
        if (access->group != status->st_gid)
            access->read_bits &= S_IRUSR;
        if (access->owner != status->st_uid) {
            /* Of neither owner is it known that they may read both files; we could. */
            access->owner = geteuid();
            access->read_bits = S_IRUSR | (access->read_bits & S_IRUSR ? access->read_bits : 0);
        }
    }
    if (!access->known || is_later(status->st_mtim, access->modified))
        access->modified = status->st_mtim;
    access->known = true;
}
