/* Regular expressions, by PCRE2. A pattern may come from a model, so the work is bounded. */
#ifndef WF_REGEX_H
#define WF_REGEX_H

#include "core/base/error.h"

/* Not for several threads. */
struct wf_regex;

/* Fails with PCRE2's reason if the pattern is not valid. */
struct wf_regex *wf_regex_new(struct wf_str pattern, struct wf_error *error);

/* Takes NULL. */
void wf_regex_free(struct wf_regex *regex);

/* A few seconds of matching. */
#define WF_REGEX_BUDGET UINT64_C(200000000)

/*
 * Looks for a match anywhere in the text. It takes the steps that it may have needed off `budget`,
 * which a caller shares among all its searches, and fails when that is spent.
 */
bool wf_regex_search(struct wf_regex *regex, struct wf_str text, uint64_t *budget, bool *is_found,
                     struct wf_error *error);

/* Where the last search found its match, as offsets in its text. */
void wf_regex_last_match(const struct wf_regex *regex, size_t *start, size_t *end);

#endif
