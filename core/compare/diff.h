/*
 * Compares a model A with one or more models B: what `weightfs diff` does, without its output. See
 * docs/reference/diff.md. Call wf_diff_open, wf_diff_run and wf_diff_free, in that order.
 */
#ifndef WF_DIFF_H
#define WF_DIFF_H

#include "core/compare/result.h"

/* Opens the models, and pairs their tensors by name. Free the diff even if this fails. */
bool wf_diff_open(struct wf_diff *diff, struct wf_context *context,
                  const struct wf_diff_request *request, struct wf_error *error);

/*
 * Reads the models, and gives each comparison its verdict. A tensor that cannot be read does not
 * fail this, but is among the comparison's failures. Cancellation fails it with EINTR.
 */
bool wf_diff_run(struct wf_diff *diff, struct wf_error *error);

/* Over all B: unknown if reading failed, and otherwise different, unknown or the same. */
enum wf_verdict wf_diff_verdict(const struct wf_diff *diff);

void wf_diff_free(struct wf_diff *diff);

#endif
