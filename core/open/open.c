#include "core/open/open.h"

#include "core/formats/formats.h"
#include "core/formats/impostor.h"
#include "core/open/adapter.h"
#include "core/open/filename.h"
#include "core/open/folder.h"
#include "core/open/layouts.h"
#include "core/open/mounted.h"
#include "core/open/stores.h"
#include "core/open/trainer.h"
#include "core/open/training.h"
#include "core/open/unwritten.h"

static bool load_set(struct wf_search *search, const struct wf_file_set *set, const char *path)
{
    if (search->options->single && set->count > 1)
        return wf_fail(search->error,
                       "%s: this model has %zu files; with -o single, name one of them", path,
                       set->count);
    return wf_adapter_or_model_load(search, set);
}

static bool refuse_folder(struct wf_search *search, const char *folder)
{
    struct wf_listing listing;
    struct wf_name_list subfolders = {0};
    if (!wf_search_list(search, folder, &listing))
        return false;
    for (size_t i = 0; i < listing.count; i++) {
        const char *path = wf_search_join(search, folder, listing.names[i]);
        if (!path)
            return false;
        if (wf_search_is_folder(search, path))
            wf_name_list_add(&subfolders, listing.names[i]);
        else if (!wf_impostor_check_name(path, search->error))
            return wf_fail_in(search->error, "%s", path);
    }
    if (wf_search_is_remote(search) && listing.count == 0)
        return wf_fail(search->error,
                       "%s: the server has no model under any of the usual names; name its file",
                       folder);
    return wf_fail(search->error, "%s: no model file is in this folder%s%s", folder,
                   subfolders.count > 0 ? "; its subfolders are " : "", subfolders.text);
}

static bool load_folder(struct wf_search *search, const char *path)
{
    const char *folder = wf_hub_cache_snapshot(search, path);
    const char *pipeline = folder ? wf_search_join(search, folder, WF_DIFFUSERS_INDEX) : NULL;
    if (!pipeline)
        return false;
    if (!wf_search_is_missing(search, pipeline))
        return wf_diffusers_load(search, folder, WF_DIFFUSERS_INDEX);

    struct wf_file_set set;
    if (!wf_trainer_find(search, folder, &set) ||
        (set.count == 0 && !wf_training_find_in(search, folder, &set)) ||
        (set.count == 0 && !wf_folder_choose(search, folder, true, &set)))
        return false;
    if (set.count > 0)
        return load_set(search, &set, path);
    const char *modular = wf_search_join(search, folder, WF_MODULAR_INDEX);
    if (!modular)
        return false;
    if (!wf_search_is_missing(search, modular))
        return wf_diffusers_load(search, folder, WF_MODULAR_INDEX);
    return wf_is_mounted_tree(search, folder) ? wf_mounted_load(search, folder)
                                              : refuse_folder(search, folder);
}

/* The JSON parser best explains a damaged index, unless it is a known thing such as a web page. */
static bool is_meant_as_json(const char *path, struct wf_str head)
{
    return wf_str_starts_with(wf_json_skip_lead(head), "{") ||
           (wf_filename_parse(wf_path_name(path)).is_index && !wf_impostor_is_known(head));
}

static bool load_json(struct wf_search *search, const char *path, struct wf_str head)
{
    const char *name = wf_path_name(path);
    if (strcmp(name, WF_DIFFUSERS_INDEX) == 0 || strcmp(name, WF_MODULAR_INDEX) == 0) {
        const char *folder = wf_search_parent(search, path);
        return folder && wf_diffusers_load(search, folder, name);
    }
    struct wf_file_set set;
    const struct wf_json *root = wf_file_set_read_index(search, path, &search->model->access, &set);
    if (!root)
        return false;
    if (wf_ollama_is_manifest(root))
        return wf_ollama_load(search, path, root);
    if (!set.weight_map)
        return wf_format_refuse(path, head, search->error);
    return wf_file_set_follow_index(search, &set) && load_set(search, &set, path);
}

static bool load_file(struct wf_search *search, const char *path)
{
    struct wf_file_set set;
    if (!wf_training_find_around(search, path, &set))
        return false;
    if (set.count > 0)
        return load_set(search, &set, path);

    struct wf_probe probe;
    if (!wf_format_probe(search->store, path, &probe, search->error))
        return false;
    if (!probe.format && !search->options->single &&
        wf_trainer_marks_folder(wf_path_name(path), probe.head)) {
        const char *folder = wf_search_parent(search, path);
        return folder && load_folder(search, folder);
    }
    if (!probe.format)
        return is_meant_as_json(path, probe.head)
                   ? load_json(search, path, probe.head)
                   : wf_format_refuse(path, probe.head, search->error);

    /* A split GGUF finds its own parts. */
    bool has_siblings = probe.format->is_checkpoint && !search->options->single;
    return (has_siblings ? wf_file_set_around(search, path, &set)
                         : wf_file_set_of_one(search, path, &set)) &&
           wf_adapter_or_model_load(search, &set);
}

static bool load(struct wf_search *search)
{
    const struct wf_store *store = search->store;
    const char *path = store->start;
    if (!(wf_search_is_folder(search, path) ? load_folder : load_file)(search, path))
        return false;
    const char *warning = store->ops->warning ? store->ops->warning(store) : NULL;
    if (warning)
        wf_model_warn(search->model, path, "%s", warning);
    if (store->is_one_file && wf_filename_parse(wf_path_name(path)).shard_count > 1) {
        wf_model_mark_partial(search->model, "it is one shard of several");
        wf_model_warn(
            search->model, path,
            "a URL with a query gives access to one file only, so the other shards are not shown");
    }
    return true;
}

struct wf_model *wf_model_open(struct wf_context *context, const char *path,
                               const struct wf_open_options *options, struct wf_error *error)
{
    struct wf_open_options own = *options;
    struct wf_store *store = wf_store_open(path, &context->stores, error);
    own.single |= store && store->is_one_file;
    struct wf_search search;
    bool ok = wf_search_begin(&search, store, &own, error) && load(&search) &&
              wf_check_unwritten(&search);
    ok = wf_search_end(&search, ok);
    if (ok && options->single) /* The user has asked for no more than this file holds. */
        wf_warnings_drop(&search.model->warnings, WF_PARTIAL);
    if (ok && wf_model_finish(search.model, error))
        return search.model;
    wf_model_close(search.model);
    return NULL;
}
