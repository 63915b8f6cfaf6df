/* The column `token` of a table: which tensors have a row for each token, and their cells. */
#ifndef WF_TOKENS_H
#define WF_TOKENS_H

#include "core/model/model.h"

/* The cells of rows 0 and on, end to end. Past `count` each is "-". A zeroed one has no tokens. */
struct wf_tokens {
    struct wf_buffer cells;
    size_t *ends;
    uint32_t count;
};

/* By its name alone: whether it is the input or output embeddings. */
bool wf_tokens_may_label(const struct wf_tensor *tensor);

/* Whether loading them reads a file. */
bool wf_tokens_need_file(const struct wf_model *model);

/* From GGUF's keys or a tokenizer.json. A vocabulary that is absent or damaged gives no tokens. */
struct wf_tokens *wf_tokens_load(const struct wf_model *model, struct wf_error *error);

/* Takes NULL. */
void wf_tokens_free(struct wf_tokens *tokens);

/* The length of the cells of the first `rows` rows. */
uint64_t wf_tokens_bytes(const struct wf_tokens *tokens, uint64_t rows);

struct wf_str wf_tokens_cell(const struct wf_tokens *tokens, uint64_t row);

#endif
