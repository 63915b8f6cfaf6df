/* Makes a deflated member of an archive into a source that can be read at any offset. */
#ifndef WF_INFLATE_H
#define WF_INFLATE_H

#include "core/io/member.h"

/* The members of one archive share this, so that their memory does not grow with their number. */
struct wf_inflater;

struct wf_deflated {
    struct wf_range packed;
    uint64_t bytes; /* once inflated */
    uint32_t crc;
};

/*
 * Reads nothing yet. The member is closed with its file, and the inflater with its last member.
 * `*inflater` is NULL for an archive's first member.
 */
struct wf_source *wf_inflate_open(struct wf_inflater **inflater, struct wf_deflated deflated,
                                  struct wf_error *error);

#endif
