/* What an adapter's tokenizer says of its tokens. */
#ifndef WF_LORA_TOKENS_H
#define WF_LORA_TOKENS_H

#include "core/convert/tokenizer/vocabulary.h"
#include "core/json/json.h"

struct wf_token_list {
    struct wf_vocabulary vocabulary; /* empty unless there is a tokenizer.json */
    const struct wf_json *added;     /* its added tokens, or else those of tokenizer_config.json */
    struct wf_arena arena;
};

/* Reads the side files of a finished model. Free it also if this fails. */
bool wf_token_list_read(struct wf_token_list *tokens, const struct wf_model *model,
                        struct wf_error *error);
void wf_token_list_free(struct wf_token_list *tokens);

/* For an item of `added`. */
bool wf_added_token_id(const struct wf_json *token, uint64_t *id);

/* Returns whether some token has that text. */
bool wf_token_list_find(const struct wf_token_list *tokens, struct wf_str text, uint64_t *id);

/* The text of a token such as "eos" in tokenizer_config.json, or nothing. It may lie in `arena`. */
bool wf_special_token(const struct wf_model *model, const char *kind, struct wf_arena *arena,
                      struct wf_str *text, struct wf_error *error);

#endif
