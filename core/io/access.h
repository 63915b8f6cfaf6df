/* The combined permissions of some files, and when the last of them was modified. */
#ifndef WF_ACCESS_H
#define WF_ACCESS_H

#include "core/base/base.h"

#include <sys/stat.h>

struct wf_access {
    bool known; /* false until a file has been added */
    uid_t owner;
    gid_t group;
    mode_t read_bits; /* within 0444 */
    struct timespec modified;
};

/* Adds a file, so that `access` grants only what both grant. */
void wf_access_add(struct wf_access *access, const struct wf_access *other);

#endif
