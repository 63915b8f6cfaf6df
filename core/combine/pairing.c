#include "core/combine/pairing.h"

#include "core/base/map.h"
#include "core/convert/names.h"

#include <stdlib.h>

/* A prefix has at most this many dots, which bounds the lookups for each name. */
#define MAX_PREFIX_DEPTH 8

/*
 * What training code and multimodal models put around a model. Any prefix may be dropped from the
 * names of one side, but only these from both sides at once.
 */
static const char *const wrappers[] = {
    "state_dict.", "module.", "model.", "_orig_mod.", "transformer.", "model.language_model.",
};

/* One candidate for how to read the names of both models, and how many tensors it pairs. */
struct scheme {
    struct wf_side sides[2];
    size_t matches;
};

static struct wf_str key_of(const struct wf_side *side, const struct wf_tensor *tensor)
{
    struct wf_str name = wf_str_of(tensor->name.shown);
    size_t bytes = side->prefix.bytes;
    bool has_prefix =
        bytes < name.bytes && wf_str_equal((struct wf_str){name.data, bytes}, side->prefix);
    return has_prefix ? (struct wf_str){name.data + bytes, name.bytes - bytes} : name;
}

/* Of `module.w` and `w`, the one with the prefix gets the key. */
static bool index_side(const struct wf_side *side, struct wf_map *by_key)
{
    for (uint32_t i = 0; i < side->model->tensor_count; i++) {
        struct wf_tensor *tensor = side->model->tensors[i];
        struct wf_str key = key_of(side, tensor);
        bool is_taken = key.data == tensor->name.shown && wf_map_get(by_key, key);
        if (!wf_tensor_is_decoded_piece(tensor) && !is_taken && !wf_map_put(by_key, key, tensor))
            return false;
    }
    return true;
}

/* Counts the scheme's matches, and lists its pairs in `pairing` unless that is NULL. */
static bool match(struct scheme *scheme, struct wf_pairing *pairing)
{
    struct wf_map by_key[2] = {{0}};
    bool ok =
        index_side(&scheme->sides[0], &by_key[0]) && index_side(&scheme->sides[1], &by_key[1]);
    scheme->matches = 0;
    for (unsigned s = 0; ok && s < (pairing ? 2 : 1); s++) {
        const struct wf_side *side = &scheme->sides[s];
        for (uint32_t i = 0; i < side->model->tensor_count; i++) {
            const struct wf_tensor *tensor = side->model->tensors[i];
            struct wf_str key = key_of(side, tensor);
            const struct wf_tensor *partner =
                wf_map_get(&by_key[s], key) == tensor ? wf_map_get(&by_key[!s], key) : NULL;
            scheme->matches += s == 0 && partner;
            if (pairing && !wf_tensor_is_decoded_piece(tensor) && (s == 0 || !partner))
                pairing->pairs[pairing->count++] =
                    s == 0 ? (struct wf_pair){tensor, partner} : (struct wf_pair){NULL, tensor};
        }
    }
    wf_map_free(&by_key[0]);
    wf_map_free(&by_key[1]);
    return ok;
}

static bool consider(struct scheme scheme, struct scheme *best)
{
    if (!match(&scheme, NULL))
        return false;
    if (scheme.matches > best->matches)
        *best = scheme;
    return true;
}

static bool is_wrapper(struct wf_str prefix)
{
    for (size_t i = 0; i < WF_COUNT(wrappers); i++)
        if (wf_str_is(prefix, wrappers[i]))
            return true;
    return false;
}

struct votes {
    struct wf_map by_prefix;
    struct wf_arena counts;
    struct wf_str winner;
    size_t most;
};

/* A tie, as between `ema.` and `model.` in one checkpoint, goes to a wrapper or else the first. */
static bool vote(struct votes *votes, struct wf_str prefix)
{
    size_t *count = wf_map_get(&votes->by_prefix, prefix);
    if (!count) {
        count = wf_arena_alloc(&votes->counts, 1, sizeof *count);
        if (!count || !wf_map_put(&votes->by_prefix, prefix, count))
            return false;
    }
    if (++*count > votes->most ||
        (*count == votes->most && is_wrapper(prefix) && !is_wrapper(votes->winner))) {
        votes->most = *count;
        votes->winner = prefix;
    }
    return true;
}

/* Each name of side `s` votes for the prefixes without which the other side has it. */
static bool consider_any_prefix(struct scheme scheme, unsigned s, struct scheme *best)
{
    const struct wf_model *model = scheme.sides[s].model;
    struct wf_map others = {0};
    struct votes votes = {0};
    bool ok = index_side(&scheme.sides[!s], &others);
    for (uint32_t i = 0; ok && i < model->tensor_count; i++) {
        const char *name = model->tensors[i]->name.shown;
        const char *rest = name;
        for (int depth = 0; ok && depth < MAX_PREFIX_DEPTH && (rest = strchr(rest, '.')); depth++)
            if (wf_map_get(&others, wf_str_of(++rest)))
                ok = vote(&votes, (struct wf_str){name, (size_t)(rest - name)});
    }
    wf_map_free(&others);
    wf_map_free(&votes.by_prefix);
    wf_arena_free(&votes.counts);
    scheme.sides[s].prefix = votes.winner;
    return ok && (votes.most == 0 || consider(scheme, best));
}

static bool uses_prefix(const struct wf_model *model, const char *prefix)
{
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (wf_str_starts_with(wf_str_of(model->tensors[i]->name.shown), prefix))
            return true;
    return false;
}

static bool consider_prefixes(struct scheme scheme, struct scheme *best)
{
    bool ok = consider_any_prefix(scheme, 0, best) && consider_any_prefix(scheme, 1, best);
    for (size_t i = 0; ok && i < WF_COUNT(wrappers); i++) {
        if (!uses_prefix(scheme.sides[0].model, wrappers[i]))
            continue;
        scheme.sides[0].prefix = wf_str_of(wrappers[i]);
        for (size_t j = 0; ok && j < WF_COUNT(wrappers); j++) {
            scheme.sides[1].prefix = wf_str_of(wrappers[j]);
            ok = !uses_prefix(scheme.sides[1].model, wrappers[j]) || consider(scheme, best);
        }
    }
    return ok;
}

/* An ONNX export keeps the names of some tensors, and renaming may leave a prefix in the way. */
static bool may_pair_more(const struct wf_model *model)
{
    return model->naming == WF_NAMING_HF || model->naming == WF_NAMING_ONNX;
}

/* MLX and torch.compile keep some names, and MLX changes the values under them. */
static bool is_changed_checkpoint(const struct wf_model *model)
{
    return model->naming == WF_NAMING_CHECKPOINT && wf_names_differ(model);
}

/* Of schemes that pair equally many, the one that is considered first wins. */
static bool search(struct wf_pairing *pairing, struct scheme *best, struct wf_error *error)
{
    struct scheme stored = *best;
    struct scheme renamed = stored;
    for (unsigned s = 0; s < 2; s++) {
        if (!wf_names_differ(stored.sides[s].model))
            continue;
        struct wf_model *model = wf_names_hf(stored.sides[s].model, error);
        if (!model)
            return false;
        pairing->sides[s] = renamed.sides[s] = (struct wf_side){.model = model, .renamed = model};
    }
    bool any_renamed = renamed.sides[0].renamed || renamed.sides[1].renamed;
    best->matches = 0;
    return ((!any_renamed || consider(renamed, best)) && consider(stored, best) &&
            consider_prefixes(stored, best) &&
            (!any_renamed || consider_prefixes(renamed, best))) ||
           wf_fail_memory(error);
}

static int compare_pairs(const void *first, const void *second)
{
    const struct wf_pair *a = first;
    const struct wf_pair *b = second;
    int order = wf_name_compare(wf_pair_either(*a)->name.shown, wf_pair_either(*b)->name.shown);
    return order != 0 ? order : !a->a - !b->a;
}

bool wf_pairing_find(struct wf_pairing *pairing, const struct wf_model *a, const struct wf_model *b,
                     bool as_stored, struct wf_error *error)
{
    *pairing = (struct wf_pairing){0};
    struct scheme best = {.sides = {{.model = a}, {.model = b}}};
    if (!match(&best, NULL))
        return wf_fail_memory(error);
    bool is_settled = as_stored || (best.matches > 0 && !may_pair_more(a) && !may_pair_more(b) &&
                                    is_changed_checkpoint(a) == is_changed_checkpoint(b));
    if (!is_settled && !search(pairing, &best, error))
        return false;

    size_t room = 1;
    for (unsigned s = 0; s < 2; s++) {
        if (!best.sides[s].renamed)
            wf_model_close(pairing->sides[s].renamed);
        pairing->sides[s] = best.sides[s];
        room += best.sides[s].model->tensor_count;
    }
    pairing->pairs = calloc(room, sizeof *pairing->pairs);
    if (!pairing->pairs || !match(&best, pairing))
        return wf_fail_memory(error);
    qsort(pairing->pairs, pairing->count, sizeof *pairing->pairs, compare_pairs);
    return true;
}

void wf_pairing_free(struct wf_pairing *pairing)
{
    free(pairing->pairs);
    wf_model_close(pairing->sides[0].renamed);
    wf_model_close(pairing->sides[1].renamed);
}

enum wf_fit wf_pair_fit(struct wf_pair pair)
{
    if (pair.a->rank != pair.b->rank)
        return WF_FIT_NONE;
    for (uint32_t axis = pair.a->rank; axis-- > 0;)
        if (pair.a->shape[axis] != pair.b->shape[axis])
            return axis == 0 ? WF_FIT_ROWS : WF_FIT_NONE;
    return WF_FIT_WHOLE;
}
