/*
 * The op that dequantizes the weights of every scheme but ggml's. A weight is a plane of codes,
 * tiled by groups, and
 *
 *     value = (level of the code - zero) * scale + bias
 *
 * where zeros, scales and biases are planes with a number for each group. Scales that are
 * quantized themselves are a weight too. Each step rounds to f32, as in the schemes' libraries.
 */
#ifndef WF_AFFINE_H
#define WF_AFFINE_H

#include "core/ops/plane.h"

/* The index of a weight is held in memory whole. */
#define WF_MAX_INDEXED_COLUMNS (UINT64_C(1) << 20)

struct wf_affine {
    struct wf_extents extents;
    uint64_t group_rows, group_columns; /* groups at the edges may be smaller */
    struct wf_plane codes, zeros, scales, biases;
    bool divides;           /* value = (level - zero) / scale, with no bias */
    bool multiplies_in_f64; /* as torch does: the scales are F64, and only the product is rounded */

    /* I32, the group of each column. The groups are as many as without it, and have no biases. */
    const struct wf_tensor *group_index;
};

extern const struct wf_op wf_op_affine;

/* How many groups it has along each axis. Its extents and those of a group are not 0. */
struct wf_extents wf_affine_groups(const struct wf_affine *weight);

/*
 * An unlisted tensor of that shape that decodes as `weight`, with the name and `raw` of `stored`.
 * Says why not if a plane does not fit.
 */
struct wf_tensor *wf_affine_new(struct wf_model *model, struct wf_affine weight,
                                const struct wf_tensor *stored, const uint64_t *shape,
                                uint32_t rank, struct wf_error *error);

#endif
