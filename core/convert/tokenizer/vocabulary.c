#include "core/convert/tokenizer/vocabulary.h"

#include "core/base/limits.h"
#include "core/json/json.h"
#include "core/json/span.h"

#include <stdlib.h>

#define MAX_TOKENS WF_MAX_KEYS

const struct wf_array *wf_vocabulary_key(const struct wf_model *model)
{
    const struct wf_value *list = wf_model_value(model, "tokenizer.ggml.tokens");
    return list && list->type == WF_ARRAY && list->array.type == WF_STRING ? &list->array : NULL;
}

/* Makes room for `last_id`. The capacity is a power of two, and new entries are zeroed. */
static bool extend(struct wf_vocabulary *vocabulary, uint64_t last_id, struct wf_error *error)
{
    if (last_id < vocabulary->count)
        return true;
    if (last_id >= MAX_TOKENS)
        return wf_fail(error, "more tokens than the limit of %u", MAX_TOKENS);
    size_t room = (size_t)1 << (64 - __builtin_clzll(last_id | 1));
    if (vocabulary->count <= room / 2) {
        struct wf_str *tokens = realloc(vocabulary->tokens, room * sizeof *tokens);
        if (!tokens)
            return wf_fail_memory(error);
        memset(tokens + vocabulary->count, 0, (room - vocabulary->count) * sizeof *tokens);
        vocabulary->tokens = tokens;
    }
    vocabulary->count = (uint32_t)last_id + 1;
    return true;
}

bool wf_vocabulary_of_list(struct wf_vocabulary *vocabulary, struct wf_array list,
                           struct wf_error *error)
{
    if (list.count > 0 && !extend(vocabulary, list.count - 1, error))
        return false;
    struct wf_value token;
    for (uint32_t id = 0; wf_array_take(&list, &token); id++)
        vocabulary->tokens[id] = token.string;
    return true;
}

bool wf_vocabulary_put(struct wf_vocabulary *vocabulary, uint64_t id, struct wf_str text,
                       struct wf_error *error)
{
    if (!extend(vocabulary, id, error))
        return false;
    text.data = wf_arena_copy(&vocabulary->arena, text.data, text.bytes);
    vocabulary->tokens[id] = text;
    return text.data || wf_fail_memory(error);
}

/* BPE and WordPiece have {"text": id, ...}. */
static bool put_member(const struct wf_json *member, void *vocabulary, struct wf_error *error)
{
    uint64_t id;
    return wf_json_natural(member, &id)
               ? wf_vocabulary_put(vocabulary, id, wf_json_name(member), error)
               : wf_fail(error, "a token has no id");
}

/* Unigram has [["text", score], ...], and added tokens are [{"id": id, "content": "text"}, ...]. */
static bool put_list(struct wf_vocabulary *vocabulary, struct wf_str text, struct wf_error *error)
{
    struct wf_arena arena = {0};
    const struct wf_json *list = wf_json_parse(text, &arena, error);
    bool ok = list != NULL;
    uint64_t id = 0;
    for (const struct wf_json *entry = wf_json_first(list); ok && entry;
         entry = wf_json_next(entry), id++) {
        bool is_added = wf_json_natural(wf_json_get(entry, "id"), &id);
        const struct wf_json *token =
            is_added ? wf_json_get(entry, "content") : wf_json_first(entry);
        ok = wf_json_is_string(token)
                 ? wf_vocabulary_put(vocabulary, id, wf_json_string(token), error)
                 : wf_fail(error, "a token has no text");
    }
    wf_arena_free(&arena);
    return ok;
}

/* The merges are most of the file, and as a tree would take ten times their bytes. */
bool wf_vocabulary_of_json(struct wf_vocabulary *vocabulary, struct wf_str text,
                           struct wf_error *error)
{
    struct wf_str tokens = wf_json_span(wf_json_span(text, "model"), "vocab");
    struct wf_str added = wf_json_span(text, "added_tokens");
    return (wf_str_starts_with(tokens, "[")
                ? put_list(vocabulary, tokens, error)
                : wf_json_parse_members(tokens, put_member, vocabulary, error)) &&
           (added.bytes == 0 || put_list(vocabulary, added, error));
}

void wf_vocabulary_free(struct wf_vocabulary *vocabulary)
{
    free(vocabulary->tokens);
    wf_arena_free(&vocabulary->arena);
    *vocabulary = (struct wf_vocabulary){0};
}
