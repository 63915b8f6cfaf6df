#include "core/convert/tokenizer/merges.h"

#include "core/base/limits.h"
#include "core/json/json.h"

#include <math.h>
#include <stdlib.h>

/* Trying every cut of a token costs the square of its length. Real ones stay under 100 bytes. */
#define MAX_CUT_TOKEN_BYTES 1024U

static bool cut(const struct wf_tokenizer_rules *rules, struct wf_str text, size_t at,
                struct wf_merge_pair *pair)
{
    pair->left = wf_tokenizer_find(rules, (struct wf_str){text.data, at});
    if (pair->left == WF_NO_TOKEN)
        return false;
    pair->right = wf_tokenizer_find(rules, (struct wf_str){text.data + at, text.bytes - at});
    return pair->right != WF_NO_TOKEN;
}

static bool add(struct wf_buffer *pairs, const struct wf_merge_pair *pair, struct wf_error *error)
{
    if (pairs->bytes / sizeof *pair == WF_MAX_KEYS)
        return wf_fail(error, "more merges than the limit of %u", WF_MAX_KEYS);
    wf_buffer_add(pairs, pair, sizeof *pair);
    return !pairs->failed || wf_fail_memory(error);
}

/* Each listed merge is the texts of two tokens, with a space between them. */
static bool read_listed(const struct wf_tokenizer_rules *rules, struct wf_array list,
                        struct wf_buffer *pairs, struct wf_error *error)
{
    struct wf_buffer joined = {0};
    bool ok = true;
    for (struct wf_value merge; ok && wf_array_take(&list, &merge);) {
        struct wf_str text = merge.string;
        const char *space = memchr(text.data, ' ', text.bytes);
        size_t at = space ? (size_t)(space - text.data) : 0;
        joined.bytes = 0;
        if (space) {
            wf_buffer_add(&joined, text.data, at);
            wf_buffer_add(&joined, space + 1, text.bytes - at - 1);
        }
        struct wf_str whole = {joined.data, joined.bytes};
        struct wf_merge_pair pair = {.joined = wf_tokenizer_find(rules, whole)};
        if (joined.failed)
            ok = wf_fail_memory(error);
        else if (at == 0 || pair.joined == WF_NO_TOKEN || memchr(whole.data, ' ', whole.bytes) ||
                 !cut(rules, whole, at, &pair))
            ok = wf_fail(error, "the merge \"%s\" does not fit the vocabulary", WF_ESCAPED(text));
        else
            ok = add(pairs, &pair, error);
    }
    wf_buffer_free(&joined);
    return ok;
}

static int compare_pairs(const void *first, const void *second)
{
    const struct wf_merge_pair *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    if (a->joined != b->joined)
        return a->joined < b->joined ? -1 : 1;
    return (a->left > b->left) - (a->left < b->left);
}

/* SentencePiece joins the two neighbours that make the token with the best score. */
static bool derive(const struct wf_tokenizer_rules *rules, struct wf_buffer *pairs,
                   struct wf_error *error)
{
    const struct wf_array *scores =
        wf_tokenizer_list(rules->model, "tokenizer.ggml.scores", WF_F32);
    struct wf_array rest = scores ? *scores : (struct wf_array){0};
    for (uint32_t id = 0; id < rules->vocabulary.count; id++) {
        struct wf_str token = rules->vocabulary.tokens[id];
        struct wf_value score;
        if (!wf_array_take(&rest, &score) || isnan(score.f32))
            return wf_fail(error, "the file has no merges, and no score for token %u", id);
        /* Spaces are replaced before merging, so a token that holds one is never merged. */
        if ((rules->types[id] != WF_TOKEN_NORMAL && rules->types[id] != WF_TOKEN_USER_DEFINED) ||
            memchr(token.data, ' ', token.bytes))
            continue;
        if (token.bytes > MAX_CUT_TOKEN_BYTES)
            return wf_fail(error, "token %u passes the limit of %u bytes", id, MAX_CUT_TOKEN_BYTES);
        struct wf_merge_pair pair = {.joined = id, .score = score.f32};
        for (size_t at = 1; at < token.bytes; at++)
            if ((token.data[at] & 0xc0) != 0x80 && cut(rules, token, at, &pair) &&
                !add(pairs, &pair, error))
                return false;
    }
    if (pairs->bytes > 0)
        qsort(pairs->data, pairs->bytes / sizeof(struct wf_merge_pair),
              sizeof(struct wf_merge_pair), compare_pairs);
    return true;
}

static bool check_length(const struct wf_tokenizer_rules *rules, const struct wf_buffer *pairs,
                         struct wf_error *error)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < pairs->bytes / sizeof(struct wf_merge_pair); i++)
        bytes += rules->vocabulary.tokens[((struct wf_merge_pair *)pairs->data)[i].joined].bytes;
    return wf_json_check_size(bytes, error);
}

bool wf_merges_find(const struct wf_tokenizer_rules *rules, struct wf_buffer *pairs,
                    struct wf_error *error)
{
    const struct wf_array *list =
        wf_tokenizer_list(rules->model, "tokenizer.ggml.merges", WF_STRING);
    if (list)
        return wf_json_check_size(list->elements.left, error) &&
               read_listed(rules, *list, pairs, error);
    return rules->algorithm == WF_SENTENCEPIECE
               ? derive(rules, pairs, error) && check_length(rules, pairs, error)
               : wf_fail(error, "the file has no merges");
}
