/* One model minus another, tensor by tensor. See docs/reference/diff.md. */
#ifndef WF_DIFFERENCE_H
#define WF_DIFFERENCE_H

#include "core/model/model.h"

/*
 * Returns a finished model, and reads no tensor data. Tensors pair as in pairing.h. What
 * cannot be subtracted is left out, with a warning.
 */
struct wf_model *wf_difference(const struct wf_model *model, const struct wf_model *base,
                               bool as_stored, struct wf_error *error);

#endif
