/* The op of a tensor whose items lie at regular steps: a transposed, sliced or broadcast one. */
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

/* An unlisted tensor with the last two axes exchanged. It is F32 if the input is quantized. */
struct wf_tensor *wf_transpose(struct wf_model *model, const struct wf_tensor *input,
                               struct wf_error *error);
extern const struct wf_op wf_op_transpose;

/* How a pass should cut its tensors into scans, so that no item is gathered twice. */
struct wf_scan_plan {
    double share; /* the fraction of each tensor in one scan; 0 if none of them is strided */
    size_t bytes; /* of the cache, for as long as a scan lasts */
};

/* `tensor` may be NULL. With `raw`, only the stored bytes are to be read. */
struct wf_scan_plan wf_scan_plan(const struct wf_cache *cache, const struct wf_tensor *tensor,
                                 const struct wf_tensor *const *others, size_t count, bool raw);

#define WF_MAX_SCAN_BANDS 16

/*
 * A prefetch hint: this thread will read the fraction [from, to) of each of its tensors.
 * Each strided input of them then gathers that much of itself at once, for this thread alone.
 */
struct wf_scan {
    double from;
    double to;
    size_t band_count; /* 0 at first */
    struct {
        const struct wf_tensor *tensor;
        const char *data;
    } bands[WF_MAX_SCAN_BANDS];
};

void wf_scan_end(struct wf_scan *scan, struct wf_cache *cache);

#endif
