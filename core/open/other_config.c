#include "core/open/other_config.h"

#include "core/assemble/quant/scheme.h"
#include "core/assemble/withheld.h"
#include "core/base/text.h"
#include "core/convert/directions.h"
#include "core/convert/edit_config.h"
#include "core/convert/fit.h"
#include "core/model/derived.h"
#include "core/open/side_model.h"
#include "core/ops/sample.h"

/* These hold token ids or tokens, and so go with one vocabulary. */
static bool is_of_tokenizer(const char *name)
{
    const struct wf_side_file_kind *kind = wf_side_file_kind_named(name);
    return kind ? kind->in_hf_folder && !strstr(name, "processor") &&
                      strcmp(name, WF_HF_MODULES) != 0
                : wf_str_starts_with(wf_str_of(name), "additional_chat_templates/");
}

static bool has_vocabulary(const struct wf_model *model)
{
    for (const struct wf_side_file *file = model->side_files; file; file = file->next)
        if (wf_is_among(wf_str_of(file->name), WF_VOCABULARY_FILES))
            return true;
    return false;
}

static bool has_keys_of(const struct wf_model *model, const struct wf_side_file_kind *kind)
{
    for (uint32_t i = 0; i < model->key_count; i++)
        if (wf_side_file_gives_key(kind, model->keys[i]->name.stored))
            return true;
    return false;
}

/* The files that give keys. An adapter's config would make the model pass for an adapter. */
static bool take_keys(struct wf_model *model, const struct wf_model *other, struct wf_error *error)
{
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)); i++) {
        bool is_taken = kind->reading == WF_SIDE_CONFIG || has_keys_of(other, kind) ||
                        (kind->key && is_of_tokenizer(kind->name) && has_vocabulary(other));
        if (is_taken && !kind->is_of_run && strcmp(kind->name, "adapter_config.json") != 0 &&
            !wf_model_take_side_file(model, other, kind->name, error))
            return false;
    }
    return true;
}

static bool add_file(struct wf_model *model, const struct wf_side_file *file, struct wf_map *names,
                     struct wf_error *error)
{
    if (wf_map_get(names, wf_str_of(file->name)))
        return true;
    struct wf_side_file *copy = wf_model_copy(model, file, sizeof *file, error);
    if (!copy)
        return false;
    copy->next = model->side_files;
    model->side_files = copy;
    return wf_map_put(names, wf_str_of(file->name), names) || wf_fail_memory(error);
}

/* A file that the other model lacks or cannot give stays, but two tokenizers are never mixed. */
static bool take_files(struct wf_model *model, const struct wf_model *other, struct wf_error *error)
{
    struct wf_map names = {0};
    bool keeps_tokenizer = !has_vocabulary(other);
    bool ok = true;
    model->side_files = NULL;
    for (const struct wf_side_file *file = other->side_files; ok && file; file = file->next)
        ok = !file->source || add_file(model, file, &names, error);
    for (const struct wf_side_file *file = model->base->side_files; ok && file; file = file->next)
        ok = (!keeps_tokenizer && is_of_tokenizer(file->name)) ||
             add_file(model, file, &names, error);
    for (const struct wf_side_file *file = other->side_files; ok && file; file = file->next)
        ok = add_file(model, file, &names, error);
    wf_map_free(&names);
    return ok;
}

/* Weights are decoded by the files beside them, so another model's settings came too late. */
static bool withhold_quantized(struct wf_model *model, const char *file, bool stored,
                               struct wf_error *error)
{
    const char *why = wf_model_printf(
        model, error, "the %s of --config asks for a quantization that is not applied", file);
    if (!why)
        return false;
    wf_model_forbid_conversion(model, why);
    struct wf_withheld withheld = {model, .stored = stored};
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (tensor->rank > 1 && !wf_tensor_is_wide_float(tensor) &&
            !wf_tensor_is_parametrized(tensor) && !wf_is_index_name(tensor->name.stored))
            wf_withhold(&withheld, tensor,
                        "only a config in the model's own folder can say how to decode it");
    }
    return wf_withheld_report(&withheld, error);
}

static bool take_config(struct wf_model *model, const struct wf_side_model *side, bool stored,
                        struct wf_error *error)
{
    const struct wf_model *base = model->base;
    const struct wf_model *other = side->model;
    if (!take_keys(model, other, error) || !take_files(model, other, error))
        return false;
    struct wf_warnings lines = {.lines = other->warnings.lines};
    wf_warnings_append(&model->warnings, &lines);
    model->architecture = other->architecture;
    model->needs_config_check = true;
    if (base->naming == WF_NAMING_CHECKPOINT && wf_has_mlx_layout(base) &&
        !wf_has_mlx_layout(model))
        wf_model_forbid_conversion(model, "only its own config tells that MLX has changed it");
    return !side->quantization_file || wf_quant_settings_declared(base->config) ||
           withhold_quantized(model, side->quantization_file, stored, error);
}

/* A config may tie the head to the embeddings, though the two were trained apart. */
static bool untie_if_trained(struct wf_model *model, struct wf_error *error)
{
    const struct wf_tensor *embeddings, *head;
    bool are_equal = true;
    wf_fit_find_tied(model, &embeddings, &head);
    if (embeddings && head && !wf_tensors_look_equal(embeddings, head, &are_equal, error))
        return false;
    if (are_equal)
        return true;
    /* T5 scales its outputs if and only if the config ties its head. */
    if (wf_json_is_true(wf_json_get(model->config, "is_encoder_decoder"))) {
        wf_model_forbid_conversion(model, "its config ties the head to the embeddings, which "
                                          "have other values");
        return true;
    }
    return wf_config_set(model, "tie_word_embeddings", "false", error);
}

static bool check_takes_config(const struct wf_model *model, struct wf_error *error)
{
    const char *why = model->naming == WF_NAMING_GGUF ? "a GGUF holds its own, which --set changes"
                      : model->components             ? "choose a component with --under"
                      : model->naming == WF_NAMING_ONNX ? "add --names hf"
                                                        : NULL;
    return !why || wf_fail(error, "%s: this model cannot take another config; %s",
                           model->sources[0]->path, why);
}

struct wf_model *wf_apply_config(const struct wf_pipeline *pipeline, const struct wf_model *model)
{
    struct wf_error *error = pipeline->error;
    const struct wf_open_options *options = pipeline->options;
    const struct wf_step *step = wf_step_next(options, WF_STEP_CONFIG, NULL);
    if (!step && !(model->config && wf_step_next(options, WF_STEP_UNDER, NULL)))
        return wf_model_retain(model);
    struct wf_side_model side = {0};
    if (step && !(check_takes_config(model, error) &&
                  wf_side_model_open(&side, pipeline->context, step->value, options, error)))
        return NULL;
    struct wf_model *changed = wf_model_derive(model, error);
    bool ok = changed && wf_model_inherit_all(changed, error) &&
              (!step || take_config(changed, &side, options->stored, error)) &&
              untie_if_trained(changed, error) && wf_model_finish(changed, error);
    wf_model_close(side.model);
    if (ok)
        return changed;
    wf_model_close(changed);
    return NULL;
}
