#include "core/convert/tokenizer/tokenizer.h"

#include "core/base/escape.h"
#include "core/convert/tokenizer/merges.h"

#define MARK "'" WF_SPACE_MARK "'"
#define BYTE_LEVEL                                                                                 \
    "{'type': 'ByteLevel', 'add_prefix_space': false, 'trim_offsets': true, 'use_regex': false}"
#define MARK_SPACES "{'type': 'Replace', 'pattern': {'String': ' '}, 'content': " MARK "}"

/*
 * Appends JSON, which `form` spells with single quotes. It takes arguments for $s, a struct wf_str
 * that becomes a string; $u, a uint32_t; and $b, a bool.
 */
static void put(struct wf_buffer *out, const char *form, ...)
{
    va_list arguments;
    va_start(arguments, form);
    for (; *form; form++) {
        if (*form != '$')
            wf_buffer_add(out, *form == '\'' ? "\"" : form, 1);
        else if (*++form == 's')
            wf_escape_json(out, va_arg(arguments, struct wf_str));
        else if (*form == 'u')
            wf_buffer_add_decimal(out, va_arg(arguments, uint32_t));
        else
            wf_buffer_add_text(out, va_arg(arguments, int) ? "true" : "false");
    }
    va_end(arguments);
}

/* Ends a list in which a comma follows every item. */
static void end_list(struct wf_buffer *out, const char *form)
{
    if (wf_str_ends_with((struct wf_str){out->data, out->bytes}, ","))
        out->bytes--;
    put(out, form);
}

static struct wf_str special_text(const struct wf_tokenizer_rules *rules, enum wf_special which)
{
    return rules->vocabulary.tokens[rules->special[which]];
}

static void put_special(struct wf_buffer *out, const struct wf_tokenizer_rules *rules,
                        const char *name, enum wf_special which)
{
    if (rules->special[which] == WF_NO_TOKEN)
        put(out, "$s: null,", wf_str_of(name));
    else
        put(out, "$s: $s,", wf_str_of(name), special_text(rules, which));
}

/* The tokenizer finds added tokens in a text before it normalizes or splits it. */
static void put_added_tokens(struct wf_buffer *out, const struct wf_tokenizer_rules *rules)
{
    put(out, "'added_tokens': [");
    for (uint32_t id = 0; id < rules->vocabulary.count; id++) {
        struct wf_str text = rules->vocabulary.tokens[id];
        uint8_t type = rules->types[id];
        bool is_special = type == WF_TOKEN_UNKNOWN || type == WF_TOKEN_CONTROL;
        if ((!is_special && type != WF_TOKEN_USER_DEFINED) || text.bytes == 0)
            continue;
        bool strips = rules->strips_after_roles && wf_str_starts_with(text, "<|") &&
                      !wf_str_is(text, "<|endoftext|>");
        put(out,
            "\n{'id': $u, 'content': $s, 'single_word': false, 'lstrip': false, 'rstrip': $b, "
            "'normalized': false, 'special': $b},",
            id, text, strips, is_special);
    }
    end_list(out, "\n],\n");
}

static void put_byte_level(struct wf_buffer *out, const struct wf_tokenizer_rules *rules)
{
    put(out, rules->nfc ? "'normalizer': {'type': 'NFC'},\n" : "'normalizer': null,\n");
    put(out, "'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [");
    for (size_t i = 0; i < WF_MOST_SPLITS && rules->pre_tokenizer->splits[i]; i++)
        put(out,
            "{'type': 'Split', 'pattern': {'Regex': $s}, 'behavior': 'Isolated', 'invert': "
            "false}, ",
            wf_str_of(rules->pre_tokenizer->splits[i]));
    put(out, BYTE_LEVEL "]},\n'decoder': " BYTE_LEVEL ",\n");
    put(out, "'model': {'type': 'BPE', 'ignore_merges': $b,", rules->pre_tokenizer->ignores_merges);
}

static void put_sentencepiece(struct wf_buffer *out, const struct wf_tokenizer_rules *rules)
{
    if (!rules->adds_space)
        put(out, "'normalizer': " MARK_SPACES ",\n'pre_tokenizer': null,\n");
    else if (rules->space_scheme.bytes == 0)
        put(out, "'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'Prepend', "
                 "'prepend': " MARK "}, " MARK_SPACES "]},\n'pre_tokenizer': null,\n");
    else
        put(out,
            "'normalizer': null,\n'pre_tokenizer': {'type': 'Metaspace', 'replacement': " MARK
            ", 'prepend_scheme': $s, 'split': false},\n",
            rules->space_scheme);
    put(out, "'decoder': {'type': 'Sequence', 'decoders': [{'type': 'Replace', 'pattern': "
             "{'String': " MARK "}, 'content': ' '}, {'type': 'ByteFallback'}, {'type': 'Fuse'}");
    if (rules->adds_space)
        put(out, ", {'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 0}");
    put(out, "]},\n'model': {'type': 'BPE', 'byte_fallback': true, 'fuse_unk': true, ");
    put_special(out, rules, "unk_token", WF_UNK);
}

static void put_wordpiece(struct wf_buffer *out, const struct wf_tokenizer_rules *rules)
{
    put(out,
        "'normalizer': {'type': 'BertNormalizer', 'clean_text': true, 'handle_chinese_chars': "
        "true, 'strip_accents': $b, 'lowercase': $b},\n"
        "'pre_tokenizer': {'type': 'BertPreTokenizer'},\n"
        "'decoder': {'type': 'WordPiece', 'prefix': '##', 'cleanup': true},\n"
        "'model': {'type': 'WordPiece', 'continuing_subword_prefix': '##', "
        "'max_input_chars_per_word': 100, ",
        rules->strips_accents, rules->lowercases);
    put_special(out, rules, "unk_token", WF_UNK);
}

/* One text of a template: the first, or the second of a pair. */
static void put_sequence(struct wf_buffer *out, const struct wf_tokenizer_rules *rules,
                         uint32_t index)
{
    static const char special[] = "{'SpecialToken': {'id': $s, 'type_id': $u}},";
    if (rules->adds_bos && (index == 0 || rules->algorithm != WF_WORDPIECE))
        put(out, special, special_text(rules, WF_BOS), index);
    put(out, "{'Sequence': {'id': $s, 'type_id': $u}},", wf_str_of(index ? "B" : "A"), index);
    if (rules->adds_eos)
        put(out, special, special_text(rules, WF_EOS), index);
}

static void put_post_processor(struct wf_buffer *out, const struct wf_tokenizer_rules *rules)
{
    put(out, "'post_processor': {'type': 'TemplateProcessing', 'single': [");
    put_sequence(out, rules, 0);
    end_list(out, "], 'pair': [");
    put_sequence(out, rules, 0);
    put_sequence(out, rules, 1);
    end_list(out, "], 'special_tokens': {");
    bool is_one_token = rules->adds_bos && rules->special[WF_BOS] == rules->special[WF_EOS];
    for (enum wf_special which = WF_BOS; which <= WF_EOS; which++) {
        if (which == WF_BOS ? !rules->adds_bos : !rules->adds_eos || is_one_token)
            continue;
        struct wf_str text = special_text(rules, which);
        put(out, "$s: {'id': $s, 'ids': [$u], 'tokens': [$s]},", text, text, rules->special[which],
            text);
    }
    end_list(out, "}},\n");
}

/* As "left right", which every version of the tokenizers library reads. */
static void put_merges(struct wf_buffer *out, const struct wf_tokenizer_rules *rules,
                       const struct wf_buffer *pairs)
{
    put(out, ", 'merges': [");
    for (size_t i = 0; i < pairs->bytes / sizeof(struct wf_merge_pair); i++) {
        const struct wf_merge_pair *pair = (const struct wf_merge_pair *)pairs->data + i;
        wf_buffer_add_char(out, '\n');
        wf_escape_json(out, rules->vocabulary.tokens[pair->left]);
        size_t seam = out->bytes - 1;
        wf_escape_json(out, rules->vocabulary.tokens[pair->right]);
        if (!out->failed) { /* the two quotes in the middle become one space */
            out->data[seam] = ' ';
            out->bytes--;
            memmove(out->data + seam + 1, out->data + seam + 2, out->bytes - seam - 1);
        }
        wf_buffer_add_char(out, ',');
    }
    end_list(out, "\n]");
}

/* Each algorithm writes its own members, and leaves the object "model" open. */
static void put_steps(struct wf_buffer *out, const struct wf_tokenizer_rules *rules)
{
    static void (*const put_own[])(struct wf_buffer *, const struct wf_tokenizer_rules *) = {
        [WF_BYTE_LEVEL] = put_byte_level,
        [WF_SENTENCEPIECE] = put_sentencepiece,
        [WF_WORDPIECE] = put_wordpiece,
    };
    put_post_processor(out, rules);
    put_own[rules->algorithm](out, rules);
}

void wf_tokenizer_write_steps(const struct wf_tokenizer_rules *rules, struct wf_buffer *out)
{
    put(out, "{");
    put_steps(out, rules);
    put(out, " 'vocab': null}}");
}

static void put_tokenizer(struct wf_buffer *out, const struct wf_tokenizer_rules *rules,
                          const struct wf_buffer *pairs)
{
    put(out, "{\n'version': '1.0',\n'truncation': null,\n'padding': null,\n");
    put_added_tokens(out, rules);
    put_steps(out, rules);
    put(out, " 'vocab': {");
    for (uint32_t id = 0; id < rules->vocabulary.count; id++)
        put(out, "\n$s: $u,", rules->vocabulary.tokens[id], id);
    end_list(out, "\n}");
    if (rules->algorithm != WF_WORDPIECE)
        put_merges(out, rules, pairs);
    put(out, "}\n}\n");
}

/* Templates other than the default one are the keys tokenizer.chat_template.NAME. */
static void put_chat_templates(struct wf_buffer *out, const struct wf_model *model)
{
    static const char prefix[] = "tokenizer.chat_template.";
    static const char entry[] = "\n    {'name': $s, 'template': $s},";
    const size_t skipped = sizeof prefix - 1;
    struct wf_str usual = wf_tokenizer_text(model, "tokenizer.chat_template");
    if (!wf_model_value(model, "tokenizer.chat_templates")) {
        if (usual.bytes > 0)
            put(out, "\n  'chat_template': $s,", usual);
        return;
    }
    put(out, "\n  'chat_template': [");
    if (usual.bytes > 0)
        put(out, entry, wf_str_of("default"), usual);
    for (uint32_t i = 0; i < model->key_count; i++) {
        const struct wf_key *key = model->keys[i];
        struct wf_str name = key->name.stored;
        if (wf_str_starts_with(name, prefix) && key->value.type == WF_STRING)
            put(out, entry, (struct wf_str){name.data + skipped, name.bytes - skipped},
                key->value.string);
    }
    end_list(out, "\n  ],");
}

static void put_context_length(struct wf_buffer *out, const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->key_count; i++) {
        struct wf_str name = model->keys[i]->name.stored;
        uint64_t length;
        if (wf_str_strip_suffix(&name, ".context_length") &&
            wf_str_equal(name, model->architecture) &&
            wf_value_as_natural(&model->keys[i]->value, &length) && length <= UINT32_MAX)
            put(out, "\n  'model_max_length': $u,", (uint32_t)length);
    }
}

/* The generic class takes tokenizer.json as it is, where a model's own would rebuild parts of it.
 */
static void put_config(struct wf_buffer *out, const struct wf_tokenizer_rules *rules)
{
    bool is_bert = rules->algorithm == WF_WORDPIECE;
    const char *const names[WF_SPECIALS] = {
        [WF_BOS] = is_bert ? "cls_token" : "bos_token",
        [WF_EOS] = is_bert ? NULL : "eos_token",
        [WF_UNK] = "unk_token",
        [WF_PAD] = "pad_token",
        [WF_SEP] = "sep_token",
        [WF_MASK] = "mask_token",
    };
    put(out, "{\n  'tokenizer_class': 'PreTrainedTokenizerFast',\n"
             "  'clean_up_tokenization_spaces': false,\n  'model_input_names': ['input_ids', ");
    put(out, is_bert ? "'token_type_ids', 'attention_mask']," : "'attention_mask'],");
    put_context_length(out, rules->model);
    for (enum wf_special which = WF_BOS; which < WF_SPECIALS; which++) {
        if (names[which]) {
            put(out, "\n  ");
            put_special(out, rules, names[which], which);
        }
    }
    put_chat_templates(out, rules->model);
    end_list(out, "\n}\n");
}

/* With no `tokenizer`, it only checks. */
static bool rebuild(const struct wf_model *model, struct wf_buffer *tokenizer,
                    struct wf_buffer *config, struct wf_buffer *assumed, struct wf_error *error)
{
    struct wf_tokenizer_rules rules = {0};
    struct wf_buffer pairs = {0};
    bool ok = wf_tokenizer_rules_read(&rules, model, assumed, error) &&
              (rules.algorithm == WF_WORDPIECE || wf_merges_find(&rules, &pairs, error));
    if (ok && tokenizer) {
        put_tokenizer(tokenizer, &rules, &pairs);
        put_config(config, &rules);
        ok = (!tokenizer->failed && !config->failed) || wf_fail_memory(error);
    }
    wf_buffer_free(&pairs);
    wf_tokenizer_rules_free(&rules);
    return ok && (!assumed->failed || wf_fail_memory(error));
}

bool wf_tokenizer_check(const struct wf_model *model, struct wf_buffer *assumed,
                        struct wf_error *error)
{
    return rebuild(model, NULL, NULL, assumed, error);
}

bool wf_tokenizer_write(const struct wf_model *model, struct wf_buffer *tokenizer,
                        struct wf_buffer *config, struct wf_error *error)
{
    struct wf_buffer assumed = {0};
    bool ok = rebuild(model, tokenizer, config, &assumed, error);
    wf_buffer_free(&assumed);
    return ok;
}
