/* The slices in which a tensor was saved, and the proof that they cover it exactly once. */
#ifndef WF_TILING_H
#define WF_TILING_H

#include "core/model/tensor.h"

struct wf_tile {
    const struct wf_tensor *values; /* which may be empty */
    const uint64_t *offsets;        /* of its first element, along each of its axes */
};

struct wf_tiling {
    const uint64_t *shape;
    uint32_t rank; /* up to WF_MAX_RANK */
    const struct wf_tile *tiles;
    size_t count; /* at least 1 */
};

/*
 * Fails, naming the tensor and the files at fault, if tiles differ in dtype or rank, reach outside
 * the shape, overlap or leave a gap. It takes linear time.
 */
bool wf_tiling_check(const struct wf_tiling *tiling, struct wf_error *error);

#endif
