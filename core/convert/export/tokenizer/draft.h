/* A checkpoint's tokenizer on its way to GGUF's keys. */
#ifndef WF_EXPORT_TOKENIZER_DRAFT_H
#define WF_EXPORT_TOKENIZER_DRAFT_H

#include "core/convert/tokenizer/read/tokenizer.h"

#define WF_TOKENIZER_KEY(name) "tokenizer.ggml." name

/* llama.cpp's algorithms, by their values of tokenizer.ggml.model. */
enum wf_gguf_tokenizer {
    WF_AS_GPT2,   /* BPE over bytes */
    WF_AS_LLAMA,  /* BPE over characters, in the order of scores */
    WF_AS_GEMMA4, /* the same, in the order of merges */
    WF_AS_BERT,   /* WordPiece */
    WF_AS_T5,     /* Unigram */
};

struct wf_tokenizer_draft {
    struct wf_model *gguf;
    struct wf_str architecture;
    uint32_t rows;
    struct wf_tokenizer *tokenizer;
    struct wf_error *error;

    /* Set with the algorithm. */
    enum wf_gguf_tokenizer algorithm;
    bool implies_bos; /* llama.cpp adds one unless a key says otherwise */

    bool lacks_memory; /* so that adding a key needs no check */
};

/* These add a key. They borrow its name, and copy its value. */
void wf_draft_add_flag(struct wf_tokenizer_draft *draft, const char *name, bool flag);
void wf_draft_add_number(struct wf_tokenizer_draft *draft, const char *name, uint32_t number);
void wf_draft_add_text(struct wf_tokenizer_draft *draft, const char *name, struct wf_str text);
void wf_draft_add_list(struct wf_tokenizer_draft *draft, const char *name, enum wf_type type,
                       uint64_t count, const struct wf_buffer *encoded);

/* A part's text, as core/convert/tokenizer/read/steps.c spells it; empty if there is none. */
struct wf_str wf_draft_part(const struct wf_tokenizer_draft *draft, const char *name);

/* wf_tokenizer_flag for a member of tokenizer_config.json, whose name is a literal. */
#define wf_draft_stated(draft, name, flag)                                                         \
    wf_tokenizer_flag((draft)->tokenizer->model, "tokenizer_config." name, flag)

/* Whether the steps are known from a tokenizer.json. */
static inline bool wf_draft_has_steps(const struct wf_tokenizer_draft *draft)
{
    return wf_draft_part(draft, "model").bytes > 0;
}

#endif
