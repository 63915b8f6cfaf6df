#include "core/combine/lora/tokens.h"

#include "core/base/text.h"
#include "core/combine/lora/keys.h"
#include "core/json/span.h"

#include <stdlib.h>

static bool parse_tokenizer(struct wf_token_list *tokens, struct wf_str text,
                            struct wf_error *error)
{
    struct wf_str added = wf_json_span(text, "added_tokens");
    return wf_vocabulary_of_json(&tokens->vocabulary, text, error) &&
           (added.bytes == 0 || (tokens->added = wf_json_parse(added, &tokens->arena, error)));
}

bool wf_token_list_read(struct wf_token_list *tokens, const struct wf_model *model,
                        struct wf_error *error)
{
    *tokens = (struct wf_token_list){0};
    struct wf_source *file = wf_side_file_find(model->side_files, WF_HF_TOKENIZER);
    if (!file)
        return wf_object_of(wf_model_value(model, "tokenizer_config.added_tokens_decoder"),
                            &tokens->arena, &tokens->added, error);
    if (!wf_json_check_size(file->bytes, error))
        return wf_fail_in(error, "%s", file->path);
    char *text = wf_check_memory(malloc((size_t)file->bytes + 1), error);
    bool ok = text && wf_side_file_read(file, 0, (size_t)file->bytes, text, NULL, error) &&
              (parse_tokenizer(tokens, (struct wf_str){text, (size_t)file->bytes}, error) ||
               wf_fail_in(error, "%s", file->path));
    free(text);
    return ok;
}

void wf_token_list_free(struct wf_token_list *tokens)
{
    wf_vocabulary_free(&tokens->vocabulary);
    wf_arena_free(&tokens->arena);
}

bool wf_added_token_id(const struct wf_json *token, uint64_t *id)
{
    return wf_json_natural(wf_json_get(token, "id"), id) ||
           wf_str_to_natural(wf_json_name(token), id);
}

bool wf_token_list_find(const struct wf_token_list *tokens, struct wf_str text, uint64_t *id)
{
    WF_JSON_EACH(token, tokens->added)
        if (wf_str_equal(wf_json_string(wf_json_get(token, "content")), text))
            return wf_added_token_id(token, id);
    for (*id = 0; *id < tokens->vocabulary.count; ++*id)
        if (wf_str_equal(tokens->vocabulary.tokens[*id], text))
            return true;
    return false;
}

bool wf_special_token(const struct wf_model *model, const char *kind, struct wf_arena *arena,
                      struct wf_str *text, struct wf_error *error)
{
    const char *key =
        wf_check_memory(wf_arena_printf(arena, "tokenizer_config.%s_token", kind), error);
    const struct wf_value *value = key ? wf_model_value(model, key) : NULL;
    const struct wf_json *object;
    if (!key || !wf_object_of(value, arena, &object, error))
        return false;
    *text = object ? wf_json_string(wf_json_get(object, "content")) : wf_text_of(value);
    return true;
}
