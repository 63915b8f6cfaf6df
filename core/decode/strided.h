/* Arrays whose items lie in a file at regular steps, read as if they were row-major. */
#ifndef WF_STRIDED_H
#define WF_STRIDED_H

#include "core/decode/read.h"

struct wf_axis {
    uint64_t extent;     /* not 0 */
    uint64_t step_bytes; /* in the file; 0 repeats, and steps may overlap */
};

/*
 * Columns c to c+n of a row-major matrix have the offset of column c and the axes
 * {rows, row_bytes}, {n, item_bytes}. With the two axes exchanged, they come out transposed.
 */
struct wf_strided {
    const struct wf_source *source;
    uint64_t offset;            /* of the first item */
    uint32_t item_bytes;        /* 1, 2, 4, 8 or 16 */
    uint32_t rank;              /* up to WF_MAX_RANK */
    const struct wf_axis *axes; /* the slowest first */
};

/* Drops axes of extent 1 and joins those that continue each other. Returns the new rank. */
uint32_t wf_axes_simplify(struct wf_axis *axes, uint32_t rank);

/*
 * Items `first` to `first + count` in row-major order, straight from the file, with one pread for
 * each group of items that lie close together. An error does not name the file.
 */
bool wf_strided_gather(const struct wf_strided *array, uint64_t first, size_t count, void *out,
                       struct wf_error *error);

/* For a tensor whose `layout_data` is a struct wf_strided. It keeps bands in the cache. */
extern const struct wf_layout wf_layout_strided;

#endif
