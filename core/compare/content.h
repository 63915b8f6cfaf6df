/* Pairs tensors that no name pairs, by their values. */
#ifndef WF_CONTENT_H
#define WF_CONTENT_H

#include "core/compare/result.h"

/*
 * Joins two tensors without a partner if they are each other's only match in shape and values, and
 * sets `is_by_content` for their pair. The pairs stay in natural order. A tensor that cannot be
 * read is among the failures.
 */
bool wf_pair_by_content(const struct wf_diff *diff, struct wf_comparison *comparison,
                        struct wf_error *error);

#endif
