/* The layout of a transposed, sliced or broadcast tensor. */
#ifndef WF_STRIDED_H
#define WF_STRIDED_H

#include "core/model/model.h"
#include "core/ops/gather.h"

/* Drops axes of extent 1 and joins those that continue each other. Returns the new rank. */
uint32_t wf_axes_simplify(struct wf_axis *axes, uint32_t rank);

/* For simplified axes: whether the items simply follow each other. */
static inline bool wf_strided_is_run(const struct wf_strided *array)
{
    return array->rank == 0 || (array->rank == 1 && array->axes[0].step_bytes == array->item_bytes);
}

/* An unlisted tensor of that shape, whose bytes are the array's. The axes are copied. */
struct wf_tensor *wf_strided_new(struct wf_model *model, struct wf_strided array,
                                 const uint64_t *shape, uint32_t rank, struct wf_error *error);

/* What it takes to go through some tensors side by side, from start to end, without waste. */
struct wf_stretch_plan {
    double share; /* of each tensor, in one stretch; 0 if they need no stretches */
    size_t bytes; /* of the cache, for as long as a stretch lasts */
};

/* NULL may stand for a tensor. With `raw`, only their stored bytes are to be read. */
struct wf_stretch_plan wf_stretch_plan(const struct wf_cache *cache,
                                       const struct wf_tensor *const tensors[2], bool raw);

#define WF_MAX_STRETCH_BANDS 16

/*
 * A thread's word that it will read its tensors from the share `from` of their length up to `to`.
 * Each strided tensor behind them then gathers that much of itself at once, for this thread alone.
 */
struct wf_stretch {
    double from;
    double to;
    size_t band_count; /* 0 at first */
    struct {
        const struct wf_tensor *tensor;
        const char *data;
    } bands[WF_MAX_STRETCH_BANDS];
};

void wf_stretch_end(struct wf_stretch *stretch, struct wf_cache *cache);

#endif
