/* A tokenizer in one form, whether it comes from a GGUF's keys or from a checkpoint's files. */
#ifndef WF_READ_TOKENIZER_H
#define WF_READ_TOKENIZER_H

#include "core/convert/settings.h"
#include "core/convert/tokenizer/rules.h"
#include "core/convert/tokenizer/splits.h"

/* An added token is found in a text before that is normalized or split. */
enum wf_token_flag {
    WF_IS_ADDED = 1 << 0,
    WF_IS_SPECIAL = 1 << 1,
    WF_STRIPS_LEFT = 1 << 2,
    WF_STRIPS_RIGHT = 1 << 3,
    WF_IS_SINGLE_WORD = 1 << 4,
    WF_IS_NORMALIZED = 1 << 5,
};

/* For one of GGUF's and SentencePiece's types of token. */
static inline unsigned wf_flags_of_type(uint64_t type)
{
    if (type == WF_TOKEN_UNKNOWN || type == WF_TOKEN_CONTROL)
        return WF_IS_ADDED | WF_IS_SPECIAL;
    return type == WF_TOKEN_USER_DEFINED ? WF_IS_ADDED : 0;
}

/* What a file of SentencePiece says besides the texts and scores. */
struct wf_sentencepiece {
    struct wf_buffer types; /* an enum wf_token_type for each id, as a byte */
    enum {
        WF_PIECES_UNTOLD,
        WF_PIECES_UNIGRAM,
        WF_PIECES_BPE,
        WF_PIECES_OTHER, /* whole words, or single characters */
    } algorithm;
    bool adds_space, merges_spaces;
    bool marks_word_starts; /* and not their ends, or nothing */
    struct wf_str charsmap; /* the normalizer's table; empty if it changes nothing */
};

/* The names of the special tokens in tokenizer_config.json, such as "eos_token". */
extern const char *const wf_special_names[WF_SPECIALS];

struct wf_tokenizer {
    const struct wf_model *model;
    bool exists;
    bool is_gguf;
    struct wf_error gap; /* why some of it could not be read; its code is 0 if all was */

    struct wf_vocabulary vocabulary; /* empty if it could not be read */
    struct wf_buffer flags;          /* a byte for each id, as far as any has a flag */
    struct wf_buffer scores;         /* a float for each id, for SentencePiece */
    struct wf_value merges;          /* an array of "left right", or else of the type 0 */

    /*
     * The steps around the vocabulary, each as a text or a bool under its name in Hugging Face's
     * files. A part is absent if the files cannot tell it.
     */
    struct wf_setting_list parts;
    struct wf_splits splits; /* those with which the pre_tokenizer begins */
    bool is_overridden; /* tokenizer_config.json contradicts what tokenizer.json says of a part */
    struct wf_str after_splits; /* the text of its other steps */
    bool has_plain_processor;   /* the post_processor has a ByteLevel step, which adds no token */
    struct wf_sentencepiece sentencepiece; /* zeroed unless the vocabulary is from such a file */

    uint32_t special[WF_SPECIALS];    /* as the tokenizer's own files or keys say; or WF_NO_TOKEN */
    struct wf_setting_list templates; /* chat_template, and chat_template.NAME */
    struct wf_setting_list saved_templates; /* the same, with their line ends as they were saved */
    struct wf_buffer merge_bytes;
    struct wf_arena arena;
    bool failed; /* memory ran out */
};

/* Its `data` is NULL if no token has the id. */
static inline struct wf_str wf_token_text(const struct wf_tokenizer *tokenizer, uint64_t id)
{
    return id < tokenizer->vocabulary.count ? tokenizer->vocabulary.tokens[id] : (struct wf_str){0};
}

static inline unsigned wf_token_flags(const struct wf_tokenizer *tokenizer, uint64_t id)
{
    return id < tokenizer->flags.bytes ? (uint8_t)tokenizer->flags.data[id] : 0;
}

static inline float wf_token_score(const struct wf_tokenizer *tokenizer, uint64_t id)
{
    return id < tokenizer->scores.bytes / sizeof(float)
               ? wf_load_f32(tokenizer->scores.data + id * sizeof(float))
               : 0;
}

/* Whether both have the id for a token that is not added, and so is made by merging. */
static inline bool wf_is_ordinary_in_both(const struct wf_tokenizer *const sides[2], uint64_t id)
{
    return wf_token_text(sides[0], id).data && !wf_token_flags(sides[0], id) &&
           !wf_token_flags(sides[1], id);
}

static inline bool wf_has_merges(const struct wf_tokenizer *tokenizer)
{
    return tokenizer->merges.type == WF_ARRAY;
}

static inline const struct wf_value *wf_tokenizer_part(const struct wf_tokenizer *tokenizer,
                                                       const char *name)
{
    return wf_settings_find(&tokenizer->parts, wf_str_of(name));
}

/* The last token with that text, as added tokens come last; or WF_NO_TOKEN. It walks them all. */
uint32_t wf_token_find(const struct wf_tokenizer *tokenizer, struct wf_str text);

/* The id is that of a token. */
void wf_token_set_flags(struct wf_tokenizer *tokenizer, uint64_t id, unsigned flags);

/* Takes over a text, and returns a copy that the tokenizer owns. The buffer is left empty. */
struct wf_str wf_tokenizer_keep(struct wf_tokenizer *tokenizer, struct wf_buffer *text);

/* Takes NULL. */
void wf_tokenizer_free(struct wf_tokenizer *tokenizer);

#endif
