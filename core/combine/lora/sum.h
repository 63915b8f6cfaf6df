/* The tensors that a merge computes. Each function returns an unlisted one, named like `base`. */
#ifndef WF_LORA_SUM_H
#define WF_LORA_SUM_H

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
};

/* base + product. The elements of `base` are a stack of matrices of the product's size. */
struct wf_tensor *wf_sum_product(struct wf_model *model, const struct wf_tensor *base,
                                 const struct wf_low_rank *product, struct wf_error *error);

/* base + scale * addend */
struct wf_tensor *wf_sum_tensor(struct wf_model *model, const struct wf_tensor *base,
                                const struct wf_tensor *addend, float scale,
                                struct wf_error *error);

/* The base of a product that is wanted alone. `stand_in` is its one input, and is never read. */
struct wf_tensor *wf_sum_zeros(struct wf_model *model, struct wf_str name, const uint64_t *shape,
                               uint32_t rank, const struct wf_tensor *stand_in,
                               struct wf_error *error);

#endif
