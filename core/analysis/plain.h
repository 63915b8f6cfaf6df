/* Tensors whose stored bytes are their values, and may hold more than f32 does. */
#ifndef WF_PLAIN_H
#define WF_PLAIN_H

#include "core/decode/read.h"

/* For a tensor with `has_f32`: its type if `raw` is one unscaled number an element, else NULL. */
static inline const struct wf_dtype *wf_tensor_plain_dtype(const struct wf_tensor *tensor)
{
    const struct wf_dtype *dtype = tensor->dtype;
    bool is_assembled = tensor->layout && tensor->layout->read_f32;
    return dtype && dtype->block_elements == 1 && !is_assembled ? dtype : NULL;
}

#endif
