/* Whether two pre-tokenizers whose regexes are spelled differently cut texts in the same places. */
#ifndef WF_SPLITS_H
#define WF_SPLITS_H

#include "core/compare/settings/review.h"
#include "core/convert/tokenizer/read/tokenizer.h"

/*
 * Tries both on their own patterns, and on a fixed set of texts that mix every class of character.
 * A regex that PCRE2 cannot run is like no other. This fails only if memory runs out.
 */
bool wf_split_alike(const struct wf_tokenizer *const tokenizers[2], bool *are_alike,
                    struct wf_error *error);

#endif
