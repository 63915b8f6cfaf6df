/* What GGUF's keys say of a tokenizer, and what is assumed where they say nothing. */
#ifndef WF_TOKENIZER_RULES_H
#define WF_TOKENIZER_RULES_H

#include "core/base/map.h"
#include "core/convert/tokenizer/pre_tokenizers.h"
#include "core/convert/tokenizer/vocabulary.h"

#define WF_NO_TOKEN UINT32_MAX
#define WF_SPACE_MARK "\xe2\x96\x81" /* U+2581, which SentencePiece writes for a space */

enum wf_algorithm {
    WF_BYTE_LEVEL,    /* BPE over bytes, as in GPT-2 */
    WF_SENTENCEPIECE, /* BPE over characters, with bytes for those that it lacks */
    WF_WORDPIECE,
};

/* The numbers are GGUF's. */
enum wf_token_type {
    WF_TOKEN_NORMAL = 1,
    WF_TOKEN_UNKNOWN,
    WF_TOKEN_CONTROL,
    WF_TOKEN_USER_DEFINED,
    WF_TOKEN_UNUSED,
    WF_TOKEN_BYTE,
};

enum wf_special {
    WF_BOS,
    WF_EOS,
    WF_UNK,
    WF_PAD,
    WF_SEP,
    WF_MASK,
    WF_SPECIALS
};

/* It borrows from its model. */
struct wf_tokenizer_rules {
    const struct wf_model *model;
    enum wf_algorithm algorithm;

    struct wf_vocabulary vocabulary; /* as tokenizer.json spells it, and with no text twice */
    struct wf_map ids;               /* from a text to its place in `vocabulary.tokens` */
    uint8_t *types;                  /* an enum wf_token_type for each token */
    uint32_t special[WF_SPECIALS];   /* or WF_NO_TOKEN */
    bool adds_bos, adds_eos;

    const struct wf_pre_tokenizer *pre_tokenizer; /* byte-level */
    bool nfc;
    bool adds_space;                 /* SentencePiece: before the text */
    struct wf_str space_scheme;      /* the same: Metaspace's prepend_scheme, or empty */
    bool strips_after_roles;         /* the same: white space after <|user|> and its like */
    bool lowercases, strips_accents; /* WordPiece */
};

/* Fills zeroed rules, with the contract of wf_tokenizer_check. Free them also if it fails. */
bool wf_tokenizer_rules_read(struct wf_tokenizer_rules *rules, const struct wf_model *model,
                             struct wf_buffer *assumed, struct wf_error *error);

void wf_tokenizer_rules_free(struct wf_tokenizer_rules *rules);

/* WF_NO_TOKEN if no token has that text. */
uint32_t wf_tokenizer_find(const struct wf_tokenizer_rules *rules, struct wf_str text);

/* A key's array if its elements have that type, else NULL. */
const struct wf_array *wf_tokenizer_list(const struct wf_model *model, const char *key,
                                         enum wf_type type);

/* A key's string; empty for any other value. */
struct wf_str wf_tokenizer_text(const struct wf_model *model, const char *key);

/* Returns whether the key is a bool, and else leaves `*flag` as it is. */
bool wf_tokenizer_flag(const struct wf_model *model, const char *key, bool *flag);

#endif
