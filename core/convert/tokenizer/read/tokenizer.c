#include "core/convert/tokenizer/read/tokenizer.h"

#include <stdlib.h>

const char *const wf_special_names[WF_SPECIALS] = {
    [WF_BOS] = "bos_token", [WF_EOS] = "eos_token", [WF_UNK] = "unk_token",
    [WF_PAD] = "pad_token", [WF_SEP] = "sep_token", [WF_MASK] = "mask_token",
};

uint32_t wf_token_find(const struct wf_tokenizer *tokenizer, struct wf_str text)
{
    uint32_t id = text.bytes > 0 ? tokenizer->vocabulary.count : 0;
    while (id > 0 && !wf_str_equal(tokenizer->vocabulary.tokens[id - 1], text))
        id--;
    return id > 0 ? id - 1 : WF_NO_TOKEN;
}

void wf_token_set_flags(struct wf_tokenizer *tokenizer, uint64_t id, unsigned flags)
{
    struct wf_buffer *all = &tokenizer->flags;
    if (id >= all->bytes) {
        size_t missing = (size_t)id + 1 - all->bytes;
        void *added = wf_buffer_extend(all, missing);
        if (!added)
            return;
        memset(added, 0, missing);
    }
    all->data[id] = (char)flags;
}

struct wf_str wf_tokenizer_keep(struct wf_tokenizer *tokenizer, struct wf_buffer *text)
{
    const char *copy = wf_arena_copy(&tokenizer->arena, text->data, text->bytes);
    struct wf_str kept = {copy ? copy : "", copy ? text->bytes : 0};
    tokenizer->failed |= !copy || text->failed;
    wf_buffer_free(text);
    return kept;
}

void wf_tokenizer_free(struct wf_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    wf_vocabulary_free(&tokenizer->vocabulary);
    wf_buffer_free(&tokenizer->flags);
    wf_buffer_free(&tokenizer->scores);
    wf_buffer_free(&tokenizer->parts.items);
    wf_buffer_free(&tokenizer->templates.items);
    wf_buffer_free(&tokenizer->saved_templates.items);
    wf_buffer_free(&tokenizer->sentencepiece.types);
    wf_buffer_free(&tokenizer->merge_bytes);
    wf_arena_free(&tokenizer->arena);
    free(tokenizer);
}
