/*
 * Models are merged under one set of names: the first model's own, or Hugging Face's if any other
 * model pairs with it only under those. The result is then put back as stored.
 */
#include "core/combine/merge/merge.h"

#include "core/assemble/patterns.h"
#include "core/combine/merge/partners.h"
#include "core/combine/merge/token_ids.h"
#include "core/convert/names.h"
#include "core/ops/lengths.h"

#include <stdlib.h>

struct merge {
    struct wf_model *model;
    struct wf_model *const *others;
    const struct wf_merge_recipe *recipe;
    struct wf_pairing_options options;
    const struct wf_model *named; /* the model's base, under the names in use */
    /* For each other model, the partners by `sequence` in `named`. */
    const struct wf_tensor **partners[WF_MAX_MERGED_MODELS];
    struct wf_error *error;
};

static const char *path_of(const struct wf_model *model)
{
    return model->sources[0]->path;
}

static const struct wf_tensor **new_table(const struct wf_model *model, struct wf_error *error)
{
    return wf_alloc((model->tensor_count + 1) * sizeof(struct wf_tensor *), error);
}

static bool keep_recipe(struct merge *merge, struct wf_merge_recipe recipe)
{
    recipe.weights = wf_model_copy(merge->model, recipe.weights,
                                   recipe.count * sizeof *recipe.weights, merge->error);
    merge->recipe = wf_model_copy(merge->model, &recipe, sizeof recipe, merge->error);
    return recipe.weights && merge->recipe;
}

/* Another model gives only the tensors that pair, so its obstacles are none to the merge. */
static bool add_other(struct wf_model *model, const struct wf_model *other, struct wf_error *error)
{
    size_t own = model->warnings.obstacles.bytes;
    bool ok = wf_model_add_input(model, other, error);
    model->warnings.obstacles.bytes = own;
    wf_warnings_narrow(&model->warnings, "");
    return ok;
}

static bool use_hf_names(struct merge *merge)
{
    struct wf_model *renamed = wf_names_hf(merge->model->base, merge->error);
    bool ok = renamed && wf_model_hold(merge->model, renamed, merge->error);
    wf_model_close(renamed);
    merge->named = renamed;
    return ok;
}

static bool find_partners(struct merge *merge)
{
    for (size_t i = 0; i < merge->recipe->count;) {
        free(merge->partners[i]);
        struct wf_partners partners = {merge->named, merge->others[i], merge->model,
                                       .of = new_table(merge->named, merge->error)};
        if (!(merge->partners[i] = partners.of) ||
            !wf_partners_find(&partners, merge->options, merge->error))
            return wf_fail_in(merge->error, "%s cannot be merged with %s", path_of(partners.other),
                              path_of(merge->named));
        if (partners.needs_hf_names && !use_hf_names(merge))
            return false;
        i = partners.needs_hf_names ? 0 : i + 1;
    }
    return true;
}

/* Fills `merged` by `sequence` in `named`. What lacks a partner in any model is left NULL. */
static bool merge_tensors(struct merge *merge, const struct wf_tensor **merged)
{
    struct wf_name_list resized = {0};
    for (uint32_t i = 0; i < merge->named->tensor_count; i++) {
        const struct wf_tensor *tensor = merge->named->tensors[i];
        const struct wf_tensor *inputs[WF_MAX_MERGED_MODELS] = {tensor};
        size_t count = 0;
        bool is_resized = false;
        while (count < merge->recipe->count &&
               (inputs[count + 1] = merge->partners[count][tensor->sequence]))
            is_resized |= inputs[++count]->elements != tensor->elements;
        if (count < merge->recipe->count)
            continue;
        if (is_resized)
            wf_name_list_add(&resized, tensor->name.shown);
        merged[tensor->sequence] = wf_merged_new(merge->model, merge->recipe, inputs, merge->error);
        if (!merged[tensor->sequence])
            return false;
    }
    if (resized.count > 0)
        wf_model_warn(merge->model, path_of(merge->named),
                      "only the rows that all models have are merged, and any others are this "
                      "model's: %s",
                      resized.text);
    return true;
}

static bool has_weight_norm(const struct wf_tensor *weight)
{
    return wf_tensor_is_parametrized(weight) &&
           strcmp(weight->dtype_name, WF_DTYPE_WEIGHT_NORM) == 0;
}

/*
 * A merged weight has no use for its former pieces. But a module with weight norm loads only those,
 * so they become the merged weight and its lengths.
 */
static bool list_piece(struct wf_model *model, const struct wf_tensor *piece,
                       const struct wf_tensor *merged, struct wf_error *error)
{
    if (!has_weight_norm(piece->part_of))
        return true;
    const struct wf_tensor *values = wf_matches(piece->name.unique, "*_v *.original1")
                                         ? merged
                                         : wf_lengths_of(model, merged, piece, error);
    return values && wf_model_list_as(model, values, piece->name.unique, piece, error);
}

static bool list_tensor(struct wf_model *model, const struct wf_tensor *origin,
                        const struct wf_tensor *const *stored, struct wf_error *error)
{
    if (origin->part_of && stored[origin->part_of->sequence])
        return list_piece(model, origin, stored[origin->part_of->sequence], error);
    const struct wf_tensor *merged = stored[origin->sequence];
    struct wf_tensor *tensor =
        wf_model_list_as(model, merged ? merged : origin, origin->name.unique, origin, error);
    if (tensor && has_weight_norm(origin)) {
        tensor->dtype = NULL;
        tensor->dtype_name = origin->dtype_name;
    }
    return tensor != NULL;
}

static bool list_tensors(struct wf_model *model, const struct wf_tensor *const *stored,
                         struct wf_error *error)
{
    const struct wf_model *base = model->base;
    const struct wf_tensor **in_order = new_table(base, error);
    bool ok = in_order != NULL;
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        in_order[base->tensors[i]->sequence] = base->tensors[i];
    for (uint32_t i = 0; ok && i < base->tensor_count; i++)
        ok = list_tensor(model, in_order[i], stored, error);
    free(in_order);
    return ok;
}

static bool fill(struct merge *merge)
{
    struct wf_model *model = merge->model;
    struct wf_error *error = merge->error;
    const struct wf_tensor **merged = new_table(merge->named, error);
    const struct wf_tensor **stored = new_table(model->base, error);
    bool is_renamed = merge->named != model->base;
    bool ok = merged && stored && merge_tensors(merge, is_renamed ? merged : stored) &&
              (!is_renamed || wf_names_restore(model, merge->named, merged, stored, error) ||
               wf_fail_in(error, "%s can be merged only under --names hf", path_of(model))) &&
              list_tensors(model, stored, error);
    free(merged);
    free(stored);
    return ok;
}

struct wf_model *wf_merge(const struct wf_model *model, struct wf_model *const *others,
                          const struct wf_merge_recipe *recipe, struct wf_pairing_options options,
                          struct wf_error *error)
{
    struct merge merge = {wf_model_derive(model, error), others, .options = options, .named = model,
                          .error = error};
    bool ok = merge.model && keep_recipe(&merge, *recipe);
    for (size_t i = 0; ok && i < recipe->count; i++)
        ok = add_other(merge.model, others[i], error);
    ok = ok && find_partners(&merge) &&
         wf_check_token_ids(merge.model, others, recipe->count, error) && fill(&merge) &&
         wf_model_finish(merge.model, error);
    for (size_t i = 0; i < recipe->count; i++)
        free(merge.partners[i]);
    if (ok)
        return merge.model;
    wf_model_close(merge.model);
    return NULL;
}
