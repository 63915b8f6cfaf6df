/* Measures the pairs of tensors of a diff. */
#ifndef WF_COMPARE_TENSORS_H
#define WF_COMPARE_TENSORS_H

#include "core/compare/result.h"

/* Gives the findings of all comparisons their figures and statuses. A is read once for all B. */
bool wf_compare_tensors(struct wf_diff *diff, struct wf_error *error);

#endif
