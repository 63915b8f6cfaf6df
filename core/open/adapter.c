#include "core/open/adapter.h"

#include "core/base/text.h"
#include "core/combine/lora/adapter.h"
#include "core/io/bounds.h"
#include "core/open/load.h"
#include "core/open/side_files.h"

#define CONFIG "adapter_config.json"
#define PEFT_FILES "adapter_model.safetensors adapter_model.bin"

static bool is_pefts(const char *name)
{
    return wf_str_starts_with(wf_str_of(name), "adapter_model");
}

/* mlx-lm keeps a file such as 0000100_adapters.safetensors for each step that it has saved. */
bool wf_adapter_includes(const char *name, const char *other)
{
    if (is_pefts(name))
        return wf_is_among(wf_str_of(other), WF_ADAPTER_EXTRA_FILES);
    return strcmp(name, "adapters.safetensors") == 0 &&
           wf_glob_matches("[0-9]*_adapters.safetensors", other, 0);
}

/* Returns NULL if memory ran out, and "" if none of the files is there. */
static const char *find_next(struct wf_search *search, const char *folder, struct wf_str *names)
{
    while (names->bytes > 0) {
        struct wf_str word = wf_str_take_until(names, ' ');
        const char *name = wf_search_printf(search, "%.*s", (int)word.bytes, word.data);
        const char *path = name ? wf_search_join(search, folder, name) : NULL;
        if (!path || !wf_search_is_missing(search, path))
            return path;
    }
    return "";
}

static const char *find_any(struct wf_search *search, const char *folder, const char *names)
{
    struct wf_str rest = wf_str_of(names);
    return find_next(search, folder, &rest);
}

static bool load_extra_files(struct wf_search *search, const struct wf_file_set *set)
{
    struct wf_str names = wf_str_of(WF_ADAPTER_EXTRA_FILES);
    const char *path;
    while ((path = find_next(search, set->folder, &names)) && *path) {
        struct wf_file_set extra = {.paths = &path, .count = 1, .is_lone = true};
        if (strcmp(path, set->paths[0]) == 0)
            continue;
        if (!wf_store_check_bounds(search->store, set->folder, set->paths[0], path,
                                   search->error) ||
            !wf_file_set_load(search, &extra, ""))
            return false;
    }
    return path != NULL;
}

bool wf_adapter_or_model_load(struct wf_search *search, const struct wf_file_set *set)
{
    bool is_peft = is_pefts(wf_path_name(set->paths[0]));
    if (!set->folder || search->options->single ||
        !(search->options->as_adapter || (is_peft && !set->is_lone)))
        return wf_file_set_load(search, set, "");

    /* A file of another name has the config beside it, unless that is for PEFT's own file. */
    const char *config = find_any(search, set->folder, CONFIG);
    const char *owner =
        is_peft || !config || !*config ? "" : find_any(search, set->folder, PEFT_FILES);
    if (!config || !owner)
        return false;
    struct wf_file_set own = *set;
    bool has_config = is_peft || (*config && !*owner);
    own.is_lone = set->is_lone && !has_config;
    if (!wf_file_set_load(search, &own, ""))
        return false;
    /* llama.cpp's converter writes beside PEFT's file, whose config tells what it has dropped. */
    if (wf_model_is_gguf(search->model))
        return !*config || wf_side_files_add_keys(search, set, "");
    return !has_config || load_extra_files(search, set);
}
