/* Finds the files or keys of a model's tokenizer, and reads them as transformers would. */
#include "core/base/text.h"
#include "core/convert/tokenizer/read/readers.h"

#define GGUF_TEMPLATE "tokenizer.chat_template"

/* tokenizer_config.json may override what tokenizer.json says of these. */
static const char *const overrides[] = {"add_bos_token", "add_eos_token", "do_lower_case"};

struct loader {
    struct wf_tokenizer *tokenizer;
    const struct wf_model *model;
    const struct wf_cancel *cancel;
    struct wf_arena trees;
    struct wf_error *error;
};

typedef bool file_reader(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                         struct wf_error *error);

static bool has_file(const struct wf_model *model, const char *name)
{
    const struct wf_side_file *file = model->side_files;
    while (file && strcmp(file->name, name) != 0)
        file = file->next;
    return file != NULL;
}

/* A file that is absent is no failure. */
static bool read_file(struct loader *loader, const char *name, file_reader *read)
{
    struct wf_buffer text;
    if (!has_file(loader->model, name))
        return true;
    loader->tokenizer->exists = true;
    if (!wf_read_side_file(loader->model, name, loader->cancel, &text, loader->error))
        return false;
    bool ok =
        read(loader->tokenizer, &text, loader->error) || wf_fail_in(loader->error, "%s", name);
    wf_buffer_free(&text);
    return ok;
}

/* `*object` is NULL for a file that is absent. */
static bool parse_file(struct loader *loader, const char *name, const struct wf_json **object)
{
    struct wf_buffer text;
    *object = NULL;
    if (!has_file(loader->model, name))
        return true;
    if (!wf_read_side_file(loader->model, name, loader->cancel, &text, loader->error))
        return false;
    *object = wf_json_parse((struct wf_str){text.data, text.bytes}, &loader->trees, loader->error);
    wf_buffer_free(&text);
    return *object || wf_fail_in(loader->error, "%s", name);
}

static bool read_vocabulary(struct loader *loader)
{
    static const struct {
        const char *name;
        file_reader *read;
    } files[] = {
        {WF_HF_TOKENIZER, wf_read_tokenizer_json}, {"vocab.json", wf_read_vocab_json},
        {"vocab.txt", wf_read_vocab_txt},          {"tokenizer.model", wf_read_sentencepiece},
        {"spiece.model", wf_read_sentencepiece},
    };
    for (size_t i = 0; i < WF_COUNT(files); i++)
        if (has_file(loader->model, files[i].name))
            return read_file(loader, files[i].name, files[i].read) &&
                   (files[i].read != wf_read_vocab_json ||
                    read_file(loader, "merges.txt", wf_read_merges_txt));
    return true;
}

/* A token is its text, or an object with that as its content. */
static struct wf_str text_of_token(const struct wf_json *token)
{
    return wf_json_string(wf_json_is_object(token) ? wf_json_get(token, "content") : token);
}

/* An entry that contradicts tokenizer.json becomes a part, so that neither hides the other. */
static bool add_configured(struct loader *loader, const struct wf_json *entry)
{
    struct wf_tokenizer *tokenizer = loader->tokenizer;
    uint64_t id;
    if (!wf_str_to_natural(wf_json_name(entry), &id))
        return true;
    struct wf_str known = wf_token_text(tokenizer, id);
    if (!known.data || wf_str_equal(known, text_of_token(entry)))
        return wf_add_token(tokenizer, id, entry, loader->error);
    struct wf_buffer name = {0}, text = {0};
    wf_buffer_printf(&name, "added_tokens_decoder.%s", wf_json_name(entry).data);
    wf_buffer_add_text(&text, text_of_token(entry).data);
    wf_settings_add(&tokenizer->parts, wf_tokenizer_keep(tokenizer, &name),
                    wf_text_value(wf_tokenizer_keep(tokenizer, &text)));
    return true;
}

static bool read_added_tokens(struct loader *loader, const struct wf_json *config)
{
    struct wf_tokenizer *tokenizer = loader->tokenizer;
    const struct wf_json *decoder = wf_json_get(config, "added_tokens_decoder");
    const struct wf_json *listed = NULL;
    if (tokenizer->vocabulary.count == 0)
        return true;
    WF_JSON_EACH(entry, decoder)
        if (!add_configured(loader, entry))
            return false;
    if (!decoder && !parse_file(loader, "added_tokens.json", &listed))
        return false;
    WF_JSON_EACH(entry, listed) {
        uint64_t id;
        if (!wf_json_natural(entry, &id) || wf_token_text(tokenizer, id).data)
            continue;
        if (!wf_vocabulary_put(&tokenizer->vocabulary, id, wf_json_name(entry), loader->error))
            return false;
        wf_token_set_flags(tokenizer, id, WF_IS_ADDED);
    }
    return true;
}

/* special_tokens_map.json is older, and transformers lets it win unless the config is new. */
static bool read_specials(struct loader *loader, const struct wf_json *config)
{
    struct wf_tokenizer *tokenizer = loader->tokenizer;
    const struct wf_json *files[2] = {config};
    bool is_new = wf_json_get(config, "added_tokens_decoder") != NULL;
    if (!parse_file(loader, "special_tokens_map.json", &files[1]))
        return false;
    for (size_t i = 0; i < WF_SPECIALS; i++) {
        struct wf_str text = text_of_token(wf_json_get(files[!is_new], wf_special_names[i]));
        if (text.bytes == 0)
            text = text_of_token(wf_json_get(files[is_new], wf_special_names[i]));
        uint32_t id = tokenizer->special[i] = wf_token_find(tokenizer, text);
        if (id != WF_NO_TOKEN) {
            wf_token_set_flags(tokenizer, id,
                               wf_token_flags(tokenizer, id) | WF_IS_ADDED | WF_IS_SPECIAL);
        } else if (text.bytes > 0) {
            struct wf_buffer copy = {0};
            wf_buffer_add(&copy, text.data, text.bytes);
            wf_settings_add(&tokenizer->parts, wf_str_of(wf_special_names[i]),
                            wf_text_value(wf_tokenizer_keep(tokenizer, &copy)));
        }
    }
    return true;
}

static void read_overrides(struct wf_tokenizer *tokenizer, const struct wf_json *config)
{
    struct wf_setting *parts = (void *)tokenizer->parts.items.data;
    for (size_t i = 0; i < tokenizer->parts.items.bytes / sizeof *parts; i++)
        for (size_t j = 0; j < WF_COUNT(overrides); j++) {
            const struct wf_json *stated = wf_json_get(config, overrides[j]);
            if (!wf_json_is_bool(stated) || !wf_str_is(parts[i].name, overrides[j]))
                continue;
            tokenizer->is_overridden |= parts[i].value.natural != wf_json_is_true(stated);
            parts[i].value = wf_bool_value(wf_json_is_true(stated));
        }
}

/* Jinja reads every kind of line end as one, and drops the last. */
static void add_template(struct wf_tokenizer *tokenizer, struct wf_str name, struct wf_str text)
{
    struct wf_buffer whole = {0}, saved = {0}, copy = {0};
    wf_buffer_add(&saved, text.data, text.bytes);
    wf_buffer_add_text(&whole, "chat_template");
    if (name.bytes > 0 && !wf_str_is(name, "default"))
        wf_buffer_printf(&whole, ".%.*s", (int)name.bytes, name.data);
    for (size_t i = 0; i < text.bytes; i++)
        if (text.data[i] != '\r' || i + 1 == text.bytes || text.data[i + 1] != '\n')
            wf_buffer_add_char(&copy, text.data[i]);
    struct wf_str kept = wf_tokenizer_keep(tokenizer, &copy);
    wf_str_strip_suffix(&kept, "\n");
    name = wf_tokenizer_keep(tokenizer, &whole);
    wf_settings_add(&tokenizer->templates, name, wf_text_value(kept));
    wf_settings_add(&tokenizer->saved_templates, name,
                    wf_text_value(wf_tokenizer_keep(tokenizer, &saved)));
    tokenizer->exists = true;
}

static bool read_template_files(struct loader *loader)
{
    for (const struct wf_side_file *file = loader->model->side_files; file; file = file->next) {
        struct wf_str name = wf_str_of(file->name);
        struct wf_buffer text;
        if (!wf_str_strip_prefix(&name, "additional_chat_templates/") ||
            !wf_str_strip_suffix(&name, ".jinja"))
            continue;
        if (!wf_read_side_file(loader->model, file->name, loader->cancel, &text, loader->error))
            return false;
        add_template(loader->tokenizer, name, (struct wf_str){text.data, text.bytes});
        wf_buffer_free(&text);
    }
    return true;
}

/* chat_template.jinja goes before the config, and that before a processor's chat_template.json. */
static bool read_templates(struct loader *loader, const struct wf_json *config)
{
    const struct wf_value *file = wf_model_value(loader->model, "chat_template");
    if (file && file->type == WF_STRING && has_file(loader->model, "chat_template.jinja")) {
        add_template(loader->tokenizer, wf_str_of(""), file->string);
        return read_template_files(loader);
    }
    const struct wf_json *stated = wf_json_get(config, "chat_template");
    if (!stated || wf_json_is_null(stated)) {
        if (!parse_file(loader, "chat_template.json", &config))
            return false;
        stated = wf_json_get(config, "chat_template");
    }
    if (wf_json_is_string(stated))
        add_template(loader->tokenizer, wf_str_of(""), wf_json_string(stated));
    WF_JSON_EACH(entry, stated)
        add_template(loader->tokenizer, wf_json_string(wf_json_get(entry, "name")),
                     wf_json_string(wf_json_get(entry, "template")));
    return true;
}

static void read_gguf_templates(struct wf_tokenizer *tokenizer)
{
    const struct wf_model *model = tokenizer->model;
    for (uint32_t i = 0; i < model->key_count; i++) {
        struct wf_str name = model->keys[i]->name.stored;
        if (model->keys[i]->value.type == WF_STRING && wf_str_strip_prefix(&name, GGUF_TEMPLATE) &&
            (name.bytes == 0 || wf_str_strip_prefix(&name, ".")))
            add_template(tokenizer, name, model->keys[i]->value.string);
    }
}

static bool read_checkpoint(struct loader *loader)
{
    const struct wf_json *config;
    if (!parse_file(loader, WF_HF_TOKENIZER_CONFIG, &config) || !read_templates(loader, config))
        return false;
    loader->tokenizer->exists |= config != NULL;
    if (!read_vocabulary(loader)) {
        wf_vocabulary_free(&loader->tokenizer->vocabulary);
        loader->tokenizer->parts.items.bytes = 0;
        return false;
    }
    read_overrides(loader->tokenizer, config);
    return read_added_tokens(loader, config) && read_specials(loader, config);
}

/* llama.cpp's converter fills the ids that have no token with the likes of [PAD32001]. */
static void drop_padding(struct wf_tokenizer *tokenizer)
{
    for (uint32_t id = 0; id < tokenizer->vocabulary.count; id++) {
        struct wf_str text = tokenizer->vocabulary.tokens[id];
        uint64_t number;
        if (!wf_str_strip_prefix(&text, "[PAD") || !wf_str_strip_suffix(&text, "]") ||
            !wf_str_to_natural(text, &number) || number != id)
            continue;
        tokenizer->vocabulary.tokens[id] = (struct wf_str){0};
        wf_token_set_flags(tokenizer, id, 0);
    }
}

/* The tokenizer of an adapter takes the place of a GGUF's own. */
static bool read_all(struct loader *loader)
{
    struct wf_tokenizer *tokenizer = loader->tokenizer;
    const struct wf_model *model = loader->model;
    tokenizer->is_gguf = wf_model_is_gguf(model)
                             ? wf_goes_by_keys(model, has_file(model, WF_HF_TOKENIZER))
                             : wf_vocabulary_key(model) != NULL; /* as in the legacy formats */
    if (!tokenizer->is_gguf)
        return read_checkpoint(loader);
    tokenizer->exists = wf_vocabulary_key(model) != NULL;
    read_gguf_templates(tokenizer);
    return wf_read_gguf_tokenizer(tokenizer, loader->error);
}

struct wf_tokenizer *wf_tokenizer_load(const struct wf_model *model, const struct wf_cancel *cancel,
                                       struct wf_error *error)
{
    struct wf_tokenizer *tokenizer = wf_alloc(sizeof *tokenizer, error);
    if (!tokenizer)
        return NULL;
    tokenizer->model = model;
    memset(tokenizer->special, 0xff, sizeof tokenizer->special);
    struct loader loader = {tokenizer, model, cancel, .error = error};
    if (!read_all(&loader)) {
        tokenizer->gap = *error;
        tokenizer->exists = true;
    }
    drop_padding(tokenizer);
    wf_arena_free(&loader.trees);
    wf_settings_sort(&tokenizer->parts);
    wf_settings_sort(&tokenizer->templates);
    bool lacks_memory = tokenizer->failed || tokenizer->flags.failed || tokenizer->scores.failed ||
                        tokenizer->merge_bytes.failed || tokenizer->parts.items.failed ||
                        tokenizer->templates.items.failed ||
                        tokenizer->saved_templates.items.failed;
    if ((!lacks_memory || wf_fail_memory(error)) && !wf_is_fatal(&tokenizer->gap))
        return tokenizer;
    wf_tokenizer_free(tokenizer);
    return NULL;
}
