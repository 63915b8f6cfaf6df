/* Compares the tokens of two tokenizers, and their merges. */
#ifndef WF_COMPARE_VOCABULARIES_H
#define WF_COMPARE_VOCABULARIES_H

#include "core/compare/settings/review.h"
#include "core/convert/tokenizer/read/tokenizer.h"

/* Both have a vocabulary. */
bool wf_compare_vocabularies(const struct wf_review *review,
                             const struct wf_tokenizer *const sides[2]);

#endif
