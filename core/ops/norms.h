/* Gives each row or column of a matrix a trained length, as DoRA and weight norm do. */
#ifndef WF_NORMS_H
#define WF_NORMS_H

#include "core/ops/computed.h"

/* An unlisted tensor like `base`, whose rows or else columns number `magnitude->elements`. */
struct wf_tensor *wf_set_norms(struct wf_model *model, const struct wf_tensor *base,
                               const struct wf_tensor *magnitude, bool by_column,
                               struct wf_error *error);

/* The same for rows of `columns`, where each magnitude is for a run of them, such as a kernel. */
struct wf_tensor *wf_set_column_norms(struct wf_model *model, const struct wf_tensor *base,
                                      const struct wf_tensor *magnitude, uint64_t columns,
                                      struct wf_error *error);

#endif
