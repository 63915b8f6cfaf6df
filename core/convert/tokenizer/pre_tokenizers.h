/* How byte-level BPE cuts a text into words. GGUF keeps only a name for it. */
#ifndef WF_PRE_TOKENIZERS_H
#define WF_PRE_TOKENIZERS_H

#include "core/base/base.h"

#define WF_MOST_SPLITS 6

enum wf_nfc {
    WF_NFC_NEVER,
    WF_NFC_SOMETIMES, /* in some models of that name */
    WF_NFC_ALWAYS,
};

struct wf_pre_tokenizer {
    const char *names; /* with a space after each; the first is the one to write */
    /* Regexes for Oniguruma. Each in turn cuts its matches out of the pieces so far. */
    const char *splits[WF_MOST_SPLITS];
    bool ignores_merges;     /* a word that is a token is taken whole */
    bool may_merge_anyway;   /* some or all versions of llama.cpp do not take it whole */
    bool is_over_characters; /* as in SentencePiece, with no bytes and no splits */

    /* For a file that does not say. */
    bool adds_bos;
    enum wf_nfc nfc;
};

/* By the value of tokenizer.ggml.pre. NULL for one that is not known. */
const struct wf_pre_tokenizer *wf_pre_tokenizer_find(struct wf_str name);

/* Each in turn, then NULL. Of those with the same splits, the most widely known comes first. */
const struct wf_pre_tokenizer *wf_pre_tokenizer_at(size_t index);

#endif
