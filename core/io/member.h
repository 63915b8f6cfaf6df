/* Files within files. A *member* is a source that is unpacked from a file, and closed with it. */
#ifndef WF_MEMBER_H
#define WF_MEMBER_H

#include "core/io/source.h"

struct wf_range {
    struct wf_source *source;
    uint64_t offset;
    uint64_t bytes;
};

/* A slice presents a range as a whole source, for a parser. It needs no closing. */
struct wf_slice {
    struct wf_source source;
    struct wf_range range;
    const struct wf_cancel *cancel; /* for a parser that passes none; NULL at first */
};

struct wf_slice wf_slice_of(struct wf_range range);

/* Returns a range of `source`. For a slice it refers to the file, so it may outlive the slice. */
struct wf_range wf_range_in(struct wf_source *source, uint64_t offset, uint64_t bytes);

/* Returns all of the range in memory for free(), or NULL. The caller has bounded its size. */
char *wf_range_read(struct wf_range range, struct wf_error *error);

/* Initializes a member, and attaches it to the file that `outer` is or is unpacked from. */
void wf_member_attach(struct wf_source *member, const struct wf_source_ops *ops,
                      struct wf_source *outer, uint64_t bytes);

/* Sets `range` to a new member in memory. Returns its bytes for the caller to fill, or NULL. */
void *wf_member_in_memory(struct wf_source *outer, size_t bytes, struct wf_range *range,
                          struct wf_error *error);

#endif
