/* An array of fixed-size items as numpy and torch describe one: extents and strides into a run. */
#ifndef WF_DENSE_H
#define WF_DENSE_H

#include "core/base/limits.h"
#include "core/io/member.h"
#include "core/model/model.h"

struct wf_dense {
    const char *dtype_name; /* as safetensors spells it, or would */
    uint32_t item_bytes;    /* not 0; at most 16 unless the array is in row-major order */
    bool big_endian;
    bool holds_pairs; /* an item is two elements, which doubles the last extent */
    uint32_t rank; /* may be over the limit, for the model to refuse; what follows is then unset */
    uint64_t shape[WF_MAX_RANK];
    uint64_t strides[WF_MAX_RANK]; /* in items */
    struct wf_range span;          /* from its first item to the end of its last */
};

/* Sets the strides of an array without gaps. */
void wf_dense_pack(struct wf_dense *array, bool column_major);

/* Sets the span of an array that starts at item `first`. False if it reaches past `storage`. */
bool wf_dense_place(struct wf_dense *array, struct wf_range storage, uint64_t first);

/* An unlisted tensor of the items in row-major order. Borrows the name. */
struct wf_tensor *wf_dense_new(struct wf_model *model, struct wf_str name,
                               const struct wf_dense *array, struct wf_error *error);

#endif
