/* The readers that fill in a tokenizer, one for each kind of file. */
#ifndef WF_TOKENIZER_READERS_H
#define WF_TOKENIZER_READERS_H

#include "core/convert/tokenizer/read/tokenizer.h"

/* Members of tokenizer.json. Any may be NULL, and `model` need not have its lists. */
struct wf_pipeline_json {
    const struct wf_json *normalizer, *pre_tokenizer, *post_processor, *decoder, *model;
};

/* Adds the parts that they describe. */
void wf_read_pipeline(struct wf_tokenizer *tokenizer, const struct wf_pipeline_json *json);

/* The readers of a vocabulary. Each fails with the reason. They may change the text. */
bool wf_read_tokenizer_json(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                            struct wf_error *error);
bool wf_read_vocab_json(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                        struct wf_error *error);
bool wf_read_vocab_txt(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                       struct wf_error *error);
bool wf_read_merges_txt(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                        struct wf_error *error);
bool wf_read_sentencepiece(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                           struct wf_error *error);
bool wf_read_gguf_tokenizer(struct wf_tokenizer *tokenizer, struct wf_error *error);

/* Adds a token as tokenizer.json and tokenizer_config.json describe one. */
bool wf_add_token(struct wf_tokenizer *tokenizer, uint64_t id, const struct wf_json *token,
                  struct wf_error *error);

/* What is not understood goes into `gap`. This fails only as wf_is_fatal says. */
struct wf_tokenizer *wf_tokenizer_load(const struct wf_model *model, const struct wf_cancel *cancel,
                                       struct wf_error *error);

#endif
