#include "core/open/gguf_steps.h"

#include "core/convert/imatrix.h"
#include "core/convert/quantize.h"
#include "core/model/derived.h"
#include "core/open/stores.h"

#define MAX_VALUE_FILE_BYTES 100000000

struct wf_model *wf_imatrix_open(struct wf_context *context, const char *path,
                                 struct wf_error *error)
{
    struct wf_model *imatrix =
        wf_model_open(context, path, &(struct wf_open_options){.single = true}, error);
    if (imatrix && wf_imatrix_check(imatrix, &(uint32_t){0}, error))
        return imatrix;
    wf_model_close(imatrix);
    return NULL;
}

static size_t count_steps(const struct wf_open_options *options)
{
    return options->steps.bytes / sizeof(struct wf_step);
}

/* Gives a derived model a recipe of its own, which starts as a copy of its base's. */
static struct wf_gguf_recipe *own_recipe(struct wf_model *model, struct wf_error *error)
{
    struct wf_gguf_recipe *recipe = wf_model_alloc(model, 1, sizeof *recipe, error);
    if (recipe && model->gguf_recipe)
        *recipe = *model->gguf_recipe;
    model->gguf_recipe = recipe;
    return recipe;
}

/* Finishes a model that keeps all the tensors of its base, or closes it. */
static struct wf_model *finish(struct wf_model *model, bool ok, struct wf_error *error)
{
    if (ok && wf_model_inherit_all(model, error) && wf_model_finish(model, error))
        return model;
    wf_model_close(model);
    return NULL;
}

static bool fill_recipe(const struct wf_pipeline *pipeline, struct wf_model *model)
{
    struct wf_error *error = pipeline->error;
    struct wf_gguf_recipe *recipe = own_recipe(model, error);
    struct wf_type_override *overrides =
        wf_model_alloc(model, count_steps(pipeline->options), sizeof *overrides, error);
    if (!recipe || !overrides)
        return false;
    recipe->overrides = overrides;
    WF_EACH_STEP(step, pipeline->options, WF_STEP_TENSOR_TYPE)
        if (!wf_type_override_parse(&overrides[recipe->override_count++], step->value,
                                    &model->arena, error))
            return false;

    const struct wf_step *step = wf_step_next(pipeline->options, WF_STEP_IMATRIX, NULL);
    if (!step)
        return true;
    struct wf_model *imatrix = wf_imatrix_open(pipeline->context, step->value, error);
    bool ok = imatrix && wf_model_hold(model, imatrix, error);
    if (ok)
        wf_access_add(&model->access, &imatrix->access);
    recipe->imatrix = imatrix;
    wf_model_close(imatrix);
    return ok;
}

/* Plans one mix, so that a recipe for another model is refused now, and not at the first read. */
static bool try_recipe(const struct wf_model *model, const struct wf_gguf_recipe *recipe,
                       struct wf_error *error)
{
    struct wf_model *gguf = wf_as_gguf(model, error);
    if (!gguf || !wf_quantize_check(gguf, error)) {
        wf_model_close(gguf);
        return error->code != ENOMEM; /* `info` says why the model has no mixes. */
    }
    struct wf_model *trial = wf_quantize(gguf, wf_mix_at(0), recipe, error);
    wf_model_close(trial);
    wf_model_close(gguf);
    return trial != NULL;
}

struct wf_model *wf_apply_recipe(const struct wf_pipeline *pipeline, const struct wf_model *model)
{
    if (!wf_step_next(pipeline->options, WF_STEP_IMATRIX, NULL) &&
        !wf_step_next(pipeline->options, WF_STEP_TENSOR_TYPE, NULL))
        return wf_model_retain(model);
    struct wf_model *derived = wf_model_derive(model, pipeline->error);
    bool ok = derived && fill_recipe(pipeline, derived) &&
              try_recipe(model, derived->gguf_recipe, pipeline->error);
    return finish(derived, ok, pipeline->error);
}

struct wf_model *wf_apply_quantize(const struct wf_pipeline *pipeline, const struct wf_model *model)
{
    struct wf_error *error = pipeline->error;
    const struct wf_step *step = wf_step_next(pipeline->options, WF_STEP_QUANTIZE, NULL);
    if (!step)
        return wf_model_retain(model);
    const struct wf_mix *mix = wf_mix_find(wf_str_of(step->value), error);
    struct wf_model *gguf = mix ? wf_as_gguf(model, error) : NULL;
    struct wf_model *quantized = gguf ? wf_quantize(gguf, mix, model->gguf_recipe, error) : NULL;
    wf_model_close(gguf);
    if (!quantized)
        wf_error_prefix(error, "%s cannot be quantized", model->sources[0]->path);
    return quantized;
}

/* Replaces the path in an edit by the bytes of that file, which narrows the model's access too. */
static bool read_value(struct wf_context *context, struct wf_model *model, struct wf_key_edit *edit,
                       struct wf_error *error)
{
    struct wf_store *store = wf_store_open(edit->text.data, &context->stores, error);
    struct wf_source *source = store ? wf_store_open_file(store, store->start, error) : NULL;
    bool ok = source && (source->bytes <= MAX_VALUE_FILE_BYTES ||
                         wf_fail(error, "%s passes the limit of 100 MB for a value", source->path));
    char *text = ok ? wf_model_alloc(model, source->bytes + 1, 1, error) : NULL;
    ok = text && wf_side_file_read(source, 0, (size_t)source->bytes, text, NULL, error);
    if (ok) {
        edit->text = (struct wf_str){text, (size_t)source->bytes};
        wf_access_add(&model->access, &source->access);
    }
    wf_source_close(source);
    wf_store_close(store);
    return ok;
}

static bool edit_keys(const struct wf_pipeline *pipeline, struct wf_model *model)
{
    struct wf_error *error = pipeline->error;
    const struct wf_step *steps = (const void *)pipeline->options->steps.data;
    size_t count = count_steps(pipeline->options);
    if (model->naming != WF_NAMING_GGUF)
        return wf_fail(error, "%s: only a GGUF's keys can be changed", model->sources[0]->path);
    for (const struct wf_step *step = steps; step < steps + count; step++) {
        struct wf_key_edit edit;
        if (step->kind < WF_STEP_SET || step->kind > WF_STEP_UNSET)
            continue;
        const char *text = wf_model_printf(model, error, "%s", step->value);
        if (!text || !wf_key_edit_parse(&edit, text, step->kind != WF_STEP_UNSET, error) ||
            (step->kind == WF_STEP_SET_FILE &&
             !read_value(pipeline->context, model, &edit, error)) ||
            !wf_key_edit_apply(model, &edit, error))
            return false;
    }
    return true;
}

struct wf_model *wf_apply_key_edits(const struct wf_pipeline *pipeline,
                                    const struct wf_model *model)
{
    const struct wf_open_options *options = pipeline->options;
    if (!wf_step_next(options, WF_STEP_SET, NULL) &&
        !wf_step_next(options, WF_STEP_SET_FILE, NULL) &&
        !wf_step_next(options, WF_STEP_UNSET, NULL))
        return wf_model_retain(model);
    struct wf_model *derived = wf_model_derive(model, pipeline->error);
    return finish(derived, derived && edit_keys(pipeline, derived), pipeline->error);
}
