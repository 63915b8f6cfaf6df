/*
 * How two tensors lie to each other, for an op that must know before it can give any value. Each
 * call reads their first `count` elements on the decoder's threads, in memory of a fixed size. The
 * results depend on neither the threads nor the SIMD level.
 */
#ifndef WF_DISTANCE_H
#define WF_DISTANCE_H

#include "core/dtypes/sums.h"
#include "core/ops/read.h"

struct wf_tensor_pair {
    const struct wf_tensor *a;
    const struct wf_tensor *b;
    uint64_t count; /* at least 1 */
};

/* Sets the sums of squares and of products, in one pass. */
bool wf_pair_products(const struct wf_decoder *decoder, struct wf_tensor_pair pair,
                      struct wf_pair_sums *sums, struct wf_error *error);

/*
 * Finds the `rank`th largest |b - a|, counting from 1, with NaN as infinity. A large pair takes two
 * passes, and a small one four.
 */
bool wf_pair_select(const struct wf_decoder *decoder, struct wf_tensor_pair pair, uint64_t rank,
                    float *magnitude, struct wf_error *error);

#endif
