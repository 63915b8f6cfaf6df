#include "core/convert/export/vocabulary.h"

#include "core/base/limits.h"
#include "core/convert/tokenizer/read/readers.h"

#define KEY(name) "tokenizer.ggml." name

struct exporter {
    struct wf_model *gguf;
    const struct wf_tokenizer *tokenizer;
    uint32_t rows;
    struct wf_error *error;
};

static bool add(const struct exporter *exporter, const char *name, struct wf_value value)
{
    return wf_model_add_key(exporter->gguf, wf_str_of(name), value, exporter->error);
}

static bool add_text(const struct exporter *exporter, const char *name, struct wf_str text)
{
    text.data = wf_model_copy(exporter->gguf, text.data, text.bytes, exporter->error);
    return text.data && add(exporter, name, wf_text_value(text));
}

static bool add_list(const struct exporter *exporter, const char *name, enum wf_type type,
                     uint64_t count, const struct wf_buffer *encoded)
{
    const void *kept =
        encoded->failed
            ? wf_check_memory(NULL, exporter->error)
            : wf_model_copy(exporter->gguf, encoded->data, encoded->bytes, exporter->error);
    return kept && add(exporter, name, wf_value_array(type, count, kept, encoded->bytes));
}

static bool add_tokens(const struct exporter *exporter)
{
    struct wf_buffer texts = {0}, types = {0}, padding = {0};
    for (uint32_t id = 0; id < exporter->rows; id++) {
        struct wf_value text = wf_text_value(wf_token_text(exporter->tokenizer, id));
        unsigned flags = wf_token_flags(exporter->tokenizer, id);
        enum wf_token_type type = flags & WF_IS_SPECIAL ? WF_TOKEN_CONTROL
                                  : flags               ? WF_TOKEN_USER_DEFINED
                                                        : WF_TOKEN_NORMAL;
        if (!text.string.data) {
            padding.bytes = 0;
            wf_buffer_printf(&padding, "[PAD%u]", id);
            text.string = (struct wf_str){padding.data, padding.bytes};
            type = WF_TOKEN_UNUSED;
        }
        wf_value_encode(&texts, &text);
        wf_buffer_add_uint(&types, type, sizeof(int32_t));
    }
    texts.failed |= padding.failed;
    bool ok = add_list(exporter, KEY("tokens"), WF_STRING, exporter->rows, &texts) &&
              add_list(exporter, KEY("token_type"), WF_I32, exporter->rows, &types);
    wf_buffer_free(&texts);
    wf_buffer_free(&types);
    wf_buffer_free(&padding);
    return ok;
}

static bool add_specials(const struct exporter *exporter)
{
    static const char *const keys[] = {
        [WF_BOS] = KEY("bos_token_id"), [WF_EOS] = KEY("eos_token_id")};
    const struct wf_tokenizer *tokenizer = exporter->tokenizer;
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        if (tokenizer->special[i] != WF_NO_TOKEN &&
            !add(exporter, keys[i], (struct wf_value){WF_U32, .natural = tokenizer->special[i]}))
            return false;
    const struct wf_value *chat =
        wf_settings_find(&tokenizer->templates, wf_str_of("chat_template"));
    return add(exporter, KEY("add_bos_token"), *wf_tokenizer_part(tokenizer, "add_bos_token")) &&
           (!chat || add_text(exporter, "tokenizer.chat_template", chat->string));
}

static bool has_splits(const struct wf_tokenizer *tokenizer, const char *name)
{
    const struct wf_pre_tokenizer *pre = wf_pre_tokenizer_find(wf_str_of(name));
    size_t i = 0;
    while (i < WF_MOST_SPLITS && i < tokenizer->split_count && pre->splits[i] &&
           wf_str_is(tokenizer->splits[i].pattern, pre->splits[i]))
        i++;
    return i == tokenizer->split_count && (i == WF_MOST_SPLITS || !pre->splits[i]);
}

static bool add_all(const struct exporter *exporter)
{
    static const char *const names[] = {"gpt-2", "smollm", "llama-bpe", "qwen2", "qwen35", "gpt-4o"};
    const struct wf_tokenizer *tokenizer = exporter->tokenizer;
    if (tokenizer->gap.code != 0)
        return wf_fail(exporter->error, "%s", tokenizer->gap.text);
    if (!wf_has_merges(tokenizer) || !wf_str_is(tokenizer->after_splits, "ByteLevel"))
        return wf_fail(exporter->error, "it has no byte-level tokenizer.json");
    if (tokenizer->vocabulary.count > exporter->rows)
        return wf_fail(exporter->error, "it has more tokens than embeddings");
    for (size_t i = 0; i < WF_COUNT(names); i++)
        if (has_splits(tokenizer, names[i]))
            return add_text(exporter, KEY("model"), wf_str_of("gpt2")) &&
                   add_text(exporter, KEY("pre"), wf_str_of(names[i])) && add_tokens(exporter) &&
                   add_list(exporter, KEY("merges"), WF_STRING, tokenizer->merges.array.count,
                            &tokenizer->merge_bytes) &&
                   add_specials(exporter);
    return wf_fail(exporter->error, "llama.cpp has no such pre-tokenizer");
}

bool wf_export_vocabulary(struct wf_model *gguf, const struct wf_model *checkpoint,
                          struct wf_str architecture, uint64_t rows, struct wf_error *error)
{
    (void)architecture;
    if (rows > WF_MAX_KEYS)
        return wf_fail(error, "more tokens than the limit of %u", WF_MAX_KEYS);
    struct wf_tokenizer *tokenizer = wf_tokenizer_load(checkpoint, NULL, error);
    bool ok = tokenizer && add_all(&(struct exporter){gguf, tokenizer, (uint32_t)rows, error});
    wf_tokenizer_free(tokenizer);
    return ok;
}
