/* Any range of bytes of a tensor's values, though it begins or ends within an element. */
#ifndef WF_BYTES_H
#define WF_BYTES_H

#include "core/ops/read.h"

/* Large ranges are decoded in place, and small ones through chunks in the cache. */
bool wf_read_f32_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                       uint64_t offset, size_t bytes, char *out, struct wf_error *error);

/* Its f32, rounded by wf_round_to_bf16. */
bool wf_read_bf16_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t offset, size_t bytes, char *out, struct wf_error *error);

/* The same by wf_round_to_f16. It fails for a finite value that is too large. */
bool wf_read_f16_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                       uint64_t offset, size_t bytes, char *out, struct wf_error *error);

/* The `raw` of a tensor of plain numbers, little-endian whatever its own byte order. */
bool wf_read_plain_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t offset, size_t bytes, char *out, struct wf_error *error);

#endif
