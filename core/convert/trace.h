/* The way back from a renamed tensor, through the operations of operation.c. */
#ifndef WF_NAMES_TRACE_H
#define WF_NAMES_TRACE_H

#include "core/model/tensor.h"

/*
 * For a tensor that renaming made of a GGUF's: returns the tensor of the base that `*element` comes
 * from, and leaves its index there. Rows stay rows, or all become columns.
 */
const struct wf_tensor *wf_names_trace(const struct wf_tensor *tensor, uint64_t *element);

#endif
