/* The op that adds the product of two thin matrices to a weight. */
#ifndef WF_LOW_RANK_H
#define WF_LOW_RANK_H

#include "core/ops/computed.h"

#define WF_MAX_LORA_RANK 16384U

/* One matrix of a product: [extent, rank], or else [rank, extent]. A stack has several in a row. */
struct wf_factor {
    const struct wf_tensor *tensor;
    uint64_t extent;
    bool is_rank_first;
};

/* Element (i, j) is scale * the sum over k of rows(i, k) * columns(j, k). */
struct wf_low_rank {
    struct wf_factor rows;
    struct wf_factor columns;
    size_t rank;
    float scale;
    uint64_t first; /* the element of the stack at which the tensor begins */
};

/*
 * An unlisted tensor with the name and shape of `like`: base + product, or the product alone if
 * `base` is NULL. Its elements are a range of a stack of matrices of the product's size.
 */
struct wf_tensor *wf_low_rank_new(struct wf_model *model, const struct wf_tensor *like,
                                  const struct wf_tensor *base, const struct wf_low_rank *product,
                                  struct wf_error *error);

#endif
