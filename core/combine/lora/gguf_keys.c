#include "core/combine/lora/gguf_keys.h"

#include "core/combine/lora/keys.h"
#include "core/combine/lora/tokens.h"
#include "core/model/derived.h"

#include <inttypes.h>
#include <stdlib.h>

#define TOKENS "tokenizer.ggml.tokens"
#define TYPES "tokenizer.ggml.token_type"
#define SCORES "tokenizer.ggml.scores"
#define LOW_LINE "\xe2\x96\x81" /* SentencePiece's space */

/* These are llama.cpp's. */
#define TYPE_CONTROL 3
#define TYPE_USER_DEFINED 4
#define TYPE_UNUSED 5
#define SCORE_OF_ADDED (-1000.0F)

static const struct {
    const char *kind;
    const char *key;
} special_tokens[] = {
    {"bos", "tokenizer.ggml.bos_token_id"},       {"eos", "tokenizer.ggml.eos_token_id"},
    {"unk", "tokenizer.ggml.unknown_token_id"},   {"pad", "tokenizer.ggml.padding_token_id"},
    {"sep", "tokenizer.ggml.seperator_token_id"}, {"mask", "tokenizer.ggml.mask_token_id"},
};

/* The name is borrowed. A derived model has its own copy of each key. */
static bool set_key(struct wf_model *model, const char *name, struct wf_value value,
                    struct wf_error *error)
{
    for (uint32_t i = 0; i < model->key_count; i++)
        if (wf_str_is(model->keys[i]->name.stored, name)) {
            model->keys[i]->value = value;
            return true;
        }
    return wf_model_add_key(model, wf_str_of(name), value, error);
}

/* The three lists of the keys, unpacked. A list that the model lacks is left out again. */
struct list {
    struct entry {
        struct wf_value text;
        struct wf_value type;
        struct wf_value score;
    } * entries;
    uint64_t count;
};

static bool unpack(struct wf_draft *draft, uint64_t count, struct list *list,
                   struct wf_error *error)
{
    struct wf_array texts = wf_array_of(wf_model_value(draft->model, TOKENS));
    struct wf_array types = wf_array_of(wf_model_value(draft->model, TYPES));
    struct wf_array scores = wf_array_of(wf_model_value(draft->model, SCORES));
    if (count > WF_MAX_KEYS)
        return wf_fail(error, "more tokens than the limit of %u", WF_MAX_KEYS);
    *list = (struct list){wf_check_memory(calloc(count + 1, sizeof *list->entries), error), count};
    for (uint64_t id = 0; list->entries && id < count; id++) {
        struct entry *entry = &list->entries[id];
        if (!wf_array_take(&texts, &entry->text)) {
            const char *text = wf_arena_printf(&draft->targets.arena, "[PAD%" PRIu64 "]", id);
            if (!text)
                return wf_fail_memory(error);
            entry->text = (struct wf_value){WF_STRING, .string = wf_str_of(text)};
        }
        struct wf_value stored;
        double type = wf_array_take(&types, &stored) ? wf_number_of(&stored) : NAN;
        double score = wf_array_take(&scores, &stored) ? wf_number_of(&stored) : SCORE_OF_ADDED;
        entry->type =
            (struct wf_value){WF_I32, .integer = fabs(type) < 256 ? (int)type : TYPE_UNUSED};
        entry->score = (struct wf_value){WF_F32, .f32 = (float)score};
    }
    return list->entries != NULL;
}

static bool pack_one(struct wf_model *model, const struct list *list, const char *name,
                     size_t offset, enum wf_type type, struct wf_error *error)
{
    if (!wf_model_value(model, name))
        return true;
    struct wf_buffer bytes = {0};
    for (uint64_t id = 0; id < list->count; id++)
        wf_value_encode(&bytes, (const struct wf_value *)((char *)&list->entries[id] + offset));
    const void *kept = bytes.failed ? wf_check_memory(NULL, error)
                                    : wf_model_copy(model, bytes.data, bytes.bytes, error);
    struct wf_value array = wf_value_array(type, list->count, kept, bytes.bytes);
    wf_buffer_free(&bytes);
    return kept && set_key(model, name, array, error);
}

static bool pack(struct wf_model *model, const struct list *list, struct wf_error *error)
{
    return pack_one(model, list, TOKENS, offsetof(struct entry, text), WF_STRING, error) &&
           pack_one(model, list, TYPES, offsetof(struct entry, type), WF_I32, error) &&
           pack_one(model, list, SCORES, offsetof(struct entry, score), WF_F32, error);
}

static const char *key_of(struct wf_draft *draft, const char *name, struct wf_error *error)
{
    struct wf_str architecture = draft->model->architecture;
    return wf_model_printf(draft->model, error, "%.*s.%s", (int)architecture.bytes,
                           architecture.data, name);
}

bool wf_gguf_resize_vocabulary(struct wf_draft *draft, uint64_t tokens, struct wf_error *error)
{
    struct wf_model *model = draft->model;
    const char *size = key_of(draft, "vocab_size", error);
    struct list list = {0};
    bool ok = size &&
              (!wf_vocabulary_key(model) ||
               (unpack(draft, tokens, &list, error) && pack(model, &list, error))) &&
              (!wf_model_value(model, size) ||
               set_key(model, size, (struct wf_value){WF_U32, .natural = tokens}, error));
    free(list.entries);
    return ok;
}

/* The converter writes spaces for SentencePiece's, and marks WordPiece's words as SentencePiece. */
static bool is_same_token(struct wf_str stored, struct wf_str text, bool is_word_piece)
{
    if (is_word_piece && !wf_str_equal(stored, text) && !wf_str_strip_prefix(&text, "##"))
        wf_str_strip_prefix(&stored, LOW_LINE);
    while (stored.bytes > 0 && text.bytes > 0) {
        if (*stored.data != ' ' || !wf_str_strip_prefix(&text, LOW_LINE)) {
            if (*stored.data != *text.data)
                return false;
            text = (struct wf_str){text.data + 1, text.bytes - 1};
        }
        stored = (struct wf_str){stored.data + 1, stored.bytes - 1};
    }
    return stored.bytes == text.bytes;
}

/* Returns whether any was new. A token past the end of the tables cannot be used, and is left out.
 */
static bool add_tokens(struct list *list, const struct wf_token_list *tokens, bool is_word_piece)
{
    bool has_changed = false;
    WF_JSON_EACH(token, tokens->added) {
        struct wf_str text = wf_json_string(wf_json_get(token, "content"));
        uint64_t id;
        if (!wf_added_token_id(token, &id) || id >= list->count ||
            is_same_token(list->entries[id].text.string, text, is_word_piece))
            continue;
        list->entries[id].text.string = text;
        list->entries[id].type.integer =
            wf_json_is_true(wf_json_get(token, "special")) ? TYPE_CONTROL : TYPE_USER_DEFINED;
        list->entries[id].score.f32 = SCORE_OF_ADDED;
        has_changed = true;
    }
    return has_changed;
}

static bool check_tokens(struct wf_draft *draft, const struct list *list,
                         const struct wf_vocabulary *vocabulary, bool is_word_piece,
                         struct wf_error *error)
{
    for (uint32_t id = 0; id < vocabulary->count && id < list->count; id++)
        if (vocabulary->tokens[id].data &&
            !is_same_token(list->entries[id].text.string, vocabulary->tokens[id], is_word_piece))
            return wf_draft_withhold(draft, error,
                                     "the adapter's tokenizer is not the base's with added tokens: "
                                     "it differs in token %" PRIu32 "; merge it into a checkpoint",
                                     id);
    return true;
}

static bool set_special_id(struct wf_draft *draft, const struct list *list,
                           struct wf_token_list *tokens, const struct wf_model *adapter,
                           size_t index, struct wf_error *error)
{
    struct wf_str text;
    uint64_t id;
    if (!wf_special_token(adapter, special_tokens[index].kind, &tokens->arena, &text, error))
        return false;
    if (text.bytes == 0)
        return true;
    if (!wf_token_list_find(tokens, text, &id))
        for (id = 0; id < list->count && !wf_str_equal(list->entries[id].text.string, text);)
            id++;
    if (id < list->count)
        return set_key(draft->model, special_tokens[index].key,
                       (struct wf_value){WF_U32, .natural = id}, error);
    return strcmp(special_tokens[index].kind, "eos") != 0 ||
           wf_draft_withhold(draft, error, "the adapter's EOS token %s is not in the vocabulary",
                             WF_ESCAPED(text));
}

static bool take_tokens(struct wf_draft *draft, const struct wf_model *adapter, bool is_resized,
                        struct wf_error *error)
{
    struct wf_model *model = draft->model;
    bool is_word_piece =
        wf_str_is(wf_text_of(wf_model_value(model, "tokenizer.ggml.model")), "bert");
    struct wf_token_list tokens;
    struct list list = {0};
    bool ok = wf_token_list_read(&tokens, adapter, error) &&
              unpack(draft, wf_vocabulary_key(model)->count, &list, error) &&
              (!add_tokens(&list, &tokens, is_word_piece) || pack(model, &list, error)) &&
              check_tokens(draft, &list, &tokens.vocabulary, is_word_piece, error);
    if (ok && is_resized && tokens.vocabulary.count == 0)
        ok = wf_draft_withhold(draft, error,
                               "the adapter resizes the vocabulary, and has no tokenizer.json to "
                               "tell its tokens; merge it into a checkpoint");
    for (size_t i = 0; ok && i < WF_COUNT(special_tokens); i++)
        ok = set_special_id(draft, &list, &tokens, adapter, i, error);
    free(list.entries);
    wf_token_list_free(&tokens);
    return ok;
}

static bool take_template(struct wf_draft *draft, const struct wf_model *adapter,
                          struct wf_error *error)
{
    const struct wf_value *template = wf_model_value(adapter, "chat_template");
    template = template ? template : wf_model_value(adapter, "tokenizer_config.chat_template");
    if (wf_is_off(template))
        return true;
    struct wf_array named = wf_array_of(template);
    wf_model_remove_keys(draft->model, "tokenizer.chat_template");
    if (template->type == WF_STRING)
        return set_key(draft->model, "tokenizer.chat_template", *template, error);

    /* Older tokenizers have a list of objects, each with a name and a template. */
    for (struct wf_value element; wf_array_take(&named, &element);) {
        const struct wf_json *object;
        if (!wf_object_of(&element, &draft->model->arena, &object, error))
            return false;
        struct wf_str name = wf_json_string(wf_json_get(object, "name"));
        bool is_default = wf_str_is(name, "default");
        const char *key =
            wf_model_printf(draft->model, error, "tokenizer.chat_template%s%s",
                            is_default ? "" : ".", is_default ? "" : WF_ESCAPED(name));
        struct wf_value text = {WF_STRING,
                                .string = wf_json_string(wf_json_get(object, "template"))};
        if (!key || !wf_model_add_key(draft->model, wf_str_of(key), text, error))
            return false;
    }
    return true;
}

bool wf_gguf_take_tokenizer(struct wf_draft *draft, const struct wf_model *adapter, bool is_resized,
                            struct wf_error *error)
{
    static const char *const switches[][2] = {
        {"tokenizer_config.add_bos_token", "tokenizer.ggml.add_bos_token"},
        {"tokenizer_config.add_eos_token", "tokenizer.ggml.add_eos_token"},
    };
    for (size_t i = 0; i < WF_COUNT(switches); i++) {
        const struct wf_value *value = wf_model_value(adapter, switches[i][0]);
        if (value && value->type == WF_BOOL &&
            !set_key(draft->model, switches[i][1], *value, error))
            return false;
    }
    bool has_tokenizer = wf_side_file_find(adapter->side_files, WF_HF_TOKENIZER) ||
                         wf_side_file_find(adapter->side_files, WF_HF_TOKENIZER_CONFIG);
    return take_template(draft, adapter, error) &&
           (!has_tokenizer || !wf_vocabulary_key(draft->model) ||
            take_tokens(draft, adapter, is_resized, error));
}

bool wf_gguf_check_config(struct wf_draft *draft, const struct wf_model *adapter,
                          struct wf_error *error)
{
    static const struct {
        const char *setting;
        const char *key;
    } rope[] = {
        {"config.rope_theta", "rope.freq_base"},
        {"config.rope_parameters.rope_theta", "rope.freq_base"},
        {"config.rope_scaling.factor", "rope.scaling.factor"},
        {"config.rope_parameters.factor", "rope.scaling.factor"},
    };
    uint32_t index;
    bool has_table =
        wf_model_find_tensor(wf_model_before_renaming(draft->base), "rope_freqs.weight", &index);
    for (size_t i = 0; i < WF_COUNT(rope); i++) {
        const char *key = key_of(draft, rope[i].key, error);
        if (!key)
            return false;
        bool is_factor = wf_str_ends_with(wf_str_of(key), "factor");
        double trained = wf_number_of(wf_model_value(adapter, rope[i].setting));
        double stored = wf_number_of(wf_model_value(draft->model, key));
        stored = isnan(stored) && is_factor && !has_table ? 1 : stored;
        if (fabs(trained - stored) > 1e-6 * fabs(stored))
            return wf_draft_withhold(draft, error,
                                     "the adapter was trained with a %s of %g, and the base has "
                                     "%g; merge it into a checkpoint",
                                     rope[i].setting, trained, stored);
    }
    return true;
}
