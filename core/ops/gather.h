/* Arrays whose items lie in a tensor's bytes at regular steps, read as if they were row-major. */
#ifndef WF_GATHER_H
#define WF_GATHER_H

#include "core/ops/read.h"

/* Room for 64 padded runs of 8 KiB, so that a transposition writes 256 bytes of each row. */
#define WF_GATHER_STAGE_BYTES (544 * WF_KIB)

struct wf_axis {
    uint64_t extent;     /* not 0 */
    uint64_t step_bytes; /* in the input; 0 repeats, and steps may overlap */
};

/* A matrix of R x C items is transposed by the axes {C, item_bytes}, {R, C * item_bytes}. */
struct wf_strided {
    const struct wf_tensor *input; /* which begins with the first item */
    uint32_t item_bytes;           /* 1, 2, 4, 8 or 16 */
    uint32_t rank;                 /* up to WF_MAX_RANK */
    const struct wf_axis *axes;    /* the slowest first */
};

/* The `seek_bytes` of the input's source: not 0 if that is deflated. */
static inline uint64_t wf_strided_seek_bytes(const struct wf_strided *array)
{
    return array->input->source ? array->input->source->seek_bytes : 0;
}

/* Items `first` to `first + count`, with one read for each group that lies close together. */
bool wf_gather(const struct wf_decoder *decoder, const struct wf_strided *array, uint64_t first,
               size_t count, void *out, struct wf_error *error);

#endif
