/* The two questions that every view asks of a tensor: these stored bytes, these elements as f32. */
#ifndef WF_READ_H
#define WF_READ_H

#include "core/base/cache.h"
#include "core/dtypes/dtype.h"
#include "core/model/tensor.h"

/* What reads work with. It may serve several models. A thread copies it to set the last two. */
struct wf_decoder {
    enum wf_simd simd;
    struct wf_cache *cache; /* never NULL; its budget may be 0 */
    unsigned threads;       /* for passes over whole tensors; at least 1 */
    const struct wf_cancel *cancel;
    struct wf_stretch *stretch; /* NULL, or what this thread is about to read: see strided.h */
};

/*
 * How a tensor is made from its inputs. Ranges are within the tensor and not empty, and any number
 * of threads may call at once. What is costly to gather belongs in the decoder's cache.
 */
struct wf_layout {
    /* NULL if `raw` is that of the first input. */
    bool (*read_raw)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error);
    /* NULL if the tensor's dtype decodes `raw`. */
    bool (*read_f32)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error);
    /* Fails if small stored tables, which the header does not show, rule out f32. May be NULL. */
    bool (*check_f32)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                      struct wf_error *error);
};

/* Fails with the reason if the tensor is known to be unreadable, or a file of it has changed. */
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

/* The same two for a layout's inputs. They leave wf_tensor_check to the read that began it all. */
bool wf_input_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *input,
                       uint64_t offset, size_t bytes, void *out, struct wf_error *error);
bool wf_input_read_f32(const struct wf_decoder *decoder, const struct wf_tensor *input,
                       uint64_t first, size_t count, float *out, struct wf_error *error);

/* Tell a remote file what is about to be read: all of a tensor, or a range of an input's bytes. */
void wf_tensor_expect(const struct wf_tensor *tensor, bool raw);
void wf_input_expect(const struct wf_tensor *input, uint64_t offset, uint64_t bytes);

/* For a tensor with `has_f32`: its type if `raw` is one unscaled number an element, else NULL. */
static inline const struct wf_dtype *wf_tensor_plain_dtype(const struct wf_tensor *tensor)
{
    return tensor->dtype && tensor->dtype->block_elements == 1 ? tensor->dtype : NULL;
}

#endif
