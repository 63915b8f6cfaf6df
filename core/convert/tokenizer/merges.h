/* The pairs of tokens that BPE joins. */
#ifndef WF_MERGES_H
#define WF_MERGES_H

#include "core/convert/tokenizer/rules.h"

struct wf_merge_pair {
    uint32_t left, right, joined; /* ids */
    float score;
};

/*
 * Fills an empty buffer with struct wf_merge_pair, the first to be applied first. They are those
 * that the file lists or, for SentencePiece, those that its scores imply.
 */
bool wf_merges_find(const struct wf_tokenizer_rules *rules, struct wf_buffer *pairs,
                    struct wf_error *error);

#endif
