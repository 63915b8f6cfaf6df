#include "core/open/fp8_map.h"

#include "core/assemble/quant/quant.h"
#include "core/base/map.h"
#include "core/formats/formats.h"
#include "core/io/bounds.h"

/* The checkpoint may hold its state under a key such as "module", which the scales' names lack. */
#define MAX_OUTER_KEYS 3

static bool is_fp8_weight(const struct wf_tensor *tensor)
{
    return strncmp(tensor->dtype_name, "F8_", 3) == 0 &&
           wf_str_ends_with(tensor->name.stored, ".weight");
}

static bool has_fp8_weight(const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (is_fp8_weight(model->tensors[i]))
            return true;
    return false;
}

static struct wf_tensor *find_scale(const struct wf_map *scales, struct wf_str module)
{
    struct wf_tensor *scale = NULL;
    for (int keys = 0; !scale && module.bytes > 0 && keys <= MAX_OUTER_KEYS; keys++) {
        scale = wf_map_get(scales, module);
        wf_str_take_until(&module, '.');
    }
    return scale;
}

/* Names each scale after the module of its weight. */
static bool rename_scales(const struct wf_model *model, struct wf_model *map,
                          struct wf_error *error)
{
    struct wf_map scales = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < map->tensor_count; i++)
        ok = wf_map_put(&scales, map->tensors[i]->name.stored, map->tensors[i]) ||
             wf_fail_memory(error);
    for (uint32_t i = 0; ok && i < model->tensor_count; i++) {
        struct wf_str module = model->tensors[i]->name.stored;
        wf_str_strip_suffix(&module, ".weight");
        struct wf_tensor *scale =
            is_fp8_weight(model->tensors[i]) ? find_scale(&scales, module) : NULL;
        if (!scale)
            continue;
        const char *name =
            wf_model_printf(map, error, "%.*s" WF_FP8_MAP_SUFFIX, (int)module.bytes, module.data);
        ok = name != NULL;
        if (ok)
            scale->name.stored = wf_str_of(name);
    }
    wf_map_free(&scales);
    return ok;
}

bool wf_fp8_map_load(struct wf_search *search, const struct wf_file_set *set,
                     struct wf_model *model, bool *is_scaled)
{
    const char *path = set->paths[0];
    struct wf_str stem = wf_str_of(path);
    *is_scaled = wf_str_ends_with(stem, "_model_states_fp8.pt"); /* as HunyuanVideo names it */
    if (search->options->single || !set->folder || !wf_str_strip_suffix(&stem, ".pt") ||
        !has_fp8_weight(model))
        return true;
    const char *map_path = wf_search_printf(search, "%.*s_map.pt", (int)stem.bytes, stem.data);
    if (!map_path || wf_search_is_missing(search, map_path))
        return map_path != NULL;
    *is_scaled = true;
    if (!wf_store_check_bounds(search->store, set->folder, path, map_path, search->error))
        return wf_fail_in(search->error, "the scales of %s", path);

    const struct wf_format *format;
    struct wf_model *map = wf_format_load(search->store, map_path, &format, search->error);
    if (map && map->graph)
        wf_error_set(search->error, "%s: the scales of FP8 weights are expected here", map_path);
    else if (map && rename_scales(model, map, search->error))
        return wf_model_adopt(model, map, search->error);
    wf_model_close(map);
    return false;
}
