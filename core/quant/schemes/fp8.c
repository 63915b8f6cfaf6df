/* A tensor X of 8-bit floats, times X_scale or, despite its name, X_scale_inv. */
#include "core/quant/scheme.h"

/* Those that are known to multiply. No writer gives X_scale another meaning, so none may be named.
 */
static const char *const methods[] = {"", "fp8", "fbgemm_fp8", "compressed-tensors", "modelopt"};

static bool is_scaled_fp8(const struct wf_module *module)
{
    const struct wf_dtype *dtype = module->marker->dtype;
    return dtype && wf_str_starts_with(wf_str_of(dtype->name), "F8_") &&
           (wf_module_find(module, "_scale") || wf_module_find(module, "_scale_inv"));
}

static bool check_method(const struct wf_module *module, bool inverse, struct wf_error *error)
{
    for (size_t i = 0; !inverse && i < WF_COUNT(methods); i++)
        if (wf_str_is(module->settings->method, methods[i]))
            return true;
    return wf_module_need_method(module, "fp8", error);
}

/* Counts groups of that size as a candidate, if the scales fit them and they are new. */
static void try_groups(struct wf_weight *weight, uint64_t rows, uint64_t columns, size_t *found)
{
    struct wf_weight candidate = *weight;
    candidate.group_rows = wf_min(rows, weight->extents.rows);
    candidate.group_columns = wf_min(columns, weight->extents.columns);
    if (rows == 0 || columns == 0 || !wf_plane_fits(&weight->scales, wf_weight_groups(&candidate)))
        return;
    *found += candidate.group_rows != weight->group_rows ||
              candidate.group_columns != weight->group_columns;
    *weight = candidate;
}

/* Blocks at the edges are partial, so only the config can give their size. */
static bool choose_groups(struct wf_module *module, struct wf_error *error)
{
    const struct wf_settings *settings = module->settings;
    struct wf_weight *weight = &module->weight;
    uint64_t rows, columns;
    size_t found = 0;
    if (wf_setting_pair(WF_SETTING(&settings->main, "weight_block_size"), &rows, &columns))
        try_groups(weight, rows, columns, &found);
    for (size_t i = 0; i < settings->recipe_count; i++) {
        struct wf_recipe recipe = settings->recipes[i];
        if (!recipe.integer && recipe.bits == 8)
            try_groups(weight, recipe.group_rows, recipe.group_columns, &found);
    }
    if (found == 0)
        try_groups(weight, UINT64_MAX, UINT64_MAX, &found);
    if (found == 0 && (wf_extents_of(weight->scales.tensor).columns == 1 ||
                       wf_str_is(settings->method, "modelopt")))
        try_groups(weight, 1, UINT64_MAX, &found);
    return found == 1 ||
           wf_fail(error, "%s fits %s", WF_ESCAPED(weight->scales.tensor->name.stored),
                   found ? "more than one config group"
                         : "neither the tensor, its rows, nor a block size in the config");
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales;
    bool inverse = wf_module_find(module, "_scale_inv");
    if (wf_module_find(module, "_zero_point") || wf_module_find(module, "_scale_2") ||
        (inverse && wf_module_find(module, "_scale")))
        return wf_fail(error, "FP8 with a zero point or a second scale is not supported");
    if (!check_method(module, inverse, error) || !wf_module_take(module, "", &codes, error) ||
        !wf_module_take(module, inverse ? "_scale_inv" : "_scale", &scales, error) ||
        !wf_module_set_shape(module, codes->shape, codes->rank, error))
        return false;

    struct wf_weight *weight = &module->weight;
    module->dtype_name = "FP8_SCALED";
    module->name_suffix = "";
    weight->codes = wf_plane_plain(codes);
    weight->scales = wf_plane_plain(scales);
    if (scales->elements > 1)
        return choose_groups(module, error);
    /* One scale for all: the matrices of a stack count as one. */
    weight->extents.rows *= weight->extents.matrices;
    weight->extents.matrices = 1;
    weight->group_rows = weight->group_columns = UINT64_MAX;
    return true;
}

const struct wf_scheme wf_scheme_fp8 = {"", is_scaled_fp8, describe};
