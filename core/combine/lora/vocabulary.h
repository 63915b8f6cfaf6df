/* The size of the vocabulary, once adapters have brought tables with more or fewer tokens. */
#ifndef WF_LORA_VOCABULARY_H
#define WF_LORA_VOCABULARY_H

#include "core/combine/lora/ties.h"

/*
 * Fails unless all the tables agree, and gives the config their size. `*tokens` is that size, or 0
 * if it has not changed. This comes after wf_ties_finish.
 */
bool wf_vocabulary_follow(const struct wf_ties *ties, struct wf_draft *draft, uint64_t *tokens,
                          struct wf_error *error);

#endif
