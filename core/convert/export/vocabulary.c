#include "core/convert/export/vocabulary.h"

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/convert/export/tokenizer/stages.h"
#include "core/convert/tokenizer/read/readers.h"

#define KEY WF_TOKENIZER_KEY
#define TEMPLATE "tokenizer.chat_template"
#define BERT_TOKEN_TYPES 2

/* The reader keeps an entry that contradicts the vocabulary as a part of its own. */
static bool check_files(const struct wf_tokenizer *tokenizer, struct wf_error *error)
{
    if (tokenizer->gap.code != 0) {
        *error = tokenizer->gap;
        return false;
    }
    const struct wf_setting *parts = (const void *)tokenizer->parts.items.data;
    for (size_t i = 0; i < tokenizer->parts.items.bytes / sizeof *parts; i++) {
        struct wf_str id = parts[i].name;
        if (wf_str_strip_prefix(&id, "added_tokens_decoder."))
            return wf_fail(error, WF_HF_TOKENIZER_CONFIG " and the vocabulary differ on token %s",
                           WF_ESCAPED(id));
    }
    return tokenizer->vocabulary.count > 0 ||
           wf_fail(error, "there is no " WF_HF_TOKENIZER " or tokenizer.model");
}

/* The key of the template chat_template.NAME, with only letters, digits and _ in NAME. */
static char *template_key(struct wf_tokenizer_draft *draft, struct wf_str name)
{
    char *key = wf_arena_printf(&draft->gguf->arena, "tokenizer.%s", name.data);
    for (size_t at = sizeof TEMPLATE; key && at < strlen("tokenizer.") + strlen(name.data); at++)
        key[at] = wf_is_letter_or_digit(key[at]) ? key[at] : '_';
    return key;
}

/* Of two templates with one name the last counts, as in transformers. */
static void add_templates(struct wf_tokenizer_draft *draft)
{
    const struct wf_buffer *list = &draft->tokenizer->saved_templates.items;
    const struct wf_setting *templates = (const void *)list->data;
    struct wf_map keys = {0};
    struct wf_buffer names = {0};
    uint64_t count = 0;
    for (size_t i = list->bytes / sizeof *templates; !draft->lacks_memory && i-- > 0;) {
        char *key = template_key(draft, templates[i].name);
        if (key && wf_map_get(&keys, wf_str_of(key)))
            continue;
        draft->lacks_memory = !key || !wf_map_put(&keys, wf_str_of(key), key);
        if (draft->lacks_memory)
            break;
        wf_draft_add_text(draft, key, templates[i].value.string);
        struct wf_value name = wf_text_value(wf_str_of(key));
        if (wf_str_strip_prefix(&name.string, TEMPLATE ".")) {
            wf_value_encode(&names, &name);
            count++;
        }
    }
    if (count > 0)
        wf_draft_add_list(draft, TEMPLATE "s", WF_STRING, count, &names);
    wf_map_free(&keys);
    wf_buffer_free(&names);
}

static void add_others(struct wf_tokenizer_draft *draft)
{
    const struct wf_json *config = draft->tokenizer->model->config;
    uint64_t types = BERT_TOKEN_TYPES;
    bool cleans;
    if (wf_draft_stated(draft, "clean_up_tokenization_spaces", &cleans))
        wf_draft_add_flag(draft, KEY("clean_spaces"), cleans);
    wf_json_natural(wf_json_get(config, "type_vocab_size"), &types);
    if (wf_str_is(draft->architecture, "bert") &&
        !wf_model_value(draft->gguf, KEY("token_type_count")))
        wf_draft_add_number(draft, KEY("token_type_count"), (uint32_t)wf_min(types, UINT32_MAX));
}

static bool add_keys(struct wf_tokenizer_draft *draft)
{
    if (!check_files(draft->tokenizer, draft->error) || !wf_draft_add_algorithm(draft) ||
        !wf_draft_add_tokens(draft) || !wf_draft_add_specials(draft))
        return false;
    add_templates(draft);
    add_others(draft);
    return true;
}

bool wf_export_vocabulary(struct wf_model *gguf, const struct wf_model *checkpoint,
                          struct wf_str architecture, uint64_t rows, struct wf_error *error)
{
    if (rows > WF_MAX_KEYS)
        return wf_fail(error, "more tokens than the limit of %u", WF_MAX_KEYS);
    struct wf_tokenizer_draft draft = {gguf, architecture, (uint32_t)rows,
                                       wf_tokenizer_load(checkpoint, NULL, error), .error = error};
    if (!draft.tokenizer)
        return false;
    bool ok = add_keys(&draft);
    if (draft.lacks_memory || draft.tokenizer->failed || draft.tokenizer->flags.failed)
        ok = wf_fail_memory(error); /* which may have caused any other failure */
    wf_tokenizer_free(draft.tokenizer);
    return ok || (!wf_is_fatal(error) && wf_fail_in(error, "its tokenizer cannot be converted"));
}
