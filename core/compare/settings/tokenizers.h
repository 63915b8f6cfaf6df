/* Compares two tokenizers, with their special tokens and chat templates. */
#ifndef WF_COMPARE_TOKENIZERS_H
#define WF_COMPARE_TOKENIZERS_H

#include "core/compare/settings/review.h"
#include "core/convert/tokenizer/read/tokenizer.h"

/* Whether both are GGUFs with equal keys for their tokenizers, which then need not be read. */
bool wf_have_one_tokenizer(const struct wf_model *a, const struct wf_model *b);

bool wf_compare_tokenizers(const struct wf_review *review,
                           const struct wf_tokenizer *const sides[2]);

#endif
