/* Runs the rules under the stored names and under Hugging Face's, and takes the better. */
#include "core/combine/pairing/matching.h"
#include "core/convert/names.h"

#include <stdlib.h>

/* A renamed tensor is at most this many ops away from the stored ones that it is made of. */
#define MAX_RENAMING_DEPTH 8

static bool is_compared(const struct wf_tensor *tensor)
{
    return !wf_tensor_is_decoded_piece(tensor);
}

static void add_leftover(struct wf_leftovers *rest, const struct wf_tensor *tensor)
{
    rest->items[rest->count++] = (struct wf_leftover){tensor, wf_str_of(tensor->name.shown)};
    rest->left++;
}

/* Makes room for the tensors of a model among the leftovers, and for as many more pairs. */
static bool new_leftovers(struct wf_matching *matching, struct wf_leftovers *rest, size_t count)
{
    matching->capacity += count + 1;
    struct wf_pair *pairs = realloc(matching->pairing.pairs, matching->capacity * sizeof *pairs);
    if (pairs)
        matching->pairing.pairs = pairs;
    *rest = (struct wf_leftovers){
        .items = wf_arena_alloc(&matching->scratch, count + 1, sizeof *rest->items)};
    return (pairs && rest->items) || wf_fail_memory(matching->error);
}

static bool open_side(struct wf_matching *matching, unsigned s, const struct wf_model *model)
{
    struct wf_pairing *pairing = &matching->pairing;
    struct wf_side *side = &pairing->sides[s];
    side->model = model;
    if (!wf_model_hold(pairing->owner, model, matching->error) ||
        !new_leftovers(matching, &matching->rest[s], model->tensor_count))
        return false;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (is_compared(model->tensors[i]))
            add_leftover(&matching->rest[s], model->tensors[i]);

    const struct wf_model *stored = model;
    while (stored && !stored->graph)
        stored = stored->base;
    side->onnx = stored;
    return !stored || (side->roles = wf_onnx_roles(stored, &pairing->owner->arena)) ||
           wf_fail_memory(matching->error);
}

static void pair_equal_names(struct wf_matching *matching)
{
    struct wf_leftovers *rest = matching->rest;
    for (size_t i = 0, j = 0; i < rest[0].count && j < rest[1].count;) {
        struct wf_leftover *a = &rest[0].items[i];
        struct wf_leftover *b = &rest[1].items[j];
        int order = wf_str_equal(a->key, b->key) ? 0 : wf_name_compare(a->key.data, b->key.data);
        if (order == 0)
            wf_add_pair(matching, 0, wf_take(matching, 0, a), wf_take(matching, 1, b));
        i += order <= 0;
        j += order >= 0;
    }
}

static bool pair_names(struct wf_matching *matching)
{
    size_t before = matching->pairing.count;
    pair_equal_names(matching);
    if (matching->is_renamed && matching->pairing.count > before)
        wf_buffer_printf(&matching->pairing.notes, "%s are paired by their Hugging Face names.\n",
                         before == 0 ? "Tensors" : "Other tensors");
    return wf_pair_by_prefixes(matching) && wf_pair_by_spelling(matching) &&
           wf_pair_fused(matching);
}

static bool is_whole(const struct wf_matching *matching)
{
    return matching->rest[0].left + matching->rest[1].left == 0;
}

static bool match(struct wf_matching *matching, const struct wf_model *const models[2],
                  struct wf_pairing_options options, struct wf_error *error)
{
    *matching = (struct wf_matching){
        .pairing.owner = wf_model_new(error),
        .prefixes = {{{wf_str_of(""), wf_str_of("")}}},
        .prefix_count = 1,
        .is_renamed = models[0]->naming == WF_NAMING_HF || models[1]->naming == WF_NAMING_HF,
        .decoder = options.decoder,
        .error = error,
    };
    if (!matching->pairing.owner || !open_side(matching, 0, models[0]) ||
        !open_side(matching, 1, models[1]))
        return false;
    if (options.as_stored)
        pair_equal_names(matching);
    return options.as_stored || pair_names(matching);
}

static void matching_free(struct wf_matching *matching)
{
    wf_pairing_free(&matching->pairing);
    wf_arena_free(&matching->scratch);
}

/* Marks the stored leftovers that a renamed tensor is made of. */
static void take_inputs(struct wf_leftover **by_sequence, const struct wf_model *stored,
                        const struct wf_tensor *tensor, int depth)
{
    struct wf_leftover *item =
        tensor->sequence < stored->tensor_count ? by_sequence[tensor->sequence] : NULL;
    if (item && item->tensor == tensor)
        item->tensor = NULL;
    else if (!item || item->key.data != tensor->name.shown)
        for (size_t i = 0; depth < MAX_RENAMING_DEPTH && i < tensor->input_count; i++)
            take_inputs(by_sequence, stored, tensor->inputs[i], depth + 1);
}

/* Replaces a side's leftovers by what renaming makes of them. Returns them by `sequence`. */
static struct wf_leftover **rename_leftovers(struct wf_matching *matching, unsigned s,
                                             const struct wf_model *renamed)
{
    struct wf_leftovers stored = matching->rest[s];
    struct wf_leftover **by_sequence =
        wf_arena_alloc(&matching->scratch, renamed->base->tensor_count + 1, sizeof *by_sequence);
    if (!wf_check_memory(by_sequence, matching->error) ||
        !wf_model_hold(matching->pairing.owner, renamed, matching->error) ||
        !new_leftovers(matching, &matching->rest[s], renamed->tensor_count))
        return NULL;
    WF_EACH_LEFTOVER(item, &stored) {
        by_sequence[item->tensor->sequence] = item;
    }
    for (uint32_t i = 0; i < renamed->tensor_count; i++) {
        const struct wf_tensor *tensor = renamed->tensors[i];
        if (is_compared(tensor) && tensor->origin && by_sequence[tensor->origin->sequence])
            add_leftover(&matching->rest[s], tensor);
    }
    return by_sequence;
}

/*
 * Two GGUFs may hold the same weights joined in different ways. What still has no partner keeps its
 * stored name, unless a part of it has one.
 */
static bool pair_rest_renamed(struct wf_matching *matching, struct wf_model *const renamed[2])
{
    struct wf_pairing *pairing = &matching->pairing;
    struct wf_leftovers stored[] = {matching->rest[0], matching->rest[1]};
    struct wf_leftover **by_sequence[2];
    size_t first_new = pairing->count;
    matching->is_renamed = true;
    if (!(by_sequence[0] = rename_leftovers(matching, 0, renamed[0])) ||
        !(by_sequence[1] = rename_leftovers(matching, 1, renamed[1])) || !pair_names(matching))
        return false;
    for (unsigned s = 0; s < 2; s++) {
        struct wf_leftovers parts = matching->rest[s];
        for (size_t i = first_new; i < pairing->count; i++)
            take_inputs(by_sequence[s], renamed[s]->base, *wf_pair_side(&pairing->pairs[i], s), 0);
        if (!new_leftovers(matching, &matching->rest[s], stored[s].left + parts.left))
            return false;
        WF_EACH_LEFTOVER(item, &stored[s]) {
            add_leftover(&matching->rest[s], item->tensor);
        }
        WF_EACH_LEFTOVER(item, &parts) {
            if (!by_sequence[s][item->tensor->origin->sequence]->tensor)
                add_leftover(&matching->rest[s], item->tensor);
        }
    }
    return true;
}

/* Whether equal stored names may be trusted to hold values of one layout. */
static bool trusts_stored_names(const struct wf_model *const models[2])
{
    bool is_changed[2];
    for (unsigned s = 0; s < 2; s++)
        is_changed[s] = models[s]->naming != WF_NAMING_GGUF && wf_names_differ(models[s]);
    return is_changed[0] == is_changed[1] && models[0]->naming != WF_NAMING_ONNX &&
           models[1]->naming != WF_NAMING_ONNX;
}

static bool try_renamed(struct wf_matching *matching, const struct wf_model *const models[2],
                        struct wf_model *const renamed[2], struct wf_pairing_options options)
{
    if (models[0]->naming == WF_NAMING_GGUF && models[1]->naming == WF_NAMING_GGUF)
        return pair_rest_renamed(matching, renamed);
    struct wf_matching other;
    bool ok = match(&other, (const struct wf_model *const *)renamed, options, matching->error);
    size_t needed = wf_max(matching->pairing.count + trusts_stored_names(models), 1);
    if (ok && other.pairing.count >= needed) {
        matching_free(matching);
        *matching = other;
    } else {
        matching_free(&other);
    }
    return ok;
}

static bool match_best(struct wf_matching *matching, const struct wf_model *const models[2],
                       struct wf_pairing_options options, struct wf_error *error)
{
    if (!match(matching, models, options, error))
        return false;
    if (options.as_stored || (is_whole(matching) && trusts_stored_names(models)) ||
        (!wf_names_differ(models[0]) && !wf_names_differ(models[1])))
        return true;

    struct wf_model *own = NULL;
    struct wf_model **kept = options.renamed_a ? options.renamed_a : &own;
    if (!*kept)
        *kept = wf_names_hf(models[0], error);
    struct wf_model *renamed[] = {*kept, *kept ? wf_names_hf(models[1], error) : NULL};
    bool ok = renamed[1] && try_renamed(matching, models, renamed, options);
    wf_model_close(renamed[1]);
    wf_model_close(own);
    return ok;
}

bool wf_tensor_is_bookkeeping(const struct wf_tensor *tensor)
{
    static const char *const ends[] = {".num_batches_tracked", ".position_ids", ".masked_bias",
                                       "rotary_emb.inv_freq"};
    struct wf_str name = tensor->name.unique;
    for (size_t i = 0; i < WF_COUNT(ends); i++)
        if (wf_str_ends_with(name, ends[i]))
            return true;
    return tensor->rank == 4 && /* a causal mask */
           (wf_str_ends_with(name, ".attn.bias") || wf_str_ends_with(name, ".attention.bias"));
}

/* torch.export names a result after its operation, and numbers all but the first. */
static bool is_made_up(struct wf_str name)
{
    static const char *const operations[] = {
        "_to_copy",  "add",       "arange", "cat",       "clone",       "cos",   "cumsum",
        "div",       "embedding", "expand", "full",      "masked_fill", "mul",   "ones",
        "permute",   "repeat",    "select", "sin",       "sub",         "t",     "to",
        "transpose", "tril",      "triu",   "unsqueeze", "view",        "where", "zeros",
    };
    for (size_t i = 0; i < WF_COUNT(operations); i++)
        if (wf_str_is(name, operations[i]))
            return true;
    return !wf_onnx_is_original(name);
}

/* Numbers that were in the model's code, and tables that the exporter worked out. */
static bool is_constant(const struct wf_side *side, const struct wf_tensor *tensor,
                        bool is_nameless)
{
    struct wf_str name = tensor->name.unique;
    return side->onnx && !wf_role_of(side, tensor)->is_in_layer &&
           (is_nameless || (tensor->elements <= 1 && !wf_str_contains(name, ".")) ||
            wf_str_starts_with(name, "cos_cache") || wf_str_starts_with(name, "sin_cache"));
}

static void list_leftovers(struct wf_matching *matching, unsigned s)
{
    struct wf_pairing *pairing = &matching->pairing;
    const struct wf_side *side = &pairing->sides[s];
    bool is_foreign = strcmp(side->model->format, pairing->sides[!s].model->format) != 0;
    WF_EACH_LEFTOVER(item, &matching->rest[s]) {
        const struct wf_tensor *tensor = item->tensor;
        wf_add_pair(matching, s, tensor, NULL);
        struct wf_pair *pair = &pairing->pairs[pairing->count - 1];
        pair->is_nameless = side->onnx && is_made_up(tensor->name.unique);
        pair->is_exempt = is_foreign && (wf_tensor_is_bookkeeping(tensor) ||
                                         is_constant(side, tensor, pair->is_nameless));
    }
}

static int compare_pairs(const void *first, const void *second)
{
    const struct wf_pair *a = first;
    const struct wf_pair *b = second;
    int order = wf_name_compare(wf_pair_either(*a)->name.shown, wf_pair_either(*b)->name.shown);
    return order != 0 ? order : !a->a - !b->a;
}

static void sort_pairs(struct wf_pairing *pairing)
{
    for (size_t i = 1; i < pairing->count; i++)
        if (compare_pairs(&pairing->pairs[i - 1], &pairing->pairs[i]) > 0) {
            qsort(pairing->pairs, pairing->count, sizeof *pairing->pairs, compare_pairs);
            return;
        }
}

bool wf_pairing_find(struct wf_pairing *pairing, const struct wf_model *a, const struct wf_model *b,
                     struct wf_pairing_options options, struct wf_error *error)
{
    struct wf_matching matching;
    bool ok = match_best(&matching, (const struct wf_model *[]){a, b}, options, error) &&
              (options.as_stored || wf_pair_tied(&matching)) && wf_align_layouts(&matching) &&
              (options.as_stored || wf_fold_batch_norms(&matching));
    for (unsigned s = 0; ok && s < 2; s++)
        list_leftovers(&matching, s);
    wf_arena_free(&matching.scratch);
    *pairing = matching.pairing;
    if (ok)
        sort_pairs(pairing);
    return ok && (!pairing->notes.failed || wf_fail_memory(error));
}

void wf_pairing_free(struct wf_pairing *pairing)
{
    free(pairing->pairs);
    wf_buffer_free(&pairing->notes);
    wf_model_close(pairing->owner);
}
