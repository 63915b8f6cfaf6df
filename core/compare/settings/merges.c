#include "core/compare/settings/merges.h"

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/convert/tokenizer/replay.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

/* Trying every cut of a token costs the square of its length. Real ones stay under 100 bytes. */
#define MAX_CUT_TOKEN_BYTES 1024

static void add_merge_change(const struct wf_review *review, const struct wf_value *a,
                             const struct wf_value *b, const char *remark)
{
    wf_changes_add_copy(review->changes, wf_str_of("merges"), (const struct wf_value *[]){a, b},
                        true, remark);
}

/* The values are the first merges that differ. */
static void compare_lists(const struct wf_review *review, const struct wf_tokenizer *const sides[2])
{
    const struct wf_value *a = &sides[0]->merges, *b = &sides[1]->merges;
    if (wf_values_equal(a, b))
        return;
    struct wf_array rest[] = {a->array, b->array};
    struct wf_value merges[2];
    bool has[2];
    uint64_t rank = 0;
    for (;; rank++) {
        has[0] = wf_array_take(&rest[0], &merges[0]);
        has[1] = wf_array_take(&rest[1], &merges[1]);
        if (!has[0] || !has[1] || !wf_values_equal(&merges[0], &merges[1]))
            break;
    }
    char remark[128];
    (void)wf_snprintf(remark, sizeof remark,
                      "%" PRIu64 " and %" PRIu64 " merges, which first differ at index %" PRIu64,
                      a->array.count, b->array.count, rank);
    add_merge_change(review, has[0] ? &merges[0] : NULL, has[1] ? &merges[1] : NULL, remark);
}

/*
 * From a text to its id, for millions of lookups. A slot has the high bits of the text's hash and
 * the id plus 1, so the table is a quarter of a wf_map and no text is touched. Two texts agree in
 * those bits about once in 10^12 lookups.
 */
struct token_ids {
    uint64_t *slots;
    uint64_t mask;
    uint64_t seed;
};

#define ID_BITS 22
#define ID_MASK ((UINT64_C(1) << ID_BITS) - 1)
_Static_assert(WF_MAX_KEYS < ID_MASK, "a slot holds any id of a vocabulary");

static uint64_t hash_of(const struct token_ids *ids, struct wf_str text)
{
    return XXH3_64bits_withSeed(text.data, text.bytes, ids->seed);
}

/* The slot of that text, or the free one where it belongs. `tag` is its part of a slot. */
static uint64_t *find_slot(const struct token_ids *ids, struct wf_str text, uint64_t *tag)
{
    uint64_t hash = hash_of(ids, text);
    *tag = hash & ~ID_MASK;
    while (ids->slots[hash & ids->mask] && (ids->slots[hash & ids->mask] & ~ID_MASK) != *tag)
        hash++;
    return &ids->slots[hash & ids->mask];
}

/* WF_NO_TOKEN if no token has that text. */
static uint32_t id_of(const struct token_ids *ids, struct wf_str text)
{
    return (uint32_t)(*find_slot(ids, text, &(uint64_t){0}) & ID_MASK) - 1;
}

static bool index_tokens(struct token_ids *ids, const struct wf_vocabulary *vocabulary)
{
    ids->mask = UINT64_MAX >> __builtin_clzll(vocabulary->count * UINT64_C(3) / 2 + 1);
    ids->seed = wf_now();
    ids->slots = calloc(ids->mask + 1, sizeof *ids->slots);
    for (uint32_t id = 0; ids->slots && id < vocabulary->count; id++) {
        uint64_t tag;
        uint64_t *slot = find_slot(ids, vocabulary->tokens[id], &tag);
        *slot = tag | (id + 1);
    }
    return ids->slots != NULL;
}

/* SentencePiece joins any two neighbours that make a token, the one with the best score first. */
struct implied {
    const struct wf_review *review;
    const struct wf_tokenizer *const *sides;
    unsigned s; /* the side that lists its merges */
    struct token_ids ids;
    uint16_t *listed; /* for each id, how many merges make it */
    bool lacks_memory;
};

/* Scores that were derived from the merges act alike, though they imply more of them. */
static bool are_derived(struct implied *implied)
{
    const struct wf_tokenizer *const *sides = implied->sides;
    struct wf_error error;
    struct wf_replay *replays = wf_replay_merges(sides[implied->s], &error);
    bool are_alike = replays != NULL;
    implied->lacks_memory = !replays && error.code == ENOMEM;
    for (uint32_t id = 0; are_alike && id < sides[implied->s]->vocabulary.count; id++)
        are_alike = !wf_is_ordinary_in_both(sides, id) ||
                    (!wf_replay_lacks_merge(replays[id]) &&
                     wf_replay_score(replays[id]) == wf_token_score(sides[!implied->s], id));
    free(replays);
    return are_alike;
}

static void add_unimplied(struct implied *implied, struct wf_str text, const char *remark)
{
    struct wf_value value = wf_text_value(text);
    if (implied->sides[!implied->s]->scores.bytes > 0 && are_derived(implied))
        return;
    add_merge_change(implied->review, implied->s == 0 ? &value : NULL,
                     implied->s == 1 ? &value : NULL, remark);
}

/* Llama gives runs of spaces a score of -1e9, though its tokenizer.json merges them first. */
static bool is_checked(const struct implied *implied, uint32_t id)
{
    return wf_is_ordinary_in_both(implied->sides, id) &&
           wf_token_score(implied->sides[!implied->s], id) > -1e8F;
}

static bool check_order(struct implied *implied)
{
    const struct wf_tokenizer *const *sides = implied->sides;
    struct wf_array rest = sides[implied->s]->merges.array;
    float previous = INFINITY;
    char joined[MAX_CUT_TOKEN_BYTES];
    for (struct wf_value merge; wf_array_take(&rest, &merge);) {
        struct wf_str right = merge.string;
        struct wf_str left = wf_str_take_until(&right, ' ');
        if (left.bytes + right.bytes > sizeof joined)
            continue;
        memcpy(mempcpy(joined, left.data, left.bytes), right.data, right.bytes);
        uint32_t id = id_of(&implied->ids, (struct wf_str){joined, left.bytes + right.bytes});
        bool is_token = id != WF_NO_TOKEN;
        if (is_token && !is_checked(implied, id))
            continue;
        if (!is_token || wf_token_score(sides[!implied->s], id) > previous) {
            add_unimplied(implied, merge.string,
                          is_token ? "by the other side's scores, this merge comes earlier"
                                   : "this merge makes no token");
            return false;
        }
        previous = wf_token_score(sides[!implied->s], id);
        implied->listed[id]++;
    }
    return true;
}

static unsigned count_cuts(const struct implied *implied, struct wf_str token)
{
    /* Most lookups miss the processor's cache, so all of them are started before any is needed. */
    const struct token_ids *ids = &implied->ids;
    for (size_t at = 1; at < token.bytes; at++)
        __builtin_prefetch(&ids->slots[hash_of(ids, wf_str_from(token, at)) & ids->mask]);
    unsigned cuts = 0;
    for (size_t at = 1; at < token.bytes; at++)
        cuts += (token.data[at] & 0xc0) != 0x80 &&
                id_of(ids, wf_str_from(token, at)) != WF_NO_TOKEN &&
                id_of(ids, (struct wf_str){token.data, at}) != WF_NO_TOKEN;
    return cuts;
}

static void check_cuts(struct implied *implied, uint32_t count)
{
    for (uint32_t id = 0; id < count; id++) {
        struct wf_str token = wf_token_text(implied->sides[implied->s], id);
        if (is_checked(implied, id) && token.bytes > 1 && token.bytes <= MAX_CUT_TOKEN_BYTES &&
            !memchr(token.data, ' ', token.bytes) &&
            count_cuts(implied, token) > implied->listed[id]) {
            add_unimplied(implied, token, "a merge that makes this token is missing");
            return;
        }
    }
}

static bool compare_with_scores(struct implied implied, uint32_t count)
{
    const struct wf_vocabulary *vocabulary = &implied.sides[implied.s]->vocabulary;
    implied.listed = calloc(vocabulary->count, sizeof *implied.listed);
    bool ok = implied.listed && index_tokens(&implied.ids, vocabulary);
    if (ok && check_order(&implied))
        check_cuts(&implied, count);
    free(implied.ids.slots);
    free(implied.listed);
    return (ok && !implied.lacks_memory) || wf_fail_memory(implied.review->error);
}

bool wf_compare_merges(const struct wf_review *review, const struct wf_tokenizer *const sides[2],
                       uint32_t equal_tokens)
{
    unsigned s = wf_has_merges(sides[1]);
    struct implied implied = {.review = review, .sides = sides, .s = s};
    struct wf_array listed = sides[s]->merges.array;
    struct wf_value first;
    if (wf_has_merges(sides[!s]))
        compare_lists(review, sides);
    else if (sides[!s]->scores.bytes > 0)
        return equal_tokens == 0 || compare_with_scores(implied, equal_tokens);
    else if (wf_array_take(&listed, &first))
        add_unimplied(&implied, first.string, "the other side has no merges");
    return true;
}
