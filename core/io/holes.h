/* Finds the ranges of a local file that were never written, as in a preallocated download. */
#ifndef WF_HOLES_H
#define WF_HOLES_H

#include "core/base/buffer.h"
#include "core/base/error.h"

/* A zeroed one is ready. Its owner frees the list. */
struct wf_holes {
    bool is_known;
    struct wf_buffer list;
};

/* Fills the list. On a file system that cannot report holes, it stays empty. */
bool wf_holes_find(struct wf_holes *holes, int fd, uint64_t file_bytes, struct wf_error *error);

/* Returns how many bytes of the range lie in holes. */
uint64_t wf_holes_within(const struct wf_holes *holes, uint64_t offset, uint64_t bytes);

#endif
