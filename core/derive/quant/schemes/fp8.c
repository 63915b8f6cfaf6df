/* A tensor X of 8-bit floats, times X_scale or, despite its name, X_scale_inv. */
#include "core/derive/quant/scheme.h"

/* The methods that are known to multiply by X_scale. All writers do, so it needs no config. */
static const char *const methods[] = {"", "fp8", "fbgemm_fp8", "compressed-tensors", "modelopt"};

static bool is_scaled_fp8(const struct wf_module *module)
{
    return wf_tensor_is_fp8(module->marker) &&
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
static bool choose_groups(struct wf_module *module, bool inverse, struct wf_error *error)
{
    const struct wf_settings *settings = module->settings;
    struct wf_weight *weight = &module->weight;
    const struct wf_tensor *scales = weight->scales.tensor;
    uint64_t rows, columns;
    size_t found = 0;
    bool in_blocks =
        wf_setting_pair(WF_SETTING(&settings->main, "weight_block_size"), &rows, &columns);
    bool only_blocks = in_blocks && inverse && scales->rank > 0;
    if (scales->elements == 1 && !only_blocks) { /* a stack of matrices then counts as one */
        weight->extents.rows *= weight->extents.matrices;
        weight->extents.matrices = 1;
        weight->group_rows = weight->group_columns = UINT64_MAX;
        return true;
    }

    if (in_blocks)
        try_groups(weight, rows, columns, &found);
    for (size_t i = 0; i < settings->recipe_count; i++) {
        struct wf_recipe recipe = settings->recipes[i];
        if (!recipe.integer && recipe.bits == 8)
            try_groups(weight, recipe.group_rows, recipe.group_columns, &found);
    }
    if (found == 0 && !only_blocks)
        try_groups(weight, UINT64_MAX, UINT64_MAX, &found);
    /* A bare vector could be meant for the columns, but ModelOpt means the rows. */
    if (found == 0 && !only_blocks && (scales->rank > 1 || wf_str_is(settings->method, "modelopt")))
        try_groups(weight, 1, UINT64_MAX, &found);
    return found == 1 ||
           wf_fail(error, "%s fits %s", WF_ESCAPED(scales->name.stored),
                   found ? "more than one config group" : "no grouping that the config allows");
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
    return choose_groups(module, inverse, error);
}

const struct wf_scheme wf_scheme_fp8 = {"", is_scaled_fp8, describe};
