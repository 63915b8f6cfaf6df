/* The two questions that every view asks of a tensor: these stored bytes, these elements as f32. */
#ifndef WF_READ_H
#define WF_READ_H

#include "core/base/cache.h"
#include "core/decode/dtype.h"
#include "core/model/tensor.h"

/* What reads work with. Threads may share one, and one may serve several models. */
struct wf_decoder {
    enum wf_simd simd;
    struct wf_cache *cache; /* never NULL; its budget may be 0 */
    unsigned threads;       /* for passes over whole tensors; at least 1 */
};

/*
 * A tensor that is more than a run of blocks. Ranges are within the tensor and not empty, and any
 * number of threads may call at once. What is costly to gather belongs in the decoder's cache.
 */
struct wf_layout {
    /* NULL if `raw` is one run of the file. */
    bool (*read_raw)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error);
    /* NULL if the tensor's dtype decodes `raw`. */
    bool (*read_f32)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error);
    /* Fails if small stored tables, which the header does not show, rule out f32. May be NULL. */
    bool (*check_f32)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                      struct wf_error *error);
};

/* Fails with the reason if the tensor is known to be unreadable, or its file has changed. */
bool wf_tensor_check(const struct wf_tensor *tensor, struct wf_error *error);

/* The same for its f32 form, which may also depend on a table that is damaged. */
bool wf_tensor_check_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         struct wf_error *error);

/* Any range within the tensor, from any thread. They give the model's original data or fail. */
bool wf_tensor_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t offset, size_t bytes, void *out, struct wf_error *error);

/* Needs `has_f32`. Decodes straight into `out`, and keeps no decoded values. */
bool wf_tensor_read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t first, size_t count, float *out, struct wf_error *error);

#endif
