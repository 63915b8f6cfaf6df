#include "core/open/side_model.h"

#include "core/assemble/quant/settings.h"
#include "core/base/text.h"
#include "core/convert/names.h"
#include "core/convert/tokenizer/generation.h"
#include "core/convert/tokenizer/tokenizer.h"
#include "core/formats/formats.h"
#include "core/io/bounds.h"
#include "core/json/keys.h"
#include "core/model/memory.h"
#include "core/open/filename.h"
#include "core/open/folder_files.h"
#include "core/open/layouts.h"
#include "core/open/side_files.h"
#include "core/open/stores.h"

/* The side files may lie beside the real weights, so this finds a link to those. May set NULL. */
static bool find_linked_weights(struct wf_search *search, const char *folder, const char **weights)
{
    struct wf_listing listing = {0};
    *weights = NULL;
    if (!wf_search_is_remote(search) && !wf_search_list(search, folder, &listing))
        return wf_error_is_permanent(search->error);
    for (size_t i = 0; i < listing.count && !*weights; i++) {
        char target[PATH_MAX];
        struct wf_probe probe;
        const char *path = wf_search_join(search, folder, listing.names[i]);
        if (!path)
            return false;
        if (wf_filename_parse(listing.names[i]).format &&
            wf_store_read_link(search->store, path, target) &&
            wf_format_probe(search->store, path, &probe, search->error) && probe.format)
            *weights = path;
    }
    return true;
}

static bool load_config(struct wf_search *search, const char *path)
{
    struct wf_model *model = search->model;
    struct wf_source *source = wf_store_open_file(search->store, path, search->error);
    if (!source || !wf_model_add_source(model, source, search->error))
        return false;
    model->config =
        wf_json_parse_file(search->store, path, &model->access, &model->arena, search->error);
    return model->config && wf_config_apply(search, model->config, "");
}

static bool find_quantization(struct wf_search *search, const char *folder,
                              struct wf_side_model *side)
{
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)); i++) {
        const char *path = wf_search_join(search, folder, kind->name);
        if (!path)
            return false;
        if (kind->reading == WF_SIDE_QUANTIZATION && !wf_search_is_missing(search, path))
            side->quantization_file = kind->name;
    }
    return true;
}

static bool load_folder(struct wf_search *search, const char *folder, const char *config,
                        struct wf_side_model *side)
{
    const char *weights;
    struct wf_file_set set = {.folder = folder, .paths = &weights};
    bool is_named = strcmp(config, search->store->start) == 0;
    wf_side_files_expect(search, folder);
    return find_linked_weights(search, folder, &weights) &&
           (is_named ||
            wf_store_check_bounds(search->store, folder, weights, config, search->error)) &&
           load_config(search, config) && find_quantization(search, folder, side) &&
           wf_side_files_add_keys(search, &set, "") && wf_folder_files_keep(search, &set);
}

/* A JSON file of another name may be one of many configs, so its neighbours are not taken. */
static bool load_lone_config(struct wf_search *search, const char *path)
{
    return load_config(search, path) &&
           (search->model->architecture.bytes > 0 ||
            wf_fail(search->error, "%s: this is no model's config, as it has no model_type", path));
}

static bool has_gguf(struct wf_search *search, const char *folder)
{
    struct wf_listing listing;
    if (!wf_search_is_folder(search, folder) || !wf_search_list(search, folder, &listing))
        return false;
    for (size_t i = 0; i < listing.count; i++)
        if (wf_str_ends_with(wf_str_of(listing.names[i]), ".gguf"))
            return true;
    return false;
}

/* Leaves the model without a config if the path may be a GGUF. It asks for no weights file. */
static bool load_checkpoint(struct wf_search *search, struct wf_side_model *side)
{
    const char *path = search->store->start;
    const char *name = wf_path_name(path);
    const struct wf_format *format = wf_filename_parse(name).format;
    bool is_json = wf_str_ends_with(wf_str_of(name), ".json");
    bool is_in_folder = strcmp(name, WF_HF_CONFIG) == 0 || (format && format->is_checkpoint);
    if (format && !format->is_checkpoint)
        return true;
    if (search->store->is_one_file || (is_json && !is_in_folder))
        return !is_json || load_lone_config(search, path);

    const char *folder =
        is_in_folder ? wf_search_parent(search, path) : wf_hub_cache_snapshot(search, path);
    const char *config = folder ? wf_search_join(search, folder, WF_HF_CONFIG) : NULL;
    if (!config)
        return false;
    if (!wf_search_is_missing(search, config))
        return load_folder(search, folder, config, side);
    if (!is_in_folder && (!wf_search_is_folder(search, folder) || has_gguf(search, folder)))
        return true;
    return wf_fail(search->error, "%s: there is no " WF_HF_CONFIG " in this folder", folder);
}

static bool add_written_file(struct wf_model *model, const char *name, const struct wf_buffer *text,
                             struct wf_error *error)
{
    if (text->failed)
        return wf_fail_memory(error);
    if (text->bytes == 0)
        return true;
    struct wf_str content = {text->data, text->bytes};
    struct wf_side_file file = {name,
                                wf_model_memory_source(model, model->sources[0], content, error),
                                .next = model->side_files};
    model->side_files = file.source ? wf_model_copy(model, &file, sizeof file, error) : NULL;
    const struct wf_side_file_kind *kind = wf_side_file_kind_named(name);
    if (!model->side_files || !kind->key)
        return model->side_files != NULL;
    const struct wf_json *object = wf_json_parse(content, &model->arena, error);
    return object && wf_side_file_add_members(model, kind, object, "", error);
}

/* Gives `model` what the GGUF's own views/hf.* have beside the weights. */
static bool write_files(struct wf_model *model, const struct wf_model *gguf,
                        const struct wf_decoder *decoder, struct wf_error *error)
{
    struct wf_buffer config = {0}, tokenizer = {0}, settings = {0}, generation = {0}, assumed = {0};
    bool ok = wf_names_config(gguf, decoder, "float32", &config, &assumed, error) &&
              wf_names_check_coverage(gguf, &assumed, error) &&
              (model->config = wf_json_parse((struct wf_str){config.data, config.bytes},
                                             &model->arena, error)) &&
              wf_json_add_keys(model, wf_str_of("config"), model->config, error);
    if (ok && !wf_tokenizer_write(gguf, &tokenizer, &settings, error)) {
        wf_model_warn(model, gguf->sources[0]->path, "its tokenizer is not taken: %s", error->text);
        ok = error->code != ENOMEM;
        tokenizer.bytes = settings.bytes = 0;
    }
    wf_generation_config_write(gguf, &generation);
    model->architecture = wf_config_architecture(model->config);
    ok = ok && add_written_file(model, WF_HF_TOKENIZER, &tokenizer, error) &&
         add_written_file(model, WF_HF_TOKENIZER_CONFIG, &settings, error) &&
         add_written_file(model, WF_HF_GENERATION, &generation, error);
    wf_buffer_free(&config);
    wf_buffer_free(&tokenizer);
    wf_buffer_free(&settings);
    wf_buffer_free(&generation);
    wf_buffer_free(&assumed);
    return ok;
}

static struct wf_model *open_gguf(struct wf_context *context, const char *path,
                                  const struct wf_open_options *options, struct wf_error *error)
{
    struct wf_open_options plain = {.follow_links = options->follow_links};
    struct wf_model *stored = wf_model_open(context, path, &plain, error);
    if (!stored)
        return NULL;
    struct wf_model *gguf = wf_model_is_gguf(stored) ? wf_names_hf(stored, error) : NULL;
    struct wf_model *model = gguf ? wf_model_derive(gguf, error) : NULL;
    if (!wf_model_is_gguf(stored))
        wf_error_set(error, "expected a folder with a " WF_HF_CONFIG ", or a GGUF");
    if (model)
        model->key_count = 0;
    if (!model || !write_files(model, gguf, &context->decoder, error) ||
        !wf_model_finish(model, error)) {
        wf_error_prefix(error, "%s: no config can be taken from it", stored->sources[0]->path);
        wf_model_close(model);
        model = NULL;
    }
    wf_model_close(gguf);
    wf_model_close(stored);
    return model;
}

bool wf_side_model_open(struct wf_side_model *side, struct wf_context *context, const char *path,
                        const struct wf_open_options *options, struct wf_error *error)
{
    struct wf_search search;
    *side = (struct wf_side_model){0};
    bool ok =
        wf_search_begin(&search, wf_store_open(path, &context->stores, error), options, error) &&
        load_checkpoint(&search, side);
    ok = wf_search_end(&search, ok) && wf_model_finish(search.model, error);
    if (ok && search.model->config) {
        side->model = search.model;
        if (wf_quant_settings_declared(side->model->config))
            side->quantization_file = WF_HF_CONFIG;
        return true;
    }
    wf_model_close(search.model);
    side->model = ok ? open_gguf(context, path, options, error) : NULL;
    return side->model != NULL;
}
