/* Who may read all the files of a model, and when the last of them changed. */
#ifndef WF_ACCESS_H
#define WF_ACCESS_H

#include "core/io/source.h"

struct wf_access {
    bool known; /* false until the first file is added */
    uid_t owner;
    gid_t group;
    mode_t read_bits; /* within 0444 */
    struct timespec modified;
};

/* Narrows `access` to what an open file grants as well. Call it for configs and indexes too. */
void wf_access_add(struct wf_access *access, const struct wf_source *file);

#endif
