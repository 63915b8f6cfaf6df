#include "core/convert/tokenizer/rules.h"

#include "core/base/utf8.h"
#include "core/json/json.h"

#define KEY(name) "tokenizer.ggml." name

const struct wf_array *wf_tokenizer_list(const struct wf_model *model, const char *key,
                                         enum wf_type type)
{
    const struct wf_value *value = wf_model_value(model, key);
    return value && value->type == WF_ARRAY && value->array.type == type ? &value->array : NULL;
}

struct wf_str wf_tokenizer_text(const struct wf_model *model, const char *key)
{
    const struct wf_value *value = wf_model_value(model, key);
    return value && value->type == WF_STRING ? value->string : wf_str_of("");
}

uint32_t wf_tokenizer_find(const struct wf_tokenizer_rules *rules, struct wf_str text)
{
    const struct wf_str *token = wf_map_get(&rules->ids, text);
    return token ? (uint32_t)(token - rules->vocabulary.tokens) : WF_NO_TOKEN;
}

bool wf_tokenizer_flag(const struct wf_model *model, const char *key, bool *flag)
{
    const struct wf_value *value = wf_model_value(model, key);
    bool is_there = value && value->type == WF_BOOL;
    if (is_there)
        *flag = value->natural != 0;
    return is_there;
}

static bool read_algorithm(struct wf_tokenizer_rules *rules, struct wf_error *error)
{
    static const struct {
        const char *name;
        enum wf_algorithm algorithm;
    } known[] = {
        {"gpt2", WF_BYTE_LEVEL},
        {"llama", WF_SENTENCEPIECE},
        {"gemma4", WF_SENTENCEPIECE},
        {"bert", WF_WORDPIECE},
    };
    struct wf_str name = wf_tokenizer_text(rules->model, KEY("model"));
    for (size_t i = 0; i < WF_COUNT(known); i++) {
        rules->algorithm = known[i].algorithm;
        if (wf_str_is(name, known[i].name))
            return true;
    }
    return wf_fail(error, KEY("model") " is \"%s\", which is not supported", WF_ESCAPED(name));
}

static bool read_types(struct wf_tokenizer_rules *rules, struct wf_error *error)
{
    struct wf_vocabulary *vocabulary = &rules->vocabulary;
    if (!(rules->types = wf_arena_alloc(&vocabulary->arena, vocabulary->count, 1)))
        return wf_fail_memory(error);
    memset(rules->types, WF_TOKEN_NORMAL, vocabulary->count);
    const struct wf_value *list = wf_model_value(rules->model, KEY("token_type"));
    struct wf_array rest = list && list->type == WF_ARRAY ? list->array : (struct wf_array){0};
    for (uint32_t id = 0; list && id < vocabulary->count; id++) {
        struct wf_value value;
        uint64_t type;
        if (!wf_array_take(&rest, &value) || !wf_value_as_natural(&value, &type) ||
            type > WF_TOKEN_BYTE)
            return wf_fail(error, KEY("token_type") " has no known type for token %u", id);
        rules->types[id] = type == 0 ? WF_TOKEN_NORMAL : (uint8_t)type;
    }
    /* The converter pads the list to the rows of the embeddings. */
    while (vocabulary->count > 0 && rules->types[vocabulary->count - 1] == WF_TOKEN_UNUSED &&
           wf_str_ends_with(vocabulary->tokens[vocabulary->count - 1], "]"))
        vocabulary->count--;
    return true;
}

/* GGUF marks the pieces that start a word, and WordPiece marks the others. */
static bool respell_wordpiece(struct wf_tokenizer_rules *rules, uint32_t id)
{
    struct wf_str *token = &rules->vocabulary.tokens[id];
    /* Early converters gave no token types, and took tokens in brackets to be special. */
    if (rules->types[id] == WF_TOKEN_CONTROL ||
        (wf_str_starts_with(*token, "[") && wf_str_ends_with(*token, "]")))
        return true;
    if (wf_str_strip_prefix(token, WF_SPACE_MARK) || rules->types[id] == WF_TOKEN_USER_DEFINED)
        return true;
    char *text = wf_arena_alloc(&rules->vocabulary.arena, token->bytes + 2, 1);
    if (!text)
        return false;
    text[0] = text[1] = '#';
    memcpy(text + 2, token->data, token->bytes);
    *token = (struct wf_str){text, token->bytes + 2};
    return true;
}

/* A token that JSON cannot hold keeps its id, with a placeholder text that no input produces. */
static bool retire(struct wf_tokenizer_rules *rules, uint32_t id)
{
    const char *text = wf_arena_printf(&rules->vocabulary.arena, "[unusable token %u]", id);
    if (text)
        rules->vocabulary.tokens[id] = wf_str_of(text);
    rules->types[id] = WF_TOKEN_UNUSED;
    return text != NULL;
}

/* Of tokens with one text the last counts, as in llama.cpp. */
static bool index_tokens(struct wf_tokenizer_rules *rules, struct wf_buffer *assumed,
                         struct wf_error *error)
{
    uint32_t retired = 0;
    for (uint32_t id = rules->vocabulary.count; id-- > 0;) {
        struct wf_str *token = &rules->vocabulary.tokens[id];
        if (rules->algorithm == WF_WORDPIECE && !respell_wordpiece(rules, id))
            return wf_fail_memory(error);
        bool is_usable = wf_utf8_is_valid(*token) && !wf_map_get(&rules->ids, *token);
        retired += !is_usable;
        if ((!is_usable && !retire(rules, id)) || !wf_map_put(&rules->ids, *token, token))
            return wf_fail_memory(error);
    }
    if (rules->ids.count < rules->vocabulary.count)
        return wf_fail(error, "tokens are repeated");
    if (retired > 0)
        wf_buffer_printf(assumed, "tokens that are repeated or not UTF-8 are never used (%u)\n",
                         retired);
    return true;
}

/*
 * The converter also takes ids from config.json, where a pad_token_id of 0 may well be "!". As a
 * special token that would be cut out of every word.
 */
static bool is_ordinary(const struct wf_tokenizer_rules *rules, uint64_t id)
{
    struct wf_str text = rules->vocabulary.tokens[id];
    bool is_bracketed = wf_str_starts_with(text, "<") || wf_str_starts_with(text, "[");
    return rules->types[id] == WF_TOKEN_NORMAL && (!is_bracketed || text.bytes < sizeof "<s>" - 1);
}

/* If the file names no such token, the one with the algorithm's usual text is used. */
static void read_specials(struct wf_tokenizer_rules *rules, struct wf_buffer *assumed)
{
    static const struct {
        const char *key;
        const char *usual[WF_WORDPIECE + 1];
    } specials[WF_SPECIALS] = {
        [WF_BOS] = {KEY("bos_token_id"), {NULL, "<s>", "[CLS]"}},
        [WF_EOS] = {KEY("eos_token_id"), {NULL, "</s>", "[SEP]"}},
        [WF_UNK] = {KEY("unknown_token_id"), {NULL, "<unk>", "[UNK]"}},
        [WF_PAD] = {KEY("padding_token_id"), {NULL, NULL, "[PAD]"}},
        [WF_SEP] = {KEY("seperator_token_id"), {NULL, NULL, "[SEP]"}}, /* sic */
        [WF_MASK] = {KEY("mask_token_id"), {NULL, NULL, "[MASK]"}},
    };
    for (size_t i = 0; i < WF_SPECIALS; i++) {
        const struct wf_value *value = wf_model_value(rules->model, specials[i].key);
        const char *usual = specials[i].usual[rules->algorithm];
        uint64_t id;
        bool is_named = value && wf_value_as_natural(value, &id) && id < rules->vocabulary.count &&
                        !is_ordinary(rules, id);
        if (value && !is_named)
            wf_buffer_printf(assumed, "%s names no special token\n", specials[i].key);
        if (!is_named)
            id = usual ? wf_tokenizer_find(rules, wf_str_of(usual)) : WF_NO_TOKEN;
        rules->special[i] = (uint32_t)id;
        if (id != WF_NO_TOKEN)
            rules->types[id] = WF_TOKEN_CONTROL;
    }
}

static bool read_byte_level(struct wf_tokenizer_rules *rules, struct wf_buffer *assumed,
                            struct wf_error *error)
{
    const struct wf_model *model = rules->model;
    struct wf_str name = wf_tokenizer_text(model, KEY("pre"));
    if (name.bytes == 0 || wf_str_is(name, "default")) {
        if (!wf_str_is(model->architecture, "gpt2") && !wf_str_is(model->architecture, "gptneox"))
            return wf_fail(error, "the file does not name its pre-tokenizer in " KEY("pre"));
        wf_buffer_add_text(assumed, "the pre-tokenizer is GPT-2's\n");
        name = wf_str_of("gpt-2");
    }
    const struct wf_pre_tokenizer *pre = rules->pre_tokenizer = wf_pre_tokenizer_find(name);
    if (!pre)
        return wf_fail(error, "the pre-tokenizer %s is not known", WF_ESCAPED(name));
    if (pre->is_over_characters)
        rules->algorithm = WF_SENTENCEPIECE;
    rules->adds_bos = pre->adds_bos;
    rules->nfc = pre->nfc == WF_NFC_ALWAYS;
    if (!wf_tokenizer_flag(model, KEY("normalizer.nfc"), &rules->nfc) && pre->nfc != WF_NFC_NEVER)
        wf_buffer_printf(assumed, "text is %snormalized to NFC\n", rules->nfc ? "" : "not ");
    return true;
}

static bool read_sentencepiece(struct wf_tokenizer_rules *rules, struct wf_buffer *assumed,
                               struct wf_error *error)
{
    const struct wf_model *model = rules->model;
    struct wf_str scheme = wf_tokenizer_text(model, KEY("metaspace.prepend_scheme"));
    /* llama.cpp runs all but "llama" as BPE, which puts no space in front. */
    rules->adds_space = wf_str_is(wf_tokenizer_text(model, KEY("model")), "llama");
    rules->adds_bos |= !rules->pre_tokenizer;
    wf_tokenizer_flag(model, KEY("add_space_prefix"), &rules->adds_space);
    if (wf_str_is(scheme, "first") || wf_str_is(scheme, "always"))
        rules->space_scheme = scheme;
    else if (scheme.bytes > 0 && !wf_str_is(scheme, "never"))
        return wf_fail(error, "the prepend scheme %s is not known", WF_ESCAPED(scheme));
    if (scheme.bytes > 0 && (rules->pre_tokenizer || rules->adds_space))
        rules->adds_space = rules->space_scheme.bytes > 0;
    else if (rules->adds_space)
        wf_buffer_add_text(assumed, "a space is put before a text even if it starts with one, and "
                                    "after each special token, as llama.cpp does\n");

    rules->strips_after_roles = wf_str_is(model->architecture, "phi3") &&
                                wf_tokenizer_find(rules, wf_str_of("<|user|>")) != WF_NO_TOKEN;
    if (rules->strips_after_roles)
        wf_buffer_add_text(assumed, "white space after <|user|> and its like is dropped\n");
    return true;
}

static bool has_capitals(const struct wf_tokenizer_rules *rules)
{
    for (uint32_t id = 0; id < rules->vocabulary.count; id++) {
        struct wf_str token = rules->vocabulary.tokens[id];
        if (token.bytes == 1 && token.data[0] >= 'A' && token.data[0] <= 'Z')
            return true;
    }
    return false;
}

static bool read_wordpiece(struct wf_tokenizer_rules *rules, struct wf_buffer *assumed,
                           struct wf_error *error)
{
    if (rules->special[WF_SEP] != WF_NO_TOKEN)
        rules->special[WF_EOS] = rules->special[WF_SEP];
    rules->adds_bos = rules->adds_eos = true;
    if (!wf_tokenizer_flag(rules->model, KEY("normalizer.lowercase"), &rules->lowercases)) {
        rules->lowercases = !has_capitals(rules);
        wf_buffer_printf(assumed, "text %s its capitals and accents, since the vocabulary has %s\n",
                         rules->lowercases ? "loses" : "keeps",
                         rules->lowercases ? "no capitals" : "capitals");
    }
    rules->strips_accents = rules->lowercases;
    wf_tokenizer_flag(rules->model, KEY("normalizer.strip_accents"), &rules->strips_accents);
    return rules->special[WF_UNK] != WF_NO_TOKEN ||
           wf_fail(error, "the vocabulary has no token for unknown words");
}

static void read_ends(struct wf_tokenizer_rules *rules, struct wf_buffer *assumed)
{
    /* llama.cpp adds both to WordPiece, whatever the keys say */
    if (rules->algorithm != WF_WORDPIECE) {
        if (!wf_tokenizer_flag(rules->model, KEY("add_bos_token"), &rules->adds_bos) &&
            rules->adds_bos)
            wf_buffer_add_text(assumed, "a text starts with the BOS token\n");
        wf_tokenizer_flag(rules->model, KEY("add_eos_token"), &rules->adds_eos);
    }
    rules->adds_bos &= rules->special[WF_BOS] != WF_NO_TOKEN;
    rules->adds_eos &= rules->special[WF_EOS] != WF_NO_TOKEN;
}

bool wf_tokenizer_rules_read(struct wf_tokenizer_rules *rules, const struct wf_model *model,
                             struct wf_buffer *assumed, struct wf_error *error)
{
    const struct wf_array *tokens = wf_vocabulary_key(model);
    rules->model = model;
    if (!tokens || tokens->count == 0)
        return wf_fail(error, "the file has no vocabulary");
    if (!wf_json_check_size(tokens->elements.left, error) || !read_algorithm(rules, error) ||
        (rules->algorithm == WF_BYTE_LEVEL && !read_byte_level(rules, assumed, error)) ||
        !wf_vocabulary_of_list(&rules->vocabulary, *tokens, error) || !read_types(rules, error) ||
        !index_tokens(rules, assumed, error))
        return false;
    read_specials(rules, assumed);
    if ((rules->algorithm == WF_SENTENCEPIECE && !read_sentencepiece(rules, assumed, error)) ||
        (rules->algorithm == WF_WORDPIECE && !read_wordpiece(rules, assumed, error)))
        return false;
    read_ends(rules, assumed);
    return true;
}

void wf_tokenizer_rules_free(struct wf_tokenizer_rules *rules)
{
    wf_map_free(&rules->ids);
    wf_vocabulary_free(&rules->vocabulary);
}
