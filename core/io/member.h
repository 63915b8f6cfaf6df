/* Files within files: a run of a source, and sources whose bytes are unpacked from a file. */
#ifndef WF_MEMBER_H
#define WF_MEMBER_H

#include "core/io/source.h"

struct wf_range {
    struct wf_source *source;
    uint64_t offset;
    uint64_t bytes;
};

/* A range as a source, for a parser that expects a whole file. It needs no closing. */
struct wf_slice {
    struct wf_source source;
    struct wf_range range;
};

struct wf_slice wf_slice_of(struct wf_range range);

/* Sees through a slice, so that the range outlasts it. */
struct wf_range wf_range_in(struct wf_source *source, uint64_t offset, uint64_t bytes);

/* Returns all of the range in memory for free(), or NULL. The caller has bounded its size. */
char *wf_range_read(struct wf_range range, struct wf_error *error);

/* Fills in a new member, and hands it to the file that `outer` is or is unpacked from. */
void wf_member_attach(struct wf_source *member, const struct wf_source_ops *ops,
                      struct wf_source *outer, uint64_t bytes);

/* Makes `range` a member that is held in memory, and returns its bytes to be filled, or NULL. */
void *wf_member_in_memory(struct wf_source *outer, size_t bytes, struct wf_range *range,
                          struct wf_error *error);

#endif
