/* A quantized tensor of torch or torchao, which has a scale for each block of any number of axes.
 */
#ifndef WF_PYTORCH_BLOCKED_H
#define WF_PYTORCH_BLOCKED_H

#include "core/base/limits.h"
#include "core/ops/affine.h"

struct wf_blocked {
    const struct wf_tensor *codes;
    uint32_t code_bits; /* 4 or 2 if they run through bytes from the low bits up, and else 0 */
    struct wf_plane scales, zeros; /* constant, or plain with a number for each block */
    uint32_t rank;
    uint64_t shape[WF_MAX_RANK];
    uint64_t blocks[WF_MAX_RANK]; /* their extents, which divide those of the shape */
};

/* An unlisted tensor with the name and `raw` of the codes. All the inputs have f32. */
struct wf_tensor *wf_blocked_new(struct wf_model *model, const struct wf_blocked *blocked,
                                 struct wf_error *error);

/* For `-o stored`: puts the codes in the place of each such tensor of a model that was just read.
 */
void wf_blocked_undo(struct wf_model *model);

#endif
