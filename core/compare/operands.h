/* Opening the models of a diff. */
#ifndef WF_OPERANDS_H
#define WF_OPERANDS_H

#include "core/compare/result.h"

/* Opens A, the imatrix and each B, applies their steps, and makes a comparison for each B. */
bool wf_operands_open(struct wf_diff *diff, struct wf_error *error);

#endif
