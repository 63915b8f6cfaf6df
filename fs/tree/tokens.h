/* The `token` column of views/rows: which tensors have a row for each token, and its text. */
#ifndef WF_TOKENS_H
#define WF_TOKENS_H

#include "core/model/model.h"

/* The column's cells, end to end. Rows from `count` on show "-". A zeroed struct has no tokens. */
struct wf_tokens {
    struct wf_buffer cells;
    size_t *ends;
    uint32_t count;
};

/* Whether the tensor's name says that it holds the input or output embeddings. */
bool wf_tokens_may_label(const struct wf_tensor *tensor);

/* Whether wf_tokens_load has to read a side file. */
bool wf_tokens_need_file(const struct wf_model *model);

/* Reads GGUF's keys or a tokenizer.json. An absent or damaged vocabulary gives no tokens. */
struct wf_tokens *wf_tokens_load(const struct wf_model *model, struct wf_error *error);

/* Takes NULL. */
void wf_tokens_free(struct wf_tokens *tokens);

/* The length of the cells of the first `rows` rows. */
uint64_t wf_tokens_bytes(const struct wf_tokens *tokens, uint64_t rows);

struct wf_str wf_tokens_cell(const struct wf_tokens *tokens, uint64_t row);

#endif
