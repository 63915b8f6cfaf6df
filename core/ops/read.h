/*
 * The two ways to read a tensor: a range of its stored bytes, or a range of its elements as f32.
 *
 * A new op is a struct wf_op and one constructor in this folder. It reads its inputs with
 * wf_input_read_f32 or wf_input_read_raw, and must give the same bits for any range.
 */
#ifndef WF_READ_H
#define WF_READ_H

#include "core/base/cache.h"
#include "core/dtypes/dtype.h"
#include "core/model/tensor.h"

/* What a read needs besides its tensor. A thread copies it to set its own `cancel` and `scan`. */
struct wf_decoder {
    enum wf_simd simd;
    struct wf_cache *cache; /* never NULL; its budget may be 0 */
    unsigned threads;       /* for passes over whole tensors; at least 1 */
    const struct wf_cancel *cancel;
    struct wf_scan *scan; /* NULL, or a hint of what this thread will read: see strided.h */
    bool is_ahead; /* No one has asked for this yet, so an op may fail instead of working long. */
};

/*
 * An operation: how a tensor is made from its inputs. Each kind has one constructor. Ranges are
 * within the tensor and not empty, and any number of threads may call at once. What is costly to
 * gather belongs in the decoder's cache.
 */
struct wf_op {
    /* NULL if `raw` is that of the first input. */
    bool (*read_raw)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error);
    /* NULL if the tensor's dtype decodes `raw`. */
    bool (*read_f32)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error);
    /* Fails if a small stored table that `read_f32` needs is damaged. May be NULL. */
    bool (*check_f32)(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                      struct wf_error *error);
};

/* The cache index of an op's own chunk. The lower indexes are for the tensor's decoded values. */
static inline uint64_t wf_op_chunk(uint64_t index)
{
    return UINT64_C(1) << 63 | index;
}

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

/* The same two, for an op to read its inputs. The outermost read calls wf_tensor_check for all. */
bool wf_input_read_raw(const struct wf_decoder *decoder, const struct wf_tensor *input,
                       uint64_t offset, size_t bytes, void *out, struct wf_error *error);
bool wf_input_read_f32(const struct wf_decoder *decoder, const struct wf_tensor *input,
                       uint64_t first, size_t count, float *out, struct wf_error *error);

/* Tell a remote file what is about to be read: all of a tensor, or a range of an input's bytes. */
void wf_tensor_expect(const struct wf_tensor *tensor, bool raw);
void wf_input_expect(const struct wf_tensor *input, uint64_t offset, uint64_t bytes);

/* Whether its file is truncated, or gives it fewer bytes than its type and shape need. */
static inline bool wf_tensor_lacks_data(const struct wf_tensor *tensor)
{
    uint64_t needed;
    return tensor->unreadable ||
           (tensor->dtype && wf_dtype_bytes(tensor->dtype, tensor->elements, &needed) &&
            tensor->raw_bytes < needed);
}

/* For a tensor with `has_f32`: its type if `raw` is one unscaled number an element, else NULL. */
static inline const struct wf_dtype *wf_tensor_plain_dtype(const struct wf_tensor *tensor)
{
    return tensor->dtype && tensor->dtype->block_elements == 1 ? tensor->dtype : NULL;
}

#endif
