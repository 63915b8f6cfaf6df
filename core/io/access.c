#include "core/io/access.h"

#include <unistd.h>

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

void wf_access_add(struct wf_access *access, const struct wf_access *other)
{
    const mode_t everyone = S_IRUSR | S_IRGRP | S_IROTH;
    mode_t bits = other->read_bits;
    if (!other->known)
        return;

    /* A file that everyone may read does not affect the owner and group. */
    if (!access->known || (access->read_bits == everyone && bits != everyone)) {
        access->owner = other->owner;
        access->group = other->group;
        access->read_bits = bits;
    } else if (bits != everyone) {
        access->read_bits &= bits;
        if (access->group != other->group)
            access->read_bits &= S_IRUSR;
        if (access->owner != other->owner) {
            /* Neither owner may be able to read both files. This process has opened both. */
            access->owner = geteuid();
            access->read_bits = S_IRUSR | (access->read_bits & S_IRUSR ? access->read_bits : 0);
        }
    }
    if (!access->known || is_later(other->modified, access->modified))
        access->modified = other->modified;
    access->known = true;
}
