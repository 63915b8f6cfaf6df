/* An array of fixed-size items as numpy and torch describe one: a shape and strides. */
#ifndef WF_DENSE_H
#define WF_DENSE_H

#include "core/base/limits.h"
#include "core/io/member.h"
#include "core/model/model.h"

struct wf_dense {
    const char *dtype_name; /* safetensors' name for it, or one in that style */
    uint32_t item_bytes;    /* not 0; at most 16 unless the array is in row-major order */
    bool big_endian;
    bool holds_pairs; /* An item is two elements, which doubles the last extent. */
    uint32_t rank; /* If it is over the limit, the fields below are unset and wf_dense_new fails. */
    uint64_t shape[WF_MAX_RANK];
    uint64_t strides[WF_MAX_RANK]; /* in items */
    struct wf_range span;          /* from its first item to the end of its last */
};

/* Sets the strides to those of a contiguous array. */
void wf_dense_pack(struct wf_dense *array, bool column_major);

/* Sets the span of an array that starts at item `first`. Fails if it reaches past `storage`. */
bool wf_dense_place(struct wf_dense *array, struct wf_range storage, uint64_t first);

/* Makes an unlisted tensor that reads the items in row-major order. It borrows the name. */
struct wf_tensor *wf_dense_new(struct wf_model *model, struct wf_str name,
                               const struct wf_dense *array, struct wf_error *error);

#endif
