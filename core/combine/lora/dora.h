/* DoRA's last step: each row or column of a matrix is given the length that was trained for it. */
#ifndef WF_DORA_H
#define WF_DORA_H

#include "core/ops/computed.h"

/* An unlisted tensor like `base`, whose rows or else columns number `magnitude->elements`. */
struct wf_tensor *wf_dora_new(struct wf_model *model, const struct wf_tensor *base,
                              const struct wf_tensor *magnitude, bool by_column,
                              struct wf_error *error);

#endif
