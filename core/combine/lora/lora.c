/*
 * Adapters are merged under one set of names: the base's own, or Hugging Face's where the base is
 * a GGUF or ONNX model that lacks an adapter's names. The result is then put back as stored.
 */
#include "core/combine/lora/lora.h"

#include "core/combine/lora/adapter.h"
#include "core/combine/lora/heads.h"
#include "core/combine/lora/side_files.h"
#include "core/combine/lora/vocabulary.h"
#include "core/convert/names.h"

#include <stdlib.h>

struct merge {
    struct wf_model *model;
    struct wf_draft draft;
    struct wf_ties ties;
    struct wf_heads heads;
};

static bool refuse_missing(const struct merge *merge, const struct wf_change *change,
                           struct wf_error *error)
{
    const char *why = merge->draft.base->warnings.why_no_conversion;
    if (change->rank > 0 && wf_is_in_classifier(change->target))
        return wf_fail(error,
                       "the base has no tensor %s, and the adapter has only a change to it: a "
                       "new head is random in training, and belongs in modules_to_save",
                       change->target);
    return wf_fail(error,
                   "%s%sthe base has no tensor %s, under that name or any that is known for it",
                   why ? why : "", why ? ": " : "", change->target);
}

/* A tensor within a numbered layer that the base lacks is a sign of the wrong base. */
static bool may_be_new(const struct wf_change *change)
{
    bool is_numbered = false;
    for (const char *dot = change->target; (dot = strchr(dot + 1, '.'));)
        is_numbered |= dot[1] >= '0' && dot[1] <= '9';
    return wf_change_whole(change) &&
           (wf_is_in_head(change->target) || change->is_from_extra_file ||
            (change->is_saved_module && !is_numbered));
}

static bool find_target(struct merge *merge, struct wf_fitted *fitted, struct wf_error *error)
{
    const struct wf_change *change = fitted->change;
    struct wf_targets *targets = &merge->draft.targets;
    if (!wf_targets_find(targets, change->target, &fitted->target, error))
        return false;
    if (fitted->target.count > 0)
        return true;
    if (!may_be_new(change))
        return refuse_missing(merge, change, error);
    const struct wf_tensor *added =
        wf_draft_add(&merge->draft, change->target, wf_change_whole(change), error);
    fitted->is_new = true;
    return added && wf_target_of(targets, added, &fitted->target, error);
}

/* `claims` has each change by the tensor and the first element of each of its places. */
static bool claim(struct wf_map *claims, const struct wf_fitted *fitted, struct wf_error *error)
{
    for (size_t i = 0; i < fitted->target.count; i++) {
        const struct wf_target_place *place = &fitted->target.places[i];
        struct wf_str key = {(const char *)place, offsetof(struct wf_target_place, elements)};
        const struct wf_change *earlier = wf_map_get(claims, key);
        if (earlier)
            return wf_fail(error, "it names one tensor twice: %s is also %s",
                           fitted->change->target, earlier->target);
        if (!wf_map_put(claims, key, (void *)fitted->change))
            return wf_fail_memory(error);
    }
    return true;
}

static bool apply_change(struct merge *merge, const struct wf_fitting *fitting,
                         const struct wf_fitted *fitted, struct wf_error *error)
{
    const struct wf_change *change = fitted->change;
    bool may_resize = wf_is_in_head(change->target) ||
                      wf_ties_include(&merge->ties, wf_target_tensor(&fitted->target));
    return fitted->is_skipped ||
           ((!wf_change_whole(change) || fitted->is_loaded ||
             wf_fit_whole(fitting, change, &fitted->target, may_resize, error)) &&
            wf_fit_change(fitting, fitted, error));
}

static bool apply_changes(struct merge *merge, const struct wf_adapter *adapter, double scale,
                          struct wf_error *error)
{
    struct wf_fitting fitting = {&merge->draft, adapter, scale,
                                 .changes = calloc(adapter->count + 1, sizeof *fitting.changes)};
    struct wf_map claims = {0};
    wf_draft_start_adapter(&merge->draft);
    bool ok = fitting.changes || wf_fail_memory(error);
    for (const struct wf_change *change = adapter->changes; ok && change; change = change->next) {
        struct wf_fitted *fitted = &fitting.changes[fitting.count++];
        fitted->change = change;
        ok = find_target(merge, fitted, error) && claim(&claims, fitted, error);
    }
    ok = ok && wf_fit_orient(&fitting, error) && wf_heads_note(&merge->heads, &fitting, error) &&
         wf_ties_prepare(&merge->ties, &fitting, error);
    for (size_t i = 0; ok && i < fitting.count; i++)
        ok = apply_change(merge, &fitting, &fitting.changes[i], error);
    wf_map_free(&claims);
    free(fitting.changes);
    return ok;
}

/* A model of a GGUF adapter's products, which can be renamed like any GGUF. */
static bool list_products(struct wf_model *products, const struct wf_adapter *adapter, double scale,
                          struct wf_error *error)
{
    for (const struct wf_change *change = adapter->changes; change; change = change->next) {
        if (change->tensors[WF_ROLE_WHOLE] || !change->tensors[WF_ROLE_UP])
            return wf_fail(error, "it has all of %s, which merges only under GGUF's own names",
                           change->target);
        struct wf_tensor *product = wf_fit_alone(products, change, scale, error);
        if (!product || !wf_model_list_tensor(products, product, error))
            return false;
    }
    return wf_model_finish(products, error);
}

/* Hands the caller's reference over to the merged model. Takes NULL, for a failure. */
static struct wf_model *keep(struct merge *merge, struct wf_model *model, struct wf_error *error)
{
    bool is_held = model && wf_model_hold(merge->model, model, error);
    wf_model_close(model);
    return is_held ? model : NULL;
}

/* Under Hugging Face's names, a GGUF adapter is one that adds a tensor to each target. */
static bool add_renamed_products(struct merge *merge, const struct wf_adapter *adapter,
                                 double scale, struct wf_error *error)
{
    struct wf_model *products = keep(merge, wf_model_derive(adapter->model, error), error);
    if (!products || !wf_model_add_sources(products, merge->draft.base, error) ||
        !list_products(products, adapter, scale, error))
        return false;
    const struct wf_model *renamed =
        keep(merge, wf_names_hf_like(products, merge->draft.base, error), error);
    if (!renamed || renamed->warnings.why_no_conversion)
        return renamed && wf_fail(error, "%s", renamed->warnings.why_no_conversion);

    struct wf_change *changes = calloc(renamed->tensor_count + 1, sizeof *changes);
    if (!changes)
        return wf_fail_memory(error);
    struct wf_adapter sums = {adapter->model, adapter->library, .count = renamed->tensor_count};
    for (uint32_t i = renamed->tensor_count; i-- > 0; sums.changes = &changes[i]) {
        const char *name = renamed->tensors[i]->name.shown;
        changes[i] =
            (struct wf_change){name,      name,       {[WF_ROLE_ADDEND] = renamed->tensors[i]},
                               .rank = 1, .alpha = 1, .next = sums.changes};
    }
    bool ok = apply_changes(merge, &sums, 1, error);
    free(changes);
    return ok;
}

static bool check_gguf_architecture(const struct wf_model *base, const struct wf_model *adapter,
                                    struct wf_error *error)
{
    /* Its square matrices would pass the check of shapes, and give wrong weights. */
    if (wf_str_is(adapter->architecture, "gpt2"))
        return wf_fail(error, "llama.cpp's converter leaves the products of a gpt2 adapter "
                              "transposed; use the PEFT folder");
    return !wf_model_is_gguf(base) || adapter->architecture.bytes == 0 ||
           wf_str_equal(base->architecture, adapter->architecture) ||
           wf_fail(error, "it is for the architecture %s, and the base is %s",
                   WF_ESCAPED(adapter->architecture), WF_ESCAPED(base->architecture));
}

static bool merge_adapter(struct merge *merge, const struct wf_adapter *adapter, double scale,
                          struct wf_error *error)
{
    const struct wf_model *named = merge->draft.base;
    if (!wf_model_add_input(merge->model, adapter->model, error))
        return false;
    bool is_gguf = adapter->library == WF_LIBRARY_GGUF;
    bool needs_renaming = is_gguf && named->naming != WF_NAMING_GGUF;
    bool ok = (!is_gguf || check_gguf_architecture(named, adapter->model, error)) &&
              (needs_renaming ? add_renamed_products : apply_changes)(merge, adapter, scale, error);
    return ok || wf_fail_in(error, "%s cannot be merged into %s", wf_adapter_path(adapter),
                            named->sources[0]->path);
}

/* An adapter of GGUF or MLX has the names of such a base, unless they join tensors in different
 * ways. */
static bool has_names_of(const struct wf_model *base, const struct wf_adapter *adapter)
{
    uint32_t index;
    bool has_all =
        adapter->library == (base->naming == WF_NAMING_GGUF ? WF_LIBRARY_GGUF : WF_LIBRARY_MLX);
    for (const struct wf_change *change = adapter->changes; has_all && change;
         change = change->next)
        has_all = wf_model_find_tensor(base, change->target, &index) ||
                  strcmp(change->target, "output.weight") == 0;
    return has_all;
}

/*
 * Fills `stored` by `sequence` in the merged model's base. Renaming does nothing to the tables of a
 * vocabulary, so a resized one goes straight to its place.
 */
static bool find_stored(struct merge *merge, const struct wf_tensor **stored,
                        struct wf_error *error)
{
    struct wf_draft *draft = &merge->draft;
    bool is_renamed = draft->base != merge->model->base;
    const struct wf_tensor **changed =
        is_renamed ? calloc(draft->base->tensor_count + 1, sizeof *changed) : stored;
    bool ok = changed || wf_fail_memory(error);
    for (uint32_t i = 0; ok && i < draft->base->tensor_count; i++) {
        const struct wf_tensor *tensor = wf_draft_at(draft, i);
        if (wf_draft_is_changed(draft, tensor) &&
            (!is_renamed || wf_draft_like(draft, tensor)->elements == tensor->elements))
            ok = (changed[i] = wf_draft_get(draft, tensor, error));
    }
    if (!is_renamed)
        return ok;
    ok = ok && wf_names_restore(merge->model, draft->base, changed, stored, error);
    free(changed);
    for (uint32_t i = 0; ok && i < draft->base->tensor_count; i++) {
        const struct wf_tensor *tensor = wf_draft_at(draft, i);
        if (wf_draft_like(draft, tensor)->elements == tensor->elements)
            continue;
        ok = merge->model->naming != WF_NAMING_ONNX && tensor->origin->elements == tensor->elements
                 ? (stored[tensor->origin->sequence] = wf_draft_get(draft, tensor, error)) != NULL
                 : wf_fail(error, "tensor %s can be resized only under --names hf",
                           tensor->name.shown);
    }
    return ok;
}

/* The pieces of a quantized weight that has changed are no longer its pieces. */
static bool list_base(struct merge *merge, const struct wf_tensor *const *stored,
                      struct wf_error *error)
{
    struct wf_model *model = merge->model;
    const struct wf_model *base = model->base;
    const struct wf_tensor **in_order = calloc(base->tensor_count + 1, sizeof *in_order);
    if (!in_order)
        return wf_fail_memory(error);
    for (uint32_t i = 0; i < base->tensor_count; i++)
        in_order[base->tensors[i]->sequence] = base->tensors[i];

    const struct wf_tensor *tensor;
    for (size_t i = 0;
         i < merge->draft.base->tensor_count && (tensor = wf_draft_at(&merge->draft, i)); i++)
        if (wf_draft_is_dropped(&merge->draft, tensor))
            in_order[(merge->draft.base == base ? tensor : tensor->origin)->sequence] = NULL;

    const char *prefix = merge->draft.base == base ? merge->heads.prefix : NULL;
    bool ok = true;
    for (uint32_t i = 0; ok && i < base->tensor_count; i++) {
        const struct wf_tensor *origin = in_order[i];
        if (!origin || (origin->part_of && stored[origin->part_of->sequence]))
            continue;
        if (stored[i] && wf_tensor_is_parametrized(origin) &&
            !(ok = wf_draft_withhold(
                  &merge->draft, error,
                  "the adapter changes %s, which its module computes from several parameters",
                  origin->name.shown)))
            break;
        struct wf_str name = origin->name.unique;
        if (prefix && !wf_heads_is_outside(origin)) {
            name.data = wf_model_printf(model, error, "%s%.*s", prefix, (int)name.bytes, name.data);
            name.bytes = name.data ? strlen(name.data) : 0;
        }
        ok = name.data &&
             wf_model_list_as(model, stored[i] ? stored[i] : origin, name, origin, error);
    }
    free(in_order);
    return ok;
}

static bool list_added(struct merge *merge, struct wf_error *error)
{
    struct wf_draft *draft = &merge->draft;
    const struct wf_tensor *tensor;
    for (size_t i = draft->base->tensor_count; (tensor = wf_draft_at(draft, i)); i++) {
        if (!wf_draft_is_changed(draft, tensor) || wf_draft_is_dropped(draft, tensor))
            continue;
        struct wf_str name = tensor->name.unique;
        if (merge->model->naming == WF_NAMING_GGUF && wf_str_is(name, "lm_head.weight"))
            name = wf_str_of("output.weight");
        const struct wf_tensor *values = wf_draft_get(draft, tensor, error);
        if (!values || !wf_model_list_as(merge->model, values, name, NULL, error))
            return false;
    }
    return true;
}

static bool list_tensors(struct merge *merge, struct wf_error *error)
{
    const struct wf_tensor **stored = calloc(merge->model->base->tensor_count + 1, sizeof *stored);
    bool ok = stored ? find_stored(merge, stored, error) && list_base(merge, stored, error) &&
                           list_added(merge, error)
                     : wf_fail_memory(error);
    free(stored);
    return ok;
}

/* An adapter's own config comes first, and its tokenizer last, when the vocabulary is known. */
static bool finish(struct merge *merge, const struct wf_adapter *adapters, size_t count,
                   struct wf_error *error)
{
    struct wf_draft *draft = &merge->draft;
    uint64_t tokens = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = wf_take_config(draft, &adapters[i], error);
    ok = ok && wf_heads_finish(&merge->heads, draft, error) &&
         wf_ties_finish(&merge->ties, draft, error) &&
         wf_vocabulary_follow(&merge->ties, draft, &tokens, error) &&
         wf_take_tokenizers(draft, adapters, count, tokens, error) && list_tensors(merge, error);
    return (ok || wf_fail_in(error, "%s cannot be merged into %s",
                             count == 1 ? wf_adapter_path(adapters) : "the adapters",
                             draft->base->sources[0]->path)) &&
           wf_model_finish(merge->model, error);
}

static bool merge_all(struct merge *merge, struct wf_adapter *adapters, const struct wf_lora *loras,
                      size_t count, struct wf_error *error)
{
    const struct wf_model *base = merge->model->base;
    bool renames = false;
    for (size_t i = 0; i < count; i++) {
        if (!wf_adapter_open(&adapters[i], loras[i].adapter, error))
            return wf_fail_in(error, "%s", wf_adapter_path(&adapters[i]));
        renames |= wf_names_differ(base) && !has_names_of(base, &adapters[i]);
    }
    const struct wf_model *named = renames ? keep(merge, wf_names_hf(base, error), error) : base;
    if (!named || !wf_draft_open(&merge->draft, merge->model, named, error) ||
        !wf_ties_open(&merge->ties, &merge->draft, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!merge_adapter(merge, &adapters[i], loras[i].scale, error))
            return false;
    return finish(merge, adapters, count, error);
}

bool wf_lora_is_adapter(const struct wf_model *model)
{
    return wf_adapter_recognizes(model);
}

struct wf_model *wf_lora_merge(const struct wf_model *base, const struct wf_lora *loras,
                               size_t count, struct wf_error *error)
{
    struct wf_adapter adapters[WF_MAX_ADAPTERS] = {0};
    struct merge merge = {.model = wf_model_derive(base, error)};
    bool ok = merge.model && merge_all(&merge, adapters, loras, count, error);
    for (size_t i = 0; i < count; i++)
        wf_adapter_close(&adapters[i]);
    wf_draft_close(&merge.draft);
    if (ok)
        return merge.model;
    wf_model_close(merge.model);
    return NULL;
}
