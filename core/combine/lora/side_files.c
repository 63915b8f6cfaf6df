#include "core/combine/lora/side_files.h"

#include "core/base/text.h"
#include "core/combine/lora/gguf_keys.h"
#include "core/combine/lora/keys.h"
#include "core/combine/lora/tokens.h"
#include "core/convert/edit_config.h"
#include "core/model/derived.h"

#include <inttypes.h>

/* These say how the base is stored, or follow from the tensors. A trainer turns use_cache off. */
#define KEPT_SETTINGS                                                                              \
    "architectures auto_map tie_word_embeddings vocab_size use_cache dtype torch_dtype "           \
    "quantization quantization_config compression_config _name_or_path"

/* If an adapter has any file of `signs`, it replaces all of `files`: the base's would override it.
 */
static const struct {
    const char *signs;
    const char *files;
} groups[] = {
    {WF_VOCABULARY_FILES, WF_VOCABULARY_FILES " merges.txt target.spm added_tokens.json"},
    {WF_HF_TOKENIZER_CONFIG, "special_tokens_map.json"},
    {"chat_template.jinja chat_template.json", "chat_template.jinja chat_template.json"},
};

static bool has_any(const struct wf_model *model, const char *names)
{
    for (const struct wf_side_file *file = model->side_files; file; file = file->next)
        if (wf_is_among(wf_str_of(file->name), names))
            return true;
    return false;
}

static bool is_replaced(const struct wf_model *adapter, const char *name)
{
    bool replaces = has_any(adapter, name);
    for (size_t i = 0; i < WF_COUNT(groups); i++)
        replaces |=
            wf_is_among(wf_str_of(name), groups[i].files) && has_any(adapter, groups[i].signs);
    return replaces || (wf_str_starts_with(wf_str_of(name), "chat_template.") &&
                        !wf_is_off(wf_model_value(adapter, "tokenizer_config.chat_template")));
}

static bool has_same(const struct wf_json *a, const struct wf_json *b, const char *name)
{
    a = wf_json_get(a, name);
    b = wf_json_get(b, name);
    return wf_str_equal(wf_json_string(a), wf_json_string(b)) &&
           wf_str_equal(wf_json_spelling(a), wf_json_spelling(b));
}

bool wf_take_config(struct wf_draft *draft, const struct wf_adapter *adapter,
                    struct wf_error *error)
{
    const struct wf_json *own = draft->model->config;
    const struct wf_json *other = adapter->model->config;
    if (!other)
        return true;
    if (wf_model_is_gguf(draft->model))
        return wf_gguf_check_config(draft, adapter->model, error);
    return !own || !has_same(own, other, "model_type") || !has_same(own, other, "hidden_size") ||
           !has_same(own, other, "num_hidden_layers") ||
           wf_config_replace(draft->model, other, KEPT_SETTINGS, error);
}

/* Appends `id` as JSON, or nothing if `old` has it. A list has each token that ends a turn. */
static void spell_ids(struct wf_buffer *out, const struct wf_value *old, uint64_t id)
{
    struct wf_array others = wf_array_of(old);
    bool is_list = others.count > 1;
    bool is_there = wf_number_of(old) == (double)id;
    wf_buffer_printf(out, "%s%" PRIu64, is_list ? "[" : "", id);
    for (struct wf_value other; wf_array_take(&others, &other);) {
        uint64_t other_id;
        is_there |= wf_number_of(&other) == (double)id;
        if (is_list && wf_value_as_natural(&other, &other_id))
            wf_buffer_printf(out, ", %" PRIu64, other_id);
    }
    wf_buffer_add_text(out, is_list ? "]" : "");
    out->bytes = is_there ? 0 : out->bytes;
}

static bool set_id(struct wf_draft *draft, const char *file, const char *kind, uint64_t id,
                   struct wf_error *error)
{
    struct wf_model *model = draft->model;
    const char *prefix = wf_side_file_kind_named(file)->key;
    const char *key = wf_model_printf(model, error, "%s%s_token_id", prefix, kind);
    if (!key)
        return false;
    struct wf_buffer text = {0};
    spell_ids(&text, wf_model_value(model, key), id);
    bool is_needed = text.bytes > 0;
    wf_buffer_add_char(&text, '\0');
    const char *name = key + strlen(prefix);
    bool ok = text.failed
                  ? wf_fail_memory(error)
                  : !is_needed || (strcmp(file, WF_HF_CONFIG) == 0
                                       ? wf_config_set(model, name, text.data, error)
                                       : wf_side_file_set(model, file, name, text.data, error));
    wf_buffer_free(&text);
    return ok;
}

struct lookup {
    struct wf_draft *draft;
    const struct wf_model *adapter;
    bool is_resized;
    bool is_read;
    struct wf_token_list tokens;
};

/* The tokenizer is read only if a special token may have moved. */
static bool follow_token(struct lookup *lookup, const char *kind, struct wf_error *error)
{
    struct wf_draft *draft = lookup->draft;
    struct wf_str old, text;
    if (!wf_special_token(draft->base, kind, &draft->targets.arena, &old, error) ||
        !wf_special_token(lookup->adapter, kind, &draft->targets.arena, &text, error))
        return false;
    bool is_same = wf_str_equal(old, text);
    if (text.bytes == 0 || (is_same && !lookup->is_resized))
        return true;
    if (!lookup->is_read) {
        lookup->is_read = true;
        bool has_own = has_any(lookup->adapter, WF_VOCABULARY_FILES) ||
                       !has_any(draft->model, WF_HF_TOKENIZER);
        if (!wf_token_list_read(&lookup->tokens, has_own ? lookup->adapter : draft->model, error))
            return false;
    }
    uint64_t id;
    if (wf_token_list_find(&lookup->tokens, text, &id))
        return set_id(draft, WF_HF_CONFIG, kind, id, error) &&
               set_id(draft, WF_HF_GENERATION, kind, id, error);
    return is_same || old.bytes == 0 || strcmp(kind, "eos") != 0 ||
           wf_draft_withhold(draft, error,
                             "the adapter's EOS token is %s, and its files do not give that an id",
                             WF_ESCAPED(text));
}

/* modules.json lists the folders of sentence-transformers, such as 1_Pooling. */
static bool take_modules(struct wf_draft *draft, const struct wf_model *adapter,
                         struct wf_error *error)
{
    if (!has_any(adapter, WF_HF_MODULES))
        return true;
    for (const struct wf_side_file *file = adapter->side_files; file; file = file->next) {
        bool is_module = wf_glob_matches("[0-9]*_*/*", file->name, 0) ||
                         wf_is_among(wf_str_of(file->name),
                                     "config_sentence_transformers.json sentence_bert_config.json");
        if (is_module && !wf_model_take_side_file(draft->model, adapter, file->name, error))
            return false;
    }
    return true;
}

static bool take_files(struct wf_draft *draft, const struct wf_model *adapter, bool is_resized,
                       struct wf_error *error)
{
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)); i++)
        if (kind->in_hf_folder && is_replaced(adapter, kind->name) &&
            !wf_model_take_side_file(draft->model, adapter, kind->name, error))
            return false;
    struct lookup lookup = {draft, adapter, .is_resized = is_resized};
    bool ok = take_modules(draft, adapter, error) && follow_token(&lookup, "bos", error) &&
              follow_token(&lookup, "eos", error) && follow_token(&lookup, "pad", error);
    wf_token_list_free(&lookup.tokens);
    return ok;
}

bool wf_take_tokenizers(struct wf_draft *draft, const struct wf_adapter *adapters, size_t count,
                        uint64_t tokens, struct wf_error *error)
{
    bool is_gguf = wf_model_is_gguf(draft->model);
    if (is_gguf && tokens > 0 && !wf_gguf_resize_vocabulary(draft, tokens, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (adapters[i].library != WF_LIBRARY_GGUF && (is_gguf || draft->model->config) &&
            !(is_gguf ? wf_gguf_take_tokenizer : take_files)(draft, adapters[i].model, tokens > 0,
                                                             error))
            return false;
    return true;
}
