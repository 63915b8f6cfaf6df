#include "core/combine/lora/vocabulary.h"

#include "core/convert/edit_config.h"
#include "core/ops/boxes.h"
#include "core/ops/computed.h"

#include <inttypes.h>

/* Some embeddings have a few more rows than their head, so tables agree by their growth. */
static int64_t growth_of(const struct wf_draft *draft, const struct wf_tensor *tensor)
{
    const struct wf_tensor *like = wf_draft_like(draft, tensor);
    return like->elements == tensor->elements ? 0
                                              : (int64_t)like->shape[0] - (int64_t)tensor->shape[0];
}

static bool is_listed(const struct wf_draft *draft, const struct wf_tensor *tensor)
{
    return tensor && !wf_draft_is_dropped(draft, tensor) &&
           (!wf_draft_is_added(draft, tensor) || wf_draft_is_changed(draft, tensor));
}

/* BART's final_logits_bias is a buffer, which transformers pads with zeros and PEFT does not save.
 */
static bool resize_logits_bias(struct wf_draft *draft, const struct wf_tensor *table,
                               struct wf_error *error)
{
    const struct wf_tensor *bias = wf_targets_get(&draft->targets, "final_logits_bias");
    if (!is_listed(draft, bias) || !bias->has_f32 || bias->rank != 2 || bias->elements == 0)
        return true;
    uint64_t shape[] = {1, table->shape[0]};
    uint64_t kept = wf_min(bias->elements, shape[1]);
    const struct wf_tensor *parts[] = {wf_draft_slice(draft, bias, 0, kept, error), NULL};
    if (parts[0] && kept < shape[1]) {
        const struct wf_tensor *any = wf_draft_slice(draft, table, 0, shape[1] - kept, error);
        parts[1] = any ? wf_weighted_sum(draft->model, any, &any, &(float){0}, 1, error) : NULL;
    }
    size_t count = 1 + (kept < shape[1]);
    return parts[count - 1] &&
           wf_draft_set(draft, bias, wf_concat(draft->model, parts, count, 1, shape, 2, error),
                        error);
}

static bool check_growth(const struct wf_draft *draft, const struct wf_tensor *resized,
                         const struct wf_tensor *other, struct wf_error *error)
{
    return !is_listed(draft, other) || other->rank == 0 ||
           growth_of(draft, other) == growth_of(draft, resized) ||
           (wf_draft_is_added(draft, other) &&
            wf_draft_like(draft, other)->shape[0] == wf_draft_like(draft, resized)->shape[0]) ||
           wf_fail(error,
                   "%s now has %" PRIu64 " tokens, but %s has %" PRIu64 ": the vocabulary was "
                   "resized for training, and the adapter lacks one of its tables",
                   resized->name.shown, wf_draft_like(draft, resized)->shape[0], other->name.shown,
                   wf_draft_like(draft, other)->shape[0]);
}

bool wf_vocabulary_follow(const struct wf_ties *ties, struct wf_draft *draft, uint64_t *tokens,
                          struct wf_error *error)
{
    const struct wf_tensor *tables[2 * WF_MAX_TIES + 3] = {
        wf_targets_get(&draft->targets, "lm_head.weight"), ties->embeddings,
        wf_targets_get(&draft->targets, "lm_head.bias")};
    for (size_t i = 0; i < ties->count; i++) {
        tables[3 + 2 * i] = ties->items[i].owner;
        tables[4 + 2 * i] = ties->items[i].twin;
    }
    const struct wf_tensor *resized = NULL;
    for (size_t i = 0; i < WF_COUNT(tables) && !resized; i++)
        if (is_listed(draft, tables[i]) && growth_of(draft, tables[i]) != 0)
            resized = tables[i];
    /* A speech model gets its vocabulary with its first head. */
    if (!resized && !ties->embeddings && is_listed(draft, tables[0]) && tables[0]->rank == 2 &&
        wf_draft_is_added(draft, tables[0]))
        resized = tables[0];
    *tokens = resized ? wf_draft_like(draft, resized)->shape[0] : 0;
    if (!resized)
        return true;

    for (size_t i = 0; i < WF_COUNT(tables); i++)
        if (!check_growth(draft, resized, tables[i], error))
            return false;
    const char *size = wf_model_printf(draft->model, error, "%" PRIu64, *tokens);
    return size && wf_config_set(draft->model, "vocab_size", size, error) &&
           resize_logits_bias(draft, wf_draft_like(draft, resized), error);
}
