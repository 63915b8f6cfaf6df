/*
 * Each candidate gets a hash: first of its shape, then also of its first values, and then of all of
 * them. After each round only those stay whose hash the other side has too, so two unrelated models
 * are hardly read. Equal hashes are found in a table, so the time is linear.
 */
#include "core/compare/content.h"

#include "core/base/map.h"
#include "core/compare/batch.h"

#include <stdlib.h>
#include <xxhash.h>

#define HEAD_ELEMENTS 4096

struct candidate {
    struct wf_pair *pair;
    const struct wf_tensor *tensor; /* NULL once it is out */
    uint64_t hash;
    unsigned side;

    /* In the first candidate with a hash: how many of each side have it, and the last of B's. */
    uint32_t counts[2];
    struct candidate *first;
    struct candidate *partner;
};

struct search {
    struct candidate *candidates;
    size_t count;
    struct candidate **to_read;
    struct wf_buffer *failures;
    uint64_t limit; /* on the elements that this round reads of each */
};

/* Drops the candidates whose hash only one side has. */
static bool narrow(struct search *search)
{
    struct wf_map by_hash = {0};
    struct candidate *end = search->candidates + search->count;
    bool ok = true;
    for (struct candidate *each = search->candidates; ok && each < end; each++) {
        struct wf_str key = {(const char *)&each->hash, sizeof each->hash};
        if (!each->tensor)
            continue;
        each->counts[0] = each->counts[1] = 0;
        if (!(each->first = wf_map_get(&by_hash, key)))
            ok = wf_map_put(&by_hash, key, each->first = each);
        each->first->counts[each->side]++;
        if (each->side == 1)
            each->first->partner = each;
    }
    wf_map_free(&by_hash);
    for (struct candidate *each = search->candidates; ok && each < end; each++)
        if (each->tensor && (each->first->counts[0] == 0 || each->first->counts[1] == 0))
            each->tensor = NULL;
    return ok;
}

static struct wf_pass *plan(void *context, size_t index)
{
    const struct search *search = context;
    return wf_digest_pass(search->to_read[index]->tensor, search->limit);
}

static void conclude(void *context, size_t index, const struct wf_pass *pass)
{
    struct candidate *candidate = ((struct search *)context)->to_read[index];
    candidate->hash = wf_scramble(candidate->hash) ^ wf_digest_result(pass);
}

static void fail(void *context, size_t index, const struct wf_error *why)
{
    const struct search *search = context;
    search->to_read[index]->tensor = NULL;
    wf_buffer_printf(search->failures, "%s\n", why->text);
}

/* Hashes up to `limit` values of each candidate that has more than `known`. */
static bool hash_values(const struct wf_diff *diff, struct search *search, uint64_t known,
                        uint64_t limit, struct wf_error *error)
{
    struct wf_batch batch = {.context = search, .plan = plan, .conclude = conclude, .fail = fail};
    search->limit = limit;
    for (size_t i = 0; i < search->count; i++)
        if (search->candidates[i].tensor && search->candidates[i].tensor->elements > known)
            search->to_read[batch.count++] = &search->candidates[i];
    return batch.count == 0 ||
           (wf_batch_run(diff, &batch, error) && (narrow(search) || wf_fail_memory(error)));
}

/* A pair that has given its tensor to another is left empty. */
static void join_matches(const struct search *search)
{
    for (const struct candidate *a = search->candidates; a < search->candidates + search->count;
         a++) {
        if (!a->tensor || a->side == 1 || a->first->counts[0] > 1 || a->first->counts[1] > 1)
            continue;
        const struct candidate *b = a->first->partner;
        bool is_exempt = a->pair->is_nameless || b->pair->is_nameless ||
                         (a->pair->is_exempt && b->pair->is_exempt);
        *a->pair = (struct wf_pair){a->tensor, b->tensor, is_exempt, .is_by_content = true};
        *b->pair = (struct wf_pair){0};
    }
}

static bool is_candidate(struct wf_pair pair)
{
    const struct wf_tensor *tensor = wf_pair_either(pair);
    return !pair.a != !pair.b && tensor->has_f32 && tensor->elements > 0 && !tensor->unreadable &&
           !tensor->oversized;
}

/* With `as_linear`, the weights of ONNX's MatMul are transposed first. */
static bool search_once(const struct wf_diff *diff, struct wf_pairing *pairing,
                        struct search *search, bool as_linear, struct wf_error *error)
{
    search->count = 0;
    for (struct wf_pair *pair = pairing->pairs; pair < pairing->pairs + pairing->count; pair++) {
        if (!is_candidate(*pair))
            continue;
        unsigned side = pair->b != NULL;
        const struct wf_tensor *tensor = wf_pair_either(*pair);
        if (as_linear && !(tensor = wf_pairing_as_linear(pairing, side, tensor, error)))
            return false;
        search->candidates[search->count++] = (struct candidate){
            pair, tensor, XXH3_64bits(tensor->shape, tensor->rank * sizeof *tensor->shape),
            .side = side};
    }
    if (!narrow(search))
        return wf_fail_memory(error);
    if (!hash_values(diff, search, 0, HEAD_ELEMENTS, error) ||
        !hash_values(diff, search, HEAD_ELEMENTS, UINT64_MAX, error))
        return false;
    join_matches(search);
    return true;
}

bool wf_pair_by_content(const struct wf_diff *diff, struct wf_comparison *comparison,
                        struct wf_error *error)
{
    struct wf_pairing *pairing = &comparison->pairing;
    size_t counts[2] = {0};
    for (size_t i = 0; i < pairing->count; i++)
        counts[pairing->pairs[i].b != NULL] += is_candidate(pairing->pairs[i]);
    if (counts[0] == 0 || counts[1] == 0)
        return true;

    struct search search = {.candidates = calloc(counts[0] + counts[1], sizeof *search.candidates),
                            .to_read = calloc(counts[0] + counts[1], sizeof *search.to_read),
                            .failures = &comparison->failures};
    bool has_onnx = pairing->sides[0].onnx || pairing->sides[1].onnx;
    bool ok = ((search.candidates && search.to_read) || wf_fail_memory(error)) &&
              search_once(diff, pairing, &search, false, error) &&
              (!has_onnx || search_once(diff, pairing, &search, true, error));
    free(search.candidates);
    free(search.to_read);

    size_t kept = 0;
    for (size_t i = 0; i < pairing->count; i++)
        if (wf_pair_either(pairing->pairs[i]))
            pairing->pairs[kept++] = pairing->pairs[i];
    pairing->count = kept;
    return ok;
}
