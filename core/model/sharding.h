/* Where one rank's slice belongs in its tensor, as a DTensor describes it. */
#ifndef WF_SHARDING_H
#define WF_SHARDING_H

#include "core/base/base.h"

#define WF_MAX_MESH_AXES 8

/*
 * What one axis of the mesh of ranks does to the tensor. It cuts `axis` into `split_factor` parts,
 * cuts each part among its ranks, and gives every rank its share of each.
 */
struct wf_placement {
    uint32_t axis;
    uint64_t split_factor; /* 1 for a plain Shard; 0 for Replicate, which cuts nothing */
    uint64_t coordinate;   /* this rank's, on that axis of the mesh */
};

struct wf_sharding {
    const char *why_not; /* If it is set, the slice cannot be joined and nothing else is valid. */
    bool is_in_mesh;     /* If it is not, the slice is empty and has no coordinates. */
    int64_t saved_by;    /* the rank; -1 where torch did not record it */
    uint32_t rank;
    const uint64_t *shape; /* of the whole tensor */
    uint32_t mesh_axes;
    struct wf_placement placements[]; /* in the order in which they apply */
};

#endif
