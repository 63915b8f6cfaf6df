/* Where a model's tensors lie in remote files, and in which order they are likely to be read. */
#ifndef WF_PLAN_H
#define WF_PLAN_H

#include "core/remote/file.h"

/* The stored bytes of a tensor, or of one piece of it. */
struct wf_extent {
    struct wf_remote_file *file;
    uint64_t start;
    uint64_t end;
    uint32_t tensor;
    uint32_t rank; /* its place in the tree's order */
    const struct wf_extent *next_in_tree;
};

/* Takes extents in the tree's order, with the first four fields set, and gives each file its own.
 */
bool wf_plan_link(struct wf_extent *extents, size_t count);

/* NULL for a byte outside all tensors, and while the model is being opened. */
const struct wf_extent *wf_plan_find(const struct wf_remote_file *file, uint64_t offset);

enum wf_order {
    WF_ORDER_TREE,
    WF_ORDER_FILE,
};

/* NULL after the last. */
const struct wf_extent *wf_plan_next(const struct wf_extent *extent, enum wf_order order);

#endif
