#include "core/compare/settings/specials.h"

#include "core/base/text.h"
#include "core/convert/tokenizer/generation.h"

#define MAX_IDS 64

struct ids {
    int64_t of[MAX_IDS];
    size_t count;
};

static void add_id(struct ids *ids, double id)
{
    if (ids->count < MAX_IDS && id >= 0 && id < WF_NO_TOKEN)
        ids->of[ids->count++] = (int64_t)id;
}

static struct ids one_id(uint32_t id)
{
    struct ids ids = {.count = 0};
    add_id(&ids, id);
    return ids;
}

/* The one id or the list of the key PREFIX NAME. */
static struct ids ids_in(const struct wf_model *model, const char *prefix, const char *name)
{
    char key[96];
    (void)wf_snprintf(key, sizeof key, "%s%s", prefix, name);
    const struct wf_value *value = wf_model_value(model, key);
    struct ids ids = {.count = 0};
    struct wf_array rest = value && value->type == WF_ARRAY ? value->array : (struct wf_array){0};
    add_id(&ids, wf_as_real(value));
    for (struct wf_value element; wf_array_take(&rest, &element);)
        add_id(&ids, wf_as_real(&element));
    return ids;
}

static struct ids ids_in_config(const struct wf_model *model, const char *name)
{
    struct ids ids = ids_in(model, "config.", name);
    return ids.count > 0 ? ids : ids_in(model, "config.text_config.", name);
}

/* How many of the first are among the second. */
static size_t count_common(const struct ids *a, const struct ids *b)
{
    size_t common = 0;
    for (size_t i = 0; i < a->count; i++) {
        size_t j = 0;
        while (j < b->count && b->of[j] != a->of[i])
            j++;
        common += j < b->count;
    }
    return common;
}

/* Returns `counts`. A list of one id is shown as that id. */
static bool add_change(const struct wf_review *review, const char *name, const struct ids ids[2],
                       bool counts, const char *remark)
{
    struct wf_value values[2];
    for (unsigned s = 0; s < 2; s++)
        values[s] = ids[s].count == 1 ? (struct wf_value){WF_I64, .integer = ids[s].of[0]}
                                      : wf_value_array(WF_I64, ids[s].count, ids[s].of,
                                                       ids[s].count * sizeof *ids[s].of);
    wf_changes_add_copy(review->changes, wf_str_of(name),
                        (const struct wf_value *[]){ids[0].count ? &values[0] : NULL,
                                                    ids[1].count ? &values[1] : NULL},
                        counts, remark);
    return counts;
}

/* Adds a change, and returns true, if both sides have ids but none in common. */
static bool compare_stated(const struct wf_review *review, const char *name,
                           const struct ids ids[2])
{
    return ids[0].count > 0 && ids[1].count > 0 && count_common(&ids[0], &ids[1]) == 0 &&
           add_change(review, name, ids, true, NULL);
}

/* As the converter does, this takes an id from the config where the tokenizer names no token. */
static bool compare_one(const struct wf_review *review, const struct wf_tokenizer *const sides[2],
                        enum wf_special which)
{
    char name[32];
    (void)wf_snprintf(name, sizeof name, "%s_id", wf_special_names[which]);
    bool is_mixed = sides[0]->is_gguf != sides[1]->is_gguf;
    struct ids own[2], configured[2];
    for (unsigned s = 0; s < 2; s++) {
        configured[s] = ids_in_config(sides[s]->model, name);
        own[s] = one_id(sides[s]->special[which]);
        if (own[s].count == 0 && is_mixed)
            own[s] = configured[s];
    }
    if (compare_stated(review, name, own) || compare_stated(review, name, configured))
        return true;

    /* Templates use the first and the last token. A checkpoint may leave both to its class. */
    unsigned lacking = own[1].count == 0;
    return which <= WF_EOS && own[lacking].count == 0 && sides[lacking]->is_gguf &&
           sides[lacking]->exists && sides[!lacking]->special[which] != WF_NO_TOKEN &&
           add_change(review, name, own, true, NULL);
}

/* Where generation ends. */
static bool find_ends(const struct wf_tokenizer *tokenizer, struct ids *ends,
                      struct wf_error *error)
{
    *ends = ids_in(tokenizer->model, "generation_config.", "eos_token_id");
    if (ends->count == 0)
        *ends = ids_in_config(tokenizer->model, "eos_token_id");
    if (!tokenizer->is_gguf)
        return true;
    struct wf_buffer text = {0};
    struct wf_arena tree = {0};
    wf_generation_config_write(tokenizer->model, &text);
    bool ok = !text.failed || wf_fail_memory(error);
    const struct wf_json *config =
        ok && text.bytes > 0 ? wf_json_parse((struct wf_str){text.data, text.bytes}, &tree, error)
                             : NULL;
    WF_JSON_EACH(id, wf_json_get(config, "eos_token_id"))
        add_id(ends, wf_json_number(id));
    ok = ok && (text.bytes == 0 || config);
    wf_arena_free(&tree);
    wf_buffer_free(&text);
    return ok;
}

/* Whether a key of the GGUF ends a turn at a token that the other side takes for plain text. */
static bool ends_at_text(const struct wf_tokenizer *gguf, const struct wf_tokenizer *other,
                         const struct ids *other_ends)
{
    static const char *const keys[] = {"eot_token_id", "eom_token_id"};
    for (size_t i = 0; i < WF_COUNT(keys); i++) {
        struct ids ids = ids_in(gguf->model, "tokenizer.ggml.", keys[i]);
        if (ids.count > 0 && count_common(&ids, other_ends) == 0 && other->vocabulary.count > 0 &&
            !wf_token_flags(other, (uint64_t)ids.of[0]) &&
            !wf_str_starts_with(wf_token_text(other, (uint64_t)ids.of[0]), "<"))
            return true;
    }
    return false;
}

/* llama.cpp also stops at tokens that it knows by their text, and a GGUF has no list for others. */
static bool compare_ends(const struct wf_review *review, const struct wf_tokenizer *const sides[2])
{
    struct ids ends[2];
    if (!find_ends(sides[0], &ends[0], review->error) ||
        !find_ends(sides[1], &ends[1], review->error))
        return false;
    unsigned gguf = sides[1]->is_gguf;
    bool is_mixed = sides[0]->is_gguf != sides[1]->is_gguf;
    size_t common = count_common(&ends[!gguf], &ends[gguf]);
    bool is_covered = common == ends[!gguf].count;
    if (ends[0].count == 0 || ends[1].count == 0)
        return true;
    bool counts = is_mixed
                      ? common == 0 || ends_at_text(sides[gguf], sides[!gguf], &ends[!gguf])
                      : !is_covered || count_common(&ends[gguf], &ends[!gguf]) != ends[gguf].count;
    if (counts || !is_covered)
        add_change(review, "eos_token_id", ends, counts, "the tokens at which generation ends");
    return true;
}

bool wf_compare_specials(const struct wf_review *review, const struct wf_tokenizer *const sides[2])
{
    static const char *const of_generation[] = {"decoder_start_token_id", "forced_bos_token_id",
                                                "forced_eos_token_id"};
    for (enum wf_special which = WF_BOS; which < WF_SPECIALS; which++)
        if (!compare_one(review, sides, which) && which == WF_EOS && !compare_ends(review, sides))
            return false;
    for (size_t i = 0; i < WF_COUNT(of_generation); i++)
        compare_stated(
            review, of_generation[i],
            (struct ids[]){ids_in(sides[0]->model, "generation_config.", of_generation[i]),
                           ids_in(sides[1]->model, "generation_config.", of_generation[i])});
    return true;
}
