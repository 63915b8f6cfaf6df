/*
 * Hugging Face's two files for a tokenizer, made from GGUF's keys. See
 * docs/reference/transformers.md.
 */
#ifndef WF_TOKENIZER_H
#define WF_TOKENIZER_H

#include "core/convert/tokenizer/rules.h"

/*
 * Appends a line for each thing that the keys do not tell. Fails with the reason if there can be
 * no such files; the code is ENOMEM if memory ran out.
 */
bool wf_tokenizer_check(const struct wf_model *model, struct wf_buffer *assumed,
                        struct wf_error *error);

/* Appends tokenizer.json and tokenizer_config.json. It fails as wf_tokenizer_check does. */
bool wf_tokenizer_write(const struct wf_model *model, struct wf_buffer *tokenizer,
                        struct wf_buffer *config, struct wf_error *error);

/* Appends tokenizer.json without its tokens and merges. */
void wf_tokenizer_write_steps(const struct wf_tokenizer_rules *rules, struct wf_buffer *out);

#endif
