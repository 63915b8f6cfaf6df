/* Whether two pre-tokenizers whose regexes are spelled differently cut texts in the same places. */
#ifndef WF_SPLITS_H
#define WF_SPLITS_H

#include "core/base/regex.h"

/* One step of a pre-tokenizer, which cuts out the matches of a regex. */
struct wf_split {
    struct wf_str pattern;
    bool drops_rest;
};

#define WF_MAX_SPLITS 16

struct wf_splits {
    struct wf_split steps[WF_MAX_SPLITS];
    size_t count;
};

#define WF_SPLITS_BUDGET (8 * WF_REGEX_BUDGET)

/*
 * Tries both on their own patterns, and on a fixed set of texts that mix every class of character.
 * A regex that PCRE2 cannot run within the budget, which calls may share, is like no other. This
 * fails only if memory runs out.
 */
bool wf_split_alike(const struct wf_splits *a, const struct wf_splits *b, uint64_t *budget,
                    bool *are_alike, struct wf_error *error);

#endif
