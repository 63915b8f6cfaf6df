/* A diff as the JSON object that docs/reference/diff.md describes. */
#ifndef WF_DIFF_JSON_H
#define WF_DIFF_JSON_H

#include "core/compare/result.h"

/*
 * Appends it for a diff that has run. If `drain` is not NULL, it is called after each row, and may
 * empty the buffer; once it fails, so does this. The caller checks the buffer's `failed`.
 */
bool wf_diff_write_json(struct wf_buffer *out, const struct wf_diff *diff,
                        bool (*drain)(struct wf_buffer *out));

#endif
