#include "core/open/gguf_steps.h"

#include "core/convert/file_edits.h"
#include "core/convert/imatrix.h"
#include "core/convert/names.h"
#include "core/convert/quantize.h"
#include "core/convert/settings.h"
#include "core/model/derived.h"
#include "core/model/print.h"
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

static bool is_edit(const struct wf_step *step)
{
    return step->kind >= WF_STEP_SET && step->kind <= WF_STEP_UNSET;
}

/* The next edit after `step`, which may be NULL, among those of side files or among the others. */
static const struct wf_step *next_edit(const struct wf_pipeline *pipeline,
                                       const struct wf_model *model, bool of_files,
                                       const struct wf_step *step)
{
    const struct wf_step *steps = (const void *)pipeline->options->steps.data;
    for (size_t i = step ? (size_t)(step - steps) + 1 : 0; i < count_steps(pipeline->options);
         i++) {
        struct wf_key_edit edit;
        if (!is_edit(&steps[i]))
            continue;
        bool is_of_file = wf_key_edit_parse(&edit, steps[i].value, steps[i].kind != WF_STEP_UNSET,
                                            pipeline->error) &&
                          wf_file_of_key(model, edit.name);
        if (is_of_file == of_files)
            return &steps[i];
    }
    return NULL;
}

#define EACH_EDIT(step, pipeline, model, of_files)                                                 \
    for (const struct wf_step *(step) = NULL;                                                      \
         ((step) = next_edit(pipeline, model, of_files, step));)

/* The edit's bytes lie in the model's arena. */
static bool read_edit(const struct wf_pipeline *pipeline, struct wf_model *model,
                      const struct wf_step *step, struct wf_key_edit *edit)
{
    struct wf_error *error = pipeline->error;
    const char *text = wf_model_printf(model, error, "%s", step->value);
    return text && wf_key_edit_parse(edit, text, step->kind != WF_STEP_UNSET, error) &&
           (step->kind != WF_STEP_SET_FILE || read_value(pipeline->context, model, edit, error));
}

struct wf_model *wf_apply_file_edits(const struct wf_pipeline *pipeline,
                                     const struct wf_model *model)
{
    if (!next_edit(pipeline, model, true, NULL))
        return wf_model_retain(model);
    struct wf_model *derived = wf_model_derive(model, pipeline->error);
    bool ok = derived != NULL;
    EACH_EDIT(step, pipeline, model, true)
    {
        struct wf_key_edit edit;
        ok = ok && read_edit(pipeline, derived, step, &edit) &&
             wf_file_edit_apply(derived, wf_file_of_key(model, edit.name), &edit, pipeline->error);
    }
    return finish(derived, ok, pipeline->error);
}

static bool edit_gguf(const struct wf_pipeline *pipeline, struct wf_model *model)
{
    EACH_EDIT(step, pipeline, model->base, false)
    {
        struct wf_key_edit edit;
        if (!read_edit(pipeline, model, step, &edit) ||
            !wf_key_edit_apply(model, &edit, pipeline->error))
            return false;
    }
    return true;
}

/* Gives an edit the type of the model's own key, or else that of the key in `gguf`, if any. */
static bool edit_own_key(struct wf_model *model, const struct wf_model *gguf,
                         struct wf_key_edit *edit, struct wf_error *error)
{
    const struct wf_key *own = wf_key_edit_find(model, edit);
    const struct wf_key *key = own || !gguf ? own : wf_key_edit_find(gguf, edit);
    if (key && edit->text.data && edit->type.bytes == 0) {
        struct wf_buffer type = {0};
        wf_print_type(&type, &key->value);
        edit->type =
            (struct wf_str){type.failed ? wf_check_memory(NULL, error)
                                        : wf_model_copy(model, type.data, type.bytes, error),
                            type.bytes};
        wf_buffer_free(&type);
        if (!edit->type.data)
            return false;
    }
    return (key && !own && !edit->text.data) || wf_key_edit_apply(model, edit, error);
}

/* The edits go into the recipe. One GGUF is planned now, so that a wrong one is refused at once. */
static bool edit_checkpoint(const struct wf_pipeline *pipeline, struct wf_model *model)
{
    struct wf_error *error = pipeline->error;
    struct wf_gguf_recipe *recipe = own_recipe(model, error);
    struct wf_key_edit *edits =
        wf_model_alloc(model, count_steps(pipeline->options), sizeof *edits, error);
    if (!recipe || !edits)
        return false;
    struct wf_model *converted = wf_as_gguf(model->base, error);
    struct wf_model *gguf = converted ? wf_quantize(converted, wf_mix_at(0), recipe, error) : NULL;
    bool ok = gguf || !wf_is_fatal(error);
    recipe->edits = edits;
    EACH_EDIT(step, pipeline, model->base, false)
    {
        struct wf_key_edit *edit = &edits[recipe->edit_count++];
        ok = ok && read_edit(pipeline, model, step, edit) && edit_own_key(model, gguf, edit, error);
    }
    wf_model_close(gguf);
    wf_model_close(converted);
    return ok;
}

struct wf_model *wf_apply_key_edits(const struct wf_pipeline *pipeline,
                                    const struct wf_model *model)
{
    struct wf_error *error = pipeline->error;
    if (!next_edit(pipeline, model, false, NULL))
        return wf_model_retain(model);

    /* A GGUF that was only renamed is renamed again, since its keys decide how that is done. */
    if (model->naming == WF_NAMING_HF && model->base && model->base->naming == WF_NAMING_GGUF) {
        struct wf_model *edited = wf_apply_key_edits(pipeline, model->base);
        struct wf_model *renamed = edited ? wf_names_hf(edited, error) : NULL;
        wf_model_close(edited);
        return renamed;
    }
    struct wf_model *derived = wf_model_derive(model, error);
    bool is_gguf = model->naming == WF_NAMING_GGUF;
    return finish(derived, derived && (is_gguf ? edit_gguf : edit_checkpoint)(pipeline, derived),
                  error);
}
