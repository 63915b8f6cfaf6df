#include "core/compare/settings/vocabularies.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/compare/settings/merges.h"
#include "core/convert/tokenizer/read/token_text.h"

#include <math.h>

#define MAX_SHOWN 20

struct vocabularies {
    const struct wf_review *review;
    const struct wf_tokenizer *const *sides;
    uint32_t count; /* of the ids that both sides can hold */
};

/* A setting with a value for each id. */
struct aspect {
    const char *name;
    bool (*differs)(const struct vocabularies *vocabularies, uint32_t id);
    void (*print)(struct wf_buffer *out, const struct wf_tokenizer *tokenizer, uint32_t id);
};

/* Its values are objects with the first ids that differ. Returns how many do. */
static uint32_t compare_by_id(const struct vocabularies *vocabularies, struct aspect aspect)
{
    struct wf_buffer texts[2] = {{0}};
    uint32_t differing = 0, first = 0;
    for (uint32_t id = 0; id < vocabularies->count; id++) {
        if (!aspect.differs(vocabularies, id) || differing++ >= MAX_SHOWN)
            continue;
        first = differing == 1 ? id : first;
        for (unsigned s = 0; s < 2; s++) {
            wf_buffer_printf(&texts[s], "%s\"%u\": ", differing == 1 ? "{" : ", ", id);
            aspect.print(&texts[s], vocabularies->sides[s], id);
        }
    }
    struct wf_value values[2];
    for (unsigned s = 0; s < 2; s++) {
        wf_buffer_add_char(&texts[s], '}');
        values[s] = (struct wf_value){WF_JSON, .string = {texts[s].data, texts[s].bytes}};
        vocabularies->review->changes->list.failed |= texts[s].failed;
    }
    char remark[96];
    (void)wf_snprintf(remark, sizeof remark, "%u of %u ids %s, first the id %u", differing,
                      vocabularies->count, differing == 1 ? "differs" : "differ", first);
    if (differing > 0)
        wf_changes_add_copy(vocabularies->review->changes, wf_str_of(aspect.name),
                            (const struct wf_value *[]){&values[0], &values[1]}, true, remark);
    wf_buffer_free(&texts[0]);
    wf_buffer_free(&texts[1]);
    return differing;
}

static bool text_differs(const struct vocabularies *vocabularies, uint32_t id)
{
    return wf_token_texts_differ(vocabularies->sides, id);
}

static void print_text(struct wf_buffer *out, const struct wf_tokenizer *tokenizer, uint32_t id)
{
    if (wf_token_text(tokenizer, id).data)
        wf_escape_json(out, wf_token_text(tokenizer, id));
    else
        wf_buffer_add_text(out, "null");
}

/* The converter makes these special, whatever the original says. */
static bool looks_special(struct wf_str text)
{
    return wf_str_starts_with(text, "<|") || wf_str_starts_with(text, "<｜") ||
           wf_str_starts_with(text, "<unused") || wf_str_is(text, "<pad>") ||
           wf_str_is(text, "<mask>") || wf_str_is(text, "<2mass>") || wf_str_is(text, "[@BOS@]");
}

/* Under NFC or no normalizer, it makes no difference to a real token whether it is normalized. */
static bool changes_text(const struct wf_tokenizer *tokenizer)
{
    const struct wf_value *normalizer = wf_tokenizer_part(tokenizer, "normalizer");
    const struct wf_value *scheme = wf_tokenizer_part(tokenizer, "prepend_scheme");
    return normalizer &&
           ((normalizer->string.bytes > 0 && !wf_str_is(normalizer->string, "NFC()")) ||
            wf_str_is(scheme->string, "legacy"));
}

static bool is_named_special(const struct wf_tokenizer *tokenizer, uint32_t id)
{
    for (size_t i = 0; i < WF_SPECIALS; i++)
        if (tokenizer->special[i] == id)
            return true;
    return false;
}

static bool flags_differ(const struct vocabularies *vocabularies, uint32_t id)
{
    const struct wf_tokenizer *const *sides = vocabularies->sides;
    unsigned differing = wf_token_flags(sides[0], id) ^ wf_token_flags(sides[1], id);
    if (differing == 0 || text_differs(vocabularies, id))
        return false;
    if (sides[0]->is_gguf == sides[1]->is_gguf)
        return differing & ~(changes_text(sides[0]) ? 0U : WF_IS_NORMALIZED);

    /* A GGUF holds two flags. With SentencePiece they come from its own model, and not the JSON. */
    const struct wf_tokenizer *gguf = sides[sides[1]->is_gguf], *other = sides[sides[0]->is_gguf];
    unsigned own = wf_token_flags(gguf, id);
    if (!wf_tokenizer_part(other, "model") && other->scores.bytes == 0)
        return false; /* vocab.txt and vocab.json leave the special tokens to their class */
    if (differing & WF_IS_ADDED)
        return !(own == 0 && is_named_special(gguf, id) && gguf->scores.bytes == 0 &&
                 is_named_special(other, id));
    return differing & WF_IS_SPECIAL && gguf->scores.bytes == 0 &&
           !(own & WF_IS_SPECIAL && looks_special(wf_token_text(gguf, id)));
}

static void print_flags(struct wf_buffer *out, const struct wf_tokenizer *tokenizer, uint32_t id)
{
    static const char *const names[] = {"added",   " special",     " lstrip",
                                        " rstrip", " single_word", " normalized"};
    unsigned flags = wf_token_flags(tokenizer, id);
    wf_buffer_add_text(out, flags ? "\"" : "\"ordinary");
    for (size_t i = 0; i < WF_COUNT(names); i++)
        wf_buffer_add_text(out, flags >> i & 1 ? names[i] : "");
    wf_buffer_add_char(out, '"');
}

static bool score_differs(const struct vocabularies *vocabularies, uint32_t id)
{
    float a = wf_token_score(vocabularies->sides[0], id),
          b = wf_token_score(vocabularies->sides[1], id);
    return a != b && !(isnan(a) && isnan(b)) && wf_is_ordinary_in_both(vocabularies->sides, id);
}

static void print_score(struct wf_buffer *out, const struct wf_tokenizer *tokenizer, uint32_t id)
{
    float score = wf_token_score(tokenizer, id);
    wf_buffer_printf(out, isfinite(score) ? "%.9g" : "\"%g\"", (double)score);
}

/* A GGUF has a token for each row of the embeddings, and no room for added tokens past those. */
static uint32_t count_ids(const struct wf_review *review, const struct wf_tokenizer *const sides[2])
{
    uint32_t count = (uint32_t)wf_max(sides[0]->vocabulary.count, sides[1]->vocabulary.count);
    unsigned s = sides[0]->is_gguf;
    if (sides[0]->is_gguf == sides[1]->is_gguf)
        return count;
    const struct wf_json *config = sides[s]->model->config;
    const struct wf_json *inner = wf_json_get(wf_json_get(config, "text_config"), "vocab_size");
    uint64_t held = wf_vocabulary_key(sides[!s]->model)->count;
    if (count <= held ||
        wf_json_number(inner ? inner : wf_json_get(config, "vocab_size")) > (double)held)
        return count;
    for (uint32_t id = (uint32_t)held; id < count; id++)
        if (wf_token_text(sides[s], id).data && !wf_token_flags(sides[s], id))
            return count;
    struct wf_value last = wf_text_value(wf_token_text(sides[s], count - 1));
    wf_review_not_held(review, wf_str_of("added_tokens"), s, &last);
    return (uint32_t)held;
}

bool wf_compare_vocabularies(const struct wf_review *review,
                             const struct wf_tokenizer *const sides[2])
{
    struct vocabularies vocabularies = {review, sides, count_ids(review, sides)};
    bool differs = compare_by_id(&vocabularies, (struct aspect){"vocab", text_differs, print_text});
    compare_by_id(&vocabularies, (struct aspect){"added_tokens", flags_differ, print_flags});

    if (wf_has_merges(sides[0]) || wf_has_merges(sides[1]))
        return wf_compare_merges(review, sides, differs ? 0 : vocabularies.count);
    compare_by_id(&vocabularies, (struct aspect){"scores", score_differs, print_score});
    return true;
}
