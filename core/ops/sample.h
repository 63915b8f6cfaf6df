/* A quick look at a tensor's values, for use while a model is being opened. */
#ifndef WF_SAMPLE_H
#define WF_SAMPLE_H

#include "core/ops/read.h"

/* Two tensors that were one when they were saved are equal, and some of their values tell that. */
bool wf_tensors_look_equal(const struct wf_tensor *a, const struct wf_tensor *b, bool *are_equal,
                           struct wf_error *error);

#endif
