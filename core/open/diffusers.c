/*
 * A diffusers pipeline. In its index, "unet": ["diffusers", "UNet2DModel"] names a subfolder. In a
 * modular one, a third item says where the component is loaded from, and the others may be null.
 */
#include "core/base/map.h"
#include "core/io/bounds.h"
#include "core/open/folder.h"
#include "core/open/layouts.h"
#include "core/open/load.h"
#include "core/open/side_files.h"

/* An unused component is [null, null]. */
static bool is_component(const struct wf_json *member)
{
    return wf_json_is_array(member) &&
           (wf_json_is_string(wf_json_first(member)) || wf_json_is_object(wf_json_at(member, 2))) &&
           !wf_str_starts_with(wf_json_name(member), "_");
}

static bool load_component(struct wf_search *search, const char *root, const char *index_path,
                           struct wf_str name, bool with_fallbacks)
{
    if (!wf_path_stays_inside(name))
        return wf_fail(search->error, "%s: the entry \"%.400s\" is outside the folder", index_path,
                       name.data);
    const char *folder = wf_search_join(search, root, name.data);
    const char *config = folder ? wf_search_join(search, folder, "config.json") : NULL;
    const char *prefix = wf_search_printf(search, "%s.", name.data);
    if (!config || !prefix)
        return false;
    if (wf_search_is_missing(search, folder)) {
        wf_model_warn(search->model, index_path, "the subfolder %s is missing", name.data);
        return true;
    }

    struct wf_file_set set;
    if (!wf_folder_choose(search, folder, with_fallbacks, &set))
        return false;
    if (set.count > 0)
        return wf_file_set_load(search, &set, prefix);
    /* Tokenizers and schedulers have no weights, and no config.json. */
    if (wf_search_is_missing(search, config))
        return true;
    wf_model_warn(search->model, folder, "the weights are missing; is the download complete?");
    const char *kept = wf_model_printf(search->model, search->error, "%s", prefix);
    if (!kept)
        return false;
    wf_warnings_add_obstacle(&search->model->warnings, WF_PARTIAL, wf_str_of(kept),
                             "the weights of a component are missing");
    return true;
}

static bool load_components(struct wf_search *search, const char *folder, const char *path,
                            const struct wf_json *index, bool with_fallbacks)
{
    struct wf_map seen = {0};
    bool ok = true;
    for (const struct wf_json *member = wf_json_first(index); member && ok;
         member = wf_json_next(member)) {
        struct wf_str name = wf_json_name(member);
        if (is_component(member) && !wf_map_get(&seen, name))
            ok = wf_map_put(&seen, name, &seen)
                     ? load_component(search, folder, path, name, with_fallbacks)
                     : wf_fail_memory(search->error);
    }
    wf_map_free(&seen);
    return ok;
}

bool wf_diffusers_load(struct wf_search *search, const char *folder, const char *index_name)
{
    if (search->options->single)
        return wf_fail(search->error,
                       "%s: this is a pipeline; with -o single, name one of its files", folder);
    struct wf_model *model = search->model;
    const char *path = wf_search_join(search, folder, index_name);
    /* Its members become keys. If the user named it, it is the model itself. */
    if (path && strcmp(path, search->store->start) != 0 &&
        !wf_store_check_bounds(search->store, folder, NULL, path, search->error))
        return false;
    const struct wf_json *index = path ? wf_search_read_json(search, path, &model->access) : NULL;
    if (!index || !wf_config_apply(search, index, ""))
        return false;

    size_t warned_bytes = model->warnings.lines.bytes;
    bool ok = load_components(search, folder, path, index, false);
    if (ok && model->source_count == 0) { /* a pipeline that was exported whole, as to ONNX */
        model->warnings.lines.bytes = warned_bytes;
        wf_warnings_drop(&model->warnings, WF_PARTIAL);
        ok = load_components(search, folder, path, index, true);
    }
    if (ok && model->source_count == 0)
        return wf_fail(search->error, "%s: none of the subfolders that it names holds weights",
                       path);
    return ok;
}
