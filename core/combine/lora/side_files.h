/* The config, tokenizer, chat template and processor that a trainer has saved beside an adapter. */
#ifndef WF_LORA_SIDE_FILES_H
#define WF_LORA_SIDE_FILES_H

#include "core/combine/lora/draft.h"

/* Takes the settings of its config.json, if that describes the same network as the base's. */
bool wf_take_config(struct wf_draft *draft, const struct wf_adapter *adapter,
                    struct wf_error *error);

/*
 * Puts the others in the place of the base's files, or of a GGUF's keys, and has the special ids
 * follow. `tokens` is the size of a resized vocabulary, or else 0.
 */
bool wf_take_tokenizers(struct wf_draft *draft, const struct wf_adapter *adapters, size_t count,
                        uint64_t tokens, struct wf_error *error);

#endif
