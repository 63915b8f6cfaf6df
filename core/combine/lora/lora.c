/*
 * Adapters are merged under one set of names: the base's own, or Hugging Face's where the base is
 * a GGUF or ONNX model and an adapter is not of its format. The result is then put back as stored.
 */
#include "core/combine/lora/lora.h"

#include "core/combine/lora/adapter.h"
#include "core/combine/lora/fit.h"
#include "core/combine/lora/spelling.h"
#include "core/convert/edit_config.h"
#include "core/convert/names.h"

#include <stdlib.h>

#define HEAD "lm_head.weight"

struct merge {
    struct wf_model *model;
    const struct wf_model *named; /* the base, under the names in use */
    struct wf_targets targets;
    /* By `sequence` in `named`: the tensor's new values, and the last adapter that changed it. */
    const struct wf_tensor **changed;
    const struct wf_adapter **changer;
    const struct wf_tensor *head; /* a saved output layer, where the base ties its own */
};

static const char *path_of(const struct wf_adapter *adapter)
{
    return adapter->model->sources[0]->path;
}

static const struct wf_tensor *find_target(struct merge *merge, const struct wf_adapter *adapter,
                                           const char *name, struct wf_error *error)
{
    const struct wf_tensor *target = wf_targets_find(&merge->targets, name, error);
    if (!target && merge->named->warnings.why_no_conversion)
        wf_error_prefix(error, "%s", merge->named->warnings.why_no_conversion);
    if (!target)
        return NULL;
    if (merge->changer[target->sequence] == adapter) {
        wf_error_set(error, "it names one tensor twice: %s is also %s", name, target->name.shown);
        return NULL;
    }
    merge->changer[target->sequence] = adapter;
    return target;
}

static const struct wf_tensor *so_far(const struct merge *merge, const struct wf_tensor *target)
{
    return merge->changed[target->sequence] ? merge->changed[target->sequence] : target;
}

/* As in PEFT, a whole tensor is loaded in the place of the base's, and is not weighted. */
static const struct wf_tensor *replace(struct merge *merge, const struct wf_adapter *adapter,
                                       const struct wf_change *change, double scale,
                                       const struct wf_tensor *target, struct wf_error *error)
{
    const struct wf_tensor *trained = change->tensors[WF_ROLE_WHOLE];
    const struct wf_tensor *whole = trained ? trained : change->tensors[WF_ROLE_COPY];
    bool is_changed = merge->changed[target->sequence] != NULL;
    if (whole && !wf_fit_shape(target, whole, error))
        return NULL;
    if (!whole || (is_changed && !trained))
        return so_far(merge, target);
    if (trained && (is_changed || scale != 1))
        wf_model_warn(merge->model, path_of(adapter), "tensor %s is replaced whole, %s",
                      target->name.shown,
                      is_changed ? "which undoes the adapters before" : "whatever the scale");
    struct wf_tensor *view =
        wf_model_new_view(merge->model, whole, target->shape, target->rank, error);
    if (view)
        view->name.stored = target->name.stored;
    return view;
}

/* The base's embeddings if they serve as its output layer too, or else NULL. */
static const struct wf_tensor *find_tied_embeddings(const struct merge *merge)
{
    const struct wf_value *tie = wf_model_value(merge->named, "config.tie_word_embeddings");
    struct wf_error absent;
    if ((tie && tie->type == WF_BOOL && !tie->natural) ||
        wf_targets_find(&merge->targets, HEAD, &absent))
        return NULL;
    const struct wf_tensor *found =
        wf_targets_find(&merge->targets, "embed_tokens.weight", &absent);
    return found ? found : wf_targets_find(&merge->targets, "wte.weight", &absent);
}

static bool apply_changes(struct merge *merge, const struct wf_adapter *adapter, double scale,
                          struct wf_error *error)
{
    const struct wf_tensor *tied = find_tied_embeddings(merge);
    bool replaces_tied = false;
    for (const struct wf_change *change = adapter->changes; change; change = change->next) {
        const struct wf_tensor *whole = change->tensors[WF_ROLE_WHOLE];
        if (tied && whole && change->rank == 0 && strcmp(change->target, HEAD) == 0) {
            merge->head = whole; /* which unties the two, as in PEFT */
            if (!wf_fit_shape(tied, whole, error))
                return false;
            continue;
        }
        const struct wf_tensor *target = find_target(merge, adapter, change->target, error);
        replaces_tied |= whole && target == tied;
        const struct wf_tensor *start =
            target ? replace(merge, adapter, change, scale, target, error) : NULL;
        const struct wf_tensor *result =
            start ? wf_fit_change(merge->model, adapter, change, scale, start, error) : NULL;
        if (!result)
            return false;
        merge->changed[target->sequence] = result;
    }
    if (replaces_tied && !merge->head)
        wf_model_warn(merge->model, path_of(adapter),
                      "it replaces %s but not %s, which changes too if the two are tied",
                      tied->name.shown, HEAD);
    return true;
}

/* A model of a GGUF adapter's products, which can be renamed like any GGUF. */
static bool list_products(struct wf_model *products, const struct wf_adapter *adapter, double scale,
                          struct wf_error *error)
{
    for (const struct wf_change *change = adapter->changes; change; change = change->next) {
        if (change->tensors[WF_ROLE_WHOLE] || !change->tensors[WF_ROLE_UP])
            return wf_fail(error, "it has all of %s, which merges only under GGUF's own names",
                           change->target);
        struct wf_tensor *product = wf_fit_alone(products, adapter, change, scale, error);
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

static bool add_renamed_products(struct merge *merge, const struct wf_adapter *adapter,
                                 double scale, struct wf_error *error)
{
    struct wf_model *products = keep(merge, wf_model_derive(adapter->model, error), error);
    if (!products || !list_products(products, adapter, scale, error))
        return false;
    const struct wf_model *renamed =
        keep(merge, wf_names_hf_like(products, merge->named, error), error);
    if (!renamed || renamed->warnings.why_no_conversion)
        return renamed && wf_fail(error, "%s", renamed->warnings.why_no_conversion);

    for (uint32_t i = 0; i < renamed->tensor_count; i++) {
        const struct wf_tensor *product = renamed->tensors[i];
        const struct wf_tensor *target = find_target(merge, adapter, product->name.shown, error);
        const struct wf_tensor *sum =
            target ? wf_fit_addend(merge->model, so_far(merge, target), product, 1, error) : NULL;
        if (!sum)
            return false;
        merge->changed[target->sequence] = sum;
    }
    return true;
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
    const struct wf_model *named = merge->named;
    if (!wf_model_add_input(merge->model, adapter->model, error))
        return false;
    bool needs_renaming = adapter->is_gguf && named->naming != WF_NAMING_GGUF;
    bool ok = (!adapter->is_gguf || check_gguf_architecture(named, adapter->model, error)) &&
              (needs_renaming ? add_renamed_products : apply_changes)(merge, adapter, scale, error);
    return ok || wf_fail_in(error, "%s does not fit %s", path_of(adapter), named->sources[0]->path);
}

/* The pieces of a quantized weight that has changed are no longer its pieces. */
static bool list_tensors(struct wf_model *model, const struct wf_tensor *const *changed,
                         struct wf_error *error)
{
    const struct wf_model *base = model->base;
    const struct wf_tensor **in_order = calloc(base->tensor_count + 1, sizeof *in_order);
    if (!in_order)
        return wf_fail_memory(error);
    for (uint32_t i = 0; i < base->tensor_count; i++)
        in_order[base->tensors[i]->sequence] = base->tensors[i];

    bool ok = true;
    for (uint32_t i = 0; ok && i < base->tensor_count; i++) {
        const struct wf_tensor *origin = in_order[i];
        if (origin->part_of && changed[origin->part_of->sequence])
            continue;
        ok = wf_model_list_as(model, changed[i] ? changed[i] : origin, origin->name.unique, origin,
                              error);
    }
    free(in_order);
    return ok;
}

static bool list_head(struct wf_model *model, const struct wf_tensor *head, struct wf_error *error)
{
    const char *name = model->naming == WF_NAMING_GGUF ? "output.weight" : HEAD;
    return wf_model_list_as(model, head, wf_str_of(name), NULL, error) &&
           wf_config_set(model, "tie_word_embeddings", "false", error);
}

static bool list_as_stored(struct merge *merge, struct wf_error *error)
{
    const struct wf_model *base = merge->model->base;
    const struct wf_tensor **stored = calloc(base->tensor_count + 1, sizeof *stored);
    bool ok = stored
                  ? wf_names_restore(merge->model, merge->named, merge->changed, stored, error) &&
                        list_tensors(merge->model, stored, error)
                  : wf_fail_memory(error);
    free(stored);
    return ok;
}

static bool merge_all(struct merge *merge, struct wf_adapter *adapters, const struct wf_lora *loras,
                      size_t count, struct wf_error *error)
{
    const struct wf_model *base = merge->model->base;
    bool all_are_gguf = true;
    for (size_t i = 0; i < count; i++) {
        if (!wf_adapter_open(&adapters[i], loras[i].adapter, error))
            return wf_fail_in(error, "%s", path_of(&adapters[i]));
        all_are_gguf &= adapters[i].is_gguf;
    }
    bool renames = wf_names_differ(base) && !(base->naming == WF_NAMING_GGUF && all_are_gguf);
    merge->named = renames ? keep(merge, wf_names_hf(base, error), error) : base;
    if (!merge->named || !wf_targets_open(&merge->targets, merge->named, error))
        return false;
    merge->changed = calloc(merge->named->tensor_count + 1, sizeof *merge->changed);
    merge->changer = calloc(merge->named->tensor_count + 1, sizeof *merge->changer);
    if (!merge->changed || !merge->changer)
        return wf_fail_memory(error);

    for (size_t i = 0; i < count; i++)
        if (!merge_adapter(merge, &adapters[i], loras[i].scale, error))
            return false;
    return (renames ? list_as_stored(merge, error)
                    : list_tensors(merge->model, merge->changed, error)) &&
           (!merge->head || list_head(merge->model, merge->head, error)) &&
           wf_model_finish(merge->model, error);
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
    wf_targets_close(&merge.targets);
    free(merge.changed);
    free(merge.changer);
    if (ok)
        return merge.model;
    wf_model_close(merge.model);
    return NULL;
}
