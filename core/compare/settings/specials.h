/* Compares the ids of special tokens, which a checkpoint may state in three files. */
#ifndef WF_COMPARE_SPECIALS_H
#define WF_COMPARE_SPECIALS_H

#include "core/compare/settings/review.h"
#include "core/convert/tokenizer/read/tokenizer.h"

bool wf_compare_specials(const struct wf_review *review, const struct wf_tokenizer *const sides[2]);

#endif
