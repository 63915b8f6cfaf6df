/* Compares two lists of merges, or one with the scores of SentencePiece, which imply them. */
#ifndef WF_COMPARE_MERGES_H
#define WF_COMPARE_MERGES_H

#include "core/compare/settings/review.h"
#include "core/convert/tokenizer/read/tokenizer.h"

/* At least one side has merges. `equal_tokens` is the size of both vocabularies, or 0 if unequal.
 */
bool wf_compare_merges(const struct wf_review *review, const struct wf_tokenizer *const sides[2],
                       uint32_t equal_tokens);

#endif
