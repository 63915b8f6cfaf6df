/* The stages that add a tokenizer's keys, in their order. Each fails with the reason. */
#ifndef WF_EXPORT_TOKENIZER_STAGES_H
#define WF_EXPORT_TOKENIZER_STAGES_H

#include "core/convert/export/tokenizer/draft.h"

/* Finds the algorithm of llama.cpp that has the tokenizer's steps, and adds its settings. */
bool wf_draft_add_algorithm(struct wf_tokenizer_draft *draft);

/* The part of that which names the splits of byte-level BPE. */
bool wf_draft_add_pre_tokenizer(struct wf_tokenizer_draft *draft, const struct wf_splits *splits);

/* The tokens, and their types, scores and merges. */
bool wf_draft_add_tokens(struct wf_tokenizer_draft *draft);

/* The ids of the special tokens, and which of them are put around a text. */
bool wf_draft_add_specials(struct wf_tokenizer_draft *draft);

/* The splits of a row of the table. */
struct wf_splits wf_splits_of(const struct wf_pre_tokenizer *row);

#endif
