/* The inverse of weight norm: the lengths `g` for which g * v / |v| is v itself. */
#ifndef WF_LENGTHS_H
#define WF_LENGTHS_H

#include "core/model/model.h"

/*
 * An unlisted F32 tensor like `like`, which has one element, or else the extent of one axis of
 * `values` and 1 for the others. It holds the norms over those others. A norm of 0 fails the read,
 * since the module would divide by it.
 */
struct wf_tensor *wf_lengths_of(struct wf_model *model, const struct wf_tensor *values,
                                const struct wf_tensor *like, struct wf_error *error);

#endif
