/* Who may read some files, and when the last of them changed. */
#ifndef WF_ACCESS_H
#define WF_ACCESS_H

#include "core/base/base.h"

#include <sys/stat.h>

struct wf_access {
    bool known; /* false for no file at all */
    uid_t owner;
    gid_t group;
    mode_t read_bits; /* within 0444 */
    struct timespec modified;
};

/* Narrows `access` to what `other` grants as well. */
void wf_access_add(struct wf_access *access, const struct wf_access *other);

#endif
