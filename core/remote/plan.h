/* A plan tells the prefetcher where a model's tensors lie in the files of one remote store. */
#ifndef WF_PLAN_H
#define WF_PLAN_H

#include "core/remote/file.h"

/* The orders in which programs read the tensors of a model. */
enum wf_order {
    WF_ORDER_TREE,
    WF_ORDER_FILE,
    WF_ORDER_COUNT,
};

/* The stored bytes of a tensor, or of one of its inputs. */
struct wf_extent {
    struct wf_remote_file *file;
    uint64_t start;
    uint64_t end;
    uint32_t tensor;

    uint32_t position;                            /* in the tree's order */
    const struct wf_extent *next[WF_ORDER_COUNT]; /* NULL after the last */
};

/*
 * Copies extents that are in the tree's order and have their first four fields set. The result is
 * one allocation for free(), or NULL when memory runs out.
 */
struct wf_plan *wf_plan_new(const struct wf_extent *extents, size_t count);

/* Looks in the plan of the file's client. Returns NULL outside tensors, or if there is no plan. */
const struct wf_extent *wf_plan_find(const struct wf_remote_file *file, uint64_t offset);

#endif
