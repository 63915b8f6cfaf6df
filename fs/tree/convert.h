/* Any range of bytes of a tensor in another element type than its own. */
#ifndef WF_CONVERT_H
#define WF_CONVERT_H

#include "fs/tree/tree.h"

/* Its f32, rounded to the nearest even bfloat16. A NaN stays one. */
bool wf_read_bf16_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        struct wf_read read, struct wf_error *error);

/* The `raw` of a tensor of plain numbers, little-endian whatever its own byte order. */
bool wf_read_plain_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         struct wf_read read, struct wf_error *error);

#endif
