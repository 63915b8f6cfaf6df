/* A GGUF has its tokenizer, template and settings as keys. These make them follow an adapter's. */
#ifndef WF_LORA_GGUF_KEYS_H
#define WF_LORA_GGUF_KEYS_H

#include "core/combine/lora/draft.h"

/* Pads or cuts the list of tokens, and those of their types and scores. */
bool wf_gguf_resize_vocabulary(struct wf_draft *draft, uint64_t tokens, struct wf_error *error);

/*
 * Takes the adapter's added tokens, special ids and template. If its tokenizer differs in any other
 * token, the model is left without conversions.
 */
bool wf_gguf_take_tokenizer(struct wf_draft *draft, const struct wf_model *adapter, bool is_resized,
                            struct wf_error *error);

/* The same if the adapter's config.json has another rope than the keys. */
bool wf_gguf_check_config(struct wf_draft *draft, const struct wf_model *adapter,
                          struct wf_error *error);

#endif
