#include "core/open/steps.h"

#include "core/combine/difference.h"
#include "core/combine/lora/lora.h"
#include "core/combine/merge/merge.h"
#include "core/convert/names.h"
#include "core/open/gguf_steps.h"
#include "core/open/other_config.h"
#include "core/open/selection.h"
#include "core/open/under.h"
#include "core/remote/source.h"

#include <math.h>

static struct wf_model *apply_names(const struct wf_pipeline *pipeline,
                                    const struct wf_model *model)
{
    return pipeline->options->names == WF_NAMES_HF ? wf_names_hf(model, pipeline->error)
                                                   : wf_model_retain(model);
}

/* An ONNX model's names come from its graph, which a derived model no longer has. */
static struct wf_model *apply_onnx_names(const struct wf_pipeline *pipeline,
                                         const struct wf_model *model)
{
    return model->naming == WF_NAMING_ONNX ? apply_names(pipeline, model) : wf_model_retain(model);
}

static struct wf_model *apply_loras(const struct wf_pipeline *pipeline,
                                    const struct wf_model *model)
{
    /* An adapter needs its config and its values, whatever was asked for the model. */
    struct wf_open_options whole = *pipeline->options;
    whole.single = whole.stored = false;
    whole.as_adapter = true;
    struct wf_lora loras[WF_MAX_ADAPTERS];
    size_t count = 0;
    bool ok = true;
    WF_EACH_STEP(step, pipeline->options, WF_STEP_LORA) {
        struct wf_model *adapter =
            ok ? wf_model_open(pipeline->context, step->value, &whole, pipeline->error) : NULL;
        loras[count++] = (struct wf_lora){adapter, step->weight};
        ok = adapter != NULL;
    }
    if (count == 0)
        return wf_model_retain(model);
    struct wf_model *merged = ok ? wf_lora_merge(model, loras, count, pipeline->error) : NULL;
    while (count > 0)
        wf_model_close(loras[--count].adapter);
    return merged;
}

/* Opens a model that is combined with `model`, and gives it the same prefix and names. */
static struct wf_model *open_other(const struct wf_pipeline *pipeline, const char *path,
                                   const struct wf_open_options *options,
                                   const struct wf_model *model)
{
    struct wf_model *stored = wf_model_open(pipeline->context, path, options, pipeline->error);
    struct wf_model *inner = stored ? wf_under_like(pipeline, stored, model) : NULL;
    struct wf_model *named = inner ? apply_names(pipeline, inner) : NULL;
    wf_model_close(stored);
    wf_model_close(inner);
    return named;
}

static struct wf_model *apply_merges(const struct wf_pipeline *pipeline,
                                     const struct wf_model *model)
{
    /* Stored codes and scales cannot be merged, so they must not find partners. */
    struct wf_open_options options = *pipeline->options;
    options.stored = false;
    struct wf_model *others[WF_MAX_MERGED_MODELS];
    double weights[WF_MAX_MERGED_MODELS];
    struct wf_merge_recipe recipe = {options.merge_method, options.merge_density, 0, weights};
    bool ok = true;
    WF_EACH_STEP(step, &options, WF_STEP_MERGE) {
        others[recipe.count] = ok ? open_other(pipeline, step->value, &options, model) : NULL;
        weights[recipe.count] = step->weight;
        ok = others[recipe.count++] != NULL;
    }
    if (recipe.count == 0)
        return wf_model_retain(model);
    for (size_t i = 0; i < recipe.count; i++)
        if (isnan(weights[i]))
            weights[i] = recipe.method == WF_MERGE_TIES ? 1 : 1 / (double)(recipe.count + 1);
    struct wf_pairing_options pairing = {.as_stored = options.names == WF_NAMES_STORED,
                                         .decoder = &pipeline->context->decoder};
    struct wf_model *merged =
        ok ? wf_merge(model, others, &recipe, pairing, pipeline->error) : NULL;
    while (recipe.count > 0)
        wf_model_close(others[--recipe.count]);
    return merged;
}

static struct wf_model *apply_minus(const struct wf_pipeline *pipeline,
                                    const struct wf_model *model)
{
    const struct wf_open_options *options = pipeline->options;
    const struct wf_step *step = wf_step_next(options, WF_STEP_MINUS, NULL);
    if (!step)
        return wf_model_retain(model);
    struct wf_model *base = open_other(pipeline, step->value, options, model);
    struct wf_model *difference =
        base ? wf_difference(model, base, options->names == WF_NAMES_STORED, pipeline->error)
             : NULL;
    wf_model_close(base);
    return difference;
}

struct wf_model *wf_steps_apply(struct wf_context *context, struct wf_model *model,
                                const struct wf_open_options *options, struct wf_error *error)
{
    static wf_stage *const stages[] = {apply_onnx_names,  wf_apply_under,      wf_apply_config,
                                       apply_names,       apply_loras,         apply_merges,
                                       apply_minus,       wf_apply_file_edits, wf_apply_recipe,
                                       wf_apply_quantize, wf_apply_selection,  wf_apply_key_edits};
    struct wf_pipeline pipeline = {context, options, error};
    for (size_t i = 0; model && i < WF_COUNT(stages); i++) {
        struct wf_model *changed = stages[i](&pipeline, model);
        wf_model_close(model);
        model = changed;
    }
    if (!model || wf_remote_plan(model, error))
        return model;
    wf_model_close(model);
    return NULL;
}
