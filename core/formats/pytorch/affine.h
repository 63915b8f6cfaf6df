/*
 * A quantized tensor of torch or torchao: value = (code - zero) * scale, with a zero and a scale
 * for each block, and blocks of any extent along each axis. The product is taken in double and
 * rounded once, as torch does with the F64 scales of its channels.
 */
#ifndef WF_PYTORCH_AFFINE_H
#define WF_PYTORCH_AFFINE_H

#include "core/base/limits.h"
#include "core/model/model.h"

/* A number for each block, in row-major order, or without a tensor one for all. */
struct wf_affine_table {
    const struct wf_tensor *tensor;
    double constant;
};

struct wf_affine {
    const struct wf_tensor *codes;
    uint32_t code_bits; /* 4 or 2 if they run through bytes from the low bits up, and else 0 */
    struct wf_affine_table scales, zeros;
    uint32_t rank;
    uint64_t shape[WF_MAX_RANK];
    uint64_t blocks[WF_MAX_RANK]; /* their extents, which divide those of the shape */
};

/* An unlisted tensor with the name and `raw` of the codes. All the inputs have f32. */
struct wf_tensor *wf_affine_new(struct wf_model *model, const struct wf_affine *affine,
                                struct wf_error *error);

/* For `-o stored`: puts the codes in the place of each such tensor of an unfinished model. */
void wf_affine_undo(struct wf_model *model);

#endif
