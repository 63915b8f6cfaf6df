/* llama.cpp ends a turn at the tokens that keys name, and at those that it knows by their text. */
#include "core/convert/tokenizer/generation.h"

#include "core/convert/tokenizer/rules.h"

#include <inttypes.h>

#define KEY(name) "tokenizer.ggml." name

/* Rows leave out their last members. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

static const struct end_text {
    const char *text;
    const char *unless_key; /* NULL, or a key that names the token instead */
    const char *only_pre;   /* NULL, or the one pre-tokenizer that it holds for */
} end_texts[] = {
    /* clang-format off */
    {"<|eot_id|>"}, {"<|eot|>"}, {"<|eom_id|>"}, {"<|im_end|>"}, {"<|ifm|im_end|>"}, {"<|end|>"},
    {"<|return|>"}, {"<|call|>"}, {"<|calls|>"}, {"<|flush|>"}, {"<|endoftext|>"},
    {"<|end_of_text|>"}, {"<end_of_turn>"}, {"<end_of_utterance>"}, {"</s>"}, {"<eos>"},
    {"<turn|>"}, {"<|tool_response>"}, {"<EOT>"}, {"_<EOT>"}, {"[EOT]"}, {"[EOS]"}, {"[e~["},
    {"<｜end▁of▁sentence｜>"},
    /* clang-format on */
    {"<|user|>", .only_pre = "flint"},
    {"<|observation|>", .only_pre = "flint"},
    {"<|fim_pad|>", KEY("fim_pad_token_id")},
    {"<fim-pad>", KEY("fim_pad_token_id")},
    {"<fim_pad>", KEY("fim_pad_token_id")},
    {"<PAD>", KEY("fim_pad_token_id")},
    {"[PAD]", KEY("fim_pad_token_id")},
    {"<|fim_repo|>", KEY("fim_rep_token_id")},
    {"<|repo_name|>", KEY("fim_rep_token_id")},
    {"<fim-repo>", KEY("fim_rep_token_id")},
    {"<REPO>", KEY("fim_rep_token_id")},
    {"<reponame>", KEY("fim_rep_token_id")},
    {"<|file_sep|>", KEY("fim_sep_token_id")},
    {"<|plamo:file_separator|>", KEY("fim_sep_token_id")},
};

static const char *const end_keys[] = {
    KEY("eos_token_id"),     KEY("eot_token_id"),     KEY("eom_token_id"),
    KEY("fim_pad_token_id"), KEY("fim_rep_token_id"), KEY("fim_sep_token_id"),
};

struct ends {
    const struct wf_model *model;
    uint64_t token_count;
    uint32_t by_text[WF_COUNT(end_texts)]; /* WF_NO_TOKEN for a text that ends nothing */
    uint32_t ids[WF_COUNT(end_keys) + WF_COUNT(end_texts)];
    size_t count;
};

static uint32_t id_in_key(const struct ends *ends, const char *key)
{
    const struct wf_value *value = wf_model_value(ends->model, key);
    uint64_t id;
    return value && wf_value_as_natural(value, &id) && id < ends->token_count ? (uint32_t)id
                                                                              : WF_NO_TOKEN;
}

/* Of tokens with one text the last counts. */
static void find_texts(struct ends *ends, struct wf_array tokens)
{
    memset(ends->by_text, 0xff, sizeof ends->by_text);
    struct wf_value token;
    for (uint32_t id = 0; id < WF_NO_TOKEN && wf_array_take(&tokens, &token); id++) {
        if (token.string.bytes == 0 || !strchr("<[_", token.string.data[0]))
            continue;
        for (size_t i = 0; i < WF_COUNT(end_texts); i++)
            if (wf_str_is(token.string, end_texts[i].text))
                ends->by_text[i] = id;
    }
    struct wf_str pre = wf_tokenizer_text(ends->model, KEY("pre"));
    for (size_t i = 0; i < WF_COUNT(end_texts); i++) {
        const struct end_text *end = &end_texts[i];
        if ((end->unless_key && id_in_key(ends, end->unless_key) != WF_NO_TOKEN) ||
            (end->only_pre && !wf_str_is(pre, end->only_pre)))
            ends->by_text[i] = WF_NO_TOKEN;
    }
}

static uint32_t id_of(const struct ends *ends, const char *text)
{
    size_t i = 0;
    while (strcmp(end_texts[i].text, text) != 0)
        i++;
    return ends->by_text[i];
}

static bool has(const struct ends *ends, const char *text)
{
    return id_of(ends, text) != WF_NO_TOKEN;
}

/* In gpt-oss and Solar, <|end|> only ends a message within a turn. In Gemma 4, </s> is text. */
static bool is_exempt(const struct ends *ends, uint32_t id)
{
    bool has_messages = (has(ends, "<|call|>") || has(ends, "<|calls|>")) &&
                        (has(ends, "<|return|>") || has(ends, "<|flush|>"));
    return (has_messages && id == id_of(ends, "<|end|>")) ||
           (has(ends, "<|tool_response>") && id == id_of(ends, "</s>"));
}

static void add_end(struct ends *ends, uint32_t id)
{
    for (size_t i = 0; i < ends->count; i++)
        if (ends->ids[i] == id)
            return;
    if (id != WF_NO_TOKEN && !is_exempt(ends, id))
        ends->ids[ends->count++] = id;
}

static void print_id(struct wf_buffer *out, const char *name, uint32_t id)
{
    if (id != WF_NO_TOKEN)
        wf_buffer_printf(out, "  \"%s\": %u,\n", name, id);
}

static void print_suppressed(const struct ends *ends, struct wf_buffer *out)
{
    const struct wf_array *list = wf_tokenizer_list(ends->model, KEY("suppress_tokens"), WF_I32);
    if (!list)
        return;
    wf_buffer_add_text(out, "  \"suppress_tokens\": [");
    struct wf_array rest = *list;
    struct wf_value value;
    uint64_t id;
    for (const char *comma = ""; wf_array_take(&rest, &value);)
        if (wf_value_as_natural(&value, &id) && id < ends->token_count) {
            wf_buffer_printf(out, "%s%" PRIu64, comma, id);
            comma = ", ";
        }
    wf_buffer_add_text(out, "],\n");
}

void wf_generation_config_write(const struct wf_model *model, struct wf_buffer *out)
{
    const struct wf_array *tokens = wf_vocabulary_key(model);
    struct ends ends = {model, .token_count = tokens ? tokens->count : WF_NO_TOKEN};
    find_texts(&ends, tokens ? *tokens : (struct wf_array){0});
    for (size_t i = 0; i < WF_COUNT(end_keys); i++)
        add_end(&ends, id_in_key(&ends, end_keys[i]));
    for (size_t i = 0; i < WF_COUNT(end_texts); i++)
        add_end(&ends, ends.by_text[i]);
    if (ends.count == 0)
        return;

    /* With this file, transformers no longer looks into config.json for any of these. */
    wf_buffer_add_text(out, "{\n");
    print_id(out, "bos_token_id", id_in_key(&ends, KEY("bos_token_id")));
    print_id(out, "decoder_start_token_id", id_in_key(&ends, "t5.decoder_start_token_id"));
    print_id(out, "pad_token_id", id_in_key(&ends, KEY("padding_token_id")));
    print_suppressed(&ends, out);
    for (size_t i = 0; i < ends.count; i++)
        wf_buffer_printf(out, "%s%u", i == 0 ? "  \"eos_token_id\": [" : ", ", ends.ids[i]);
    wf_buffer_add_text(out, "]\n}\n");
}
