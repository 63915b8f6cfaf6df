/* The text of each token, by its id. */
#ifndef WF_VOCABULARY_H
#define WF_VOCABULARY_H

#include "core/model/model.h"

/* A zeroed one is empty. */
struct wf_vocabulary {
    struct wf_str *tokens; /* `data` is NULL for an id that no token has */
    uint32_t count;
    struct wf_arena arena;
};

/* GGUF's list of tokens, or NULL if there is none or it is no list of strings. */
const struct wf_array *wf_vocabulary_key(const struct wf_model *model);

/* These two set the code ENOMEM if memory ran out. This one borrows the list's bytes. */
bool wf_vocabulary_of_list(struct wf_vocabulary *vocabulary, struct wf_array list,
                           struct wf_error *error);

/* From the text of a tokenizer.json, with its added tokens. */
bool wf_vocabulary_of_json(struct wf_vocabulary *vocabulary, struct wf_str text,
                           struct wf_error *error);

/* Gives an id a copy of the text. */
bool wf_vocabulary_put(struct wf_vocabulary *vocabulary, uint64_t id, struct wf_str text,
                       struct wf_error *error);

void wf_vocabulary_free(struct wf_vocabulary *vocabulary);

#endif
