/* Codes times a scale, with no settings of their own. Writers differ in little but the names. */
#include "core/assemble/quant/scheme.h"

enum codes {
    FP8,    /* any F8 type */
    INT8,   /* I8, perhaps with zero points */
    FP4,    /* I8, each a pair of E2M1 */
    PACKED, /* U8, a run of E2M1 or E2M3 */
};

/* A method of "-" needs no config, since every writer of those names multiplies by the scale. */
static const struct names {
    enum codes codes;
    const char *codes_suffix, *scales_suffix;
    const char *methods;
} table[] = {
    {FP8, "", "_scale_inv", "fp8 mxfp8"},
    {FP8, "", "_scale", "- fp8 mxfp8 fbgemm_fp8 compressed-tensors modelopt"},
    {FP8, ".weight", ".qscale_weight", "- mistral"},
    {FP8, ".weight", ".scale_weight", "-"},   /* ComfyUI, before `comfy_quant` */
    {FP8, ".weight", WF_FP8_MAP_SUFFIX, "-"}, /* HunyuanVideo */
    {FP8, ".weight", ".scale", "fp8"},        /* DeepSeek-V4 */
    {FP4, ".weight", ".scale", "fp8"},
    {FP4, "", "_scale_inv", "fp8"},
    {INT8, "", "_scale", "compressed-tensors"},
    {PACKED, "_packed", "_scale", "compressed-tensors"},
};

#define MX_GROUP_SIZE 32
#define USUAL_BLOCK_SIZE 128

static bool holds(const struct wf_tensor *tensor, enum codes codes)
{
    return codes == FP8 ? wf_tensor_is_fp8(tensor)
                        : wf_tensor_is(tensor, codes == PACKED ? "U8" : "I8");
}

/* The first row whose pieces are there. Shortens the module's stem to go with it. */
static const struct names *find_names(struct wf_module *module)
{
    for (const struct names *names = table; names < table + WF_COUNT(table); names++) {
        module->stem = module->marker->name.stored;
        if (holds(module->marker, names->codes) &&
            wf_str_strip_suffix(&module->stem, names->codes_suffix) &&
            wf_module_find(module, names->scales_suffix))
            return names;
    }
    return NULL;
}

static bool is_scaled(const struct wf_module *module)
{
    if (wf_tensor_is_wide_float(module->marker))
        return false;
    struct wf_module copy = *module;
    return find_names(&copy) != NULL;
}

/*
 * Counts this size of group as a candidate if the scales fit it, and it differs from the earlier
 * ones.
 */
static void try_groups(struct wf_affine *weight, uint64_t rows, uint64_t columns, size_t *found)
{
    struct wf_affine candidate = *weight;
    candidate.group_rows = wf_min(rows, weight->extents.rows);
    candidate.group_columns = wf_min(columns, weight->extents.columns);
    if (rows == 0 || columns == 0 || !wf_plane_fits(&weight->scales, wf_affine_groups(&candidate)))
        return;
    *found += candidate.group_rows != weight->group_rows ||
              candidate.group_columns != weight->group_columns;
    *weight = candidate;
}

static bool need_one_grouping(const struct wf_module *module, size_t found, struct wf_error *error)
{
    return found == 1 ||
           wf_fail(error, "%s fits %s", WF_ESCAPED(module->weight.scales.tensor->name.stored),
                   found ? "more than one config group" : "no grouping that the config allows");
}

/* The size of blocks that the config states, or that its method implies. Else 0 x 0. */
static void find_block(const struct wf_quant_settings *settings, uint64_t *rows, uint64_t *columns)
{
    const struct wf_map *config = &settings->main;
    const struct wf_json *stated = wf_map_get(config, wf_str_of("weight_block_size"));
    *rows = *columns = 0;
    if (stated) {
        if (!wf_setting_pair(stated, rows, columns))
            *rows = *columns = 0;
    } else if (wf_setting_is(WF_SETTING(config, "qscheme_weight"), "BLOCK")) {
        const struct wf_json *out = WF_SETTING(config, "block_size_out");
        const struct wf_json *in = WF_SETTING(config, "block_size_in");
        *rows = out ? wf_setting_number(out) : USUAL_BLOCK_SIZE;
        *columns = in ? wf_setting_number(in) : USUAL_BLOCK_SIZE;
    } else if (wf_str_is(settings->method, "fp8")) {
        *rows = *columns = USUAL_BLOCK_SIZE;
    } else if (wf_str_is(settings->method, "mxfp8") ||
               wf_setting_is(WF_SETTING(config, "quant_algo"), "MXFP8")) {
        *rows = 1;
        *columns = MX_GROUP_SIZE;
    }
}

/* Blocks at the edges are partial, so only the config can give their size. */
static bool group_fp8(struct wf_module *module, bool may_be_rows, struct wf_error *error)
{
    const struct wf_quant_settings *settings = module->settings;
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *scales = weight->scales.tensor;
    if (scales->elements == 1 && (may_be_rows || scales->rank == 0)) {
        wf_module_set_one_group(module);
        return true;
    }

    uint64_t rows, columns;
    size_t found = 0;
    find_block(settings, &rows, &columns);
    if (scales->rank > 1 || !may_be_rows)
        try_groups(weight, rows, columns, &found);
    for (size_t i = 0; i < settings->recipe_count; i++) {
        struct wf_recipe recipe = settings->recipes[i];
        if (!recipe.integer && recipe.bits == 8)
            try_groups(weight, recipe.group_rows, recipe.group_columns, &found);
    }
    if (found == 0 && may_be_rows)
        try_groups(weight, UINT64_MAX, UINT64_MAX, &found);
    /* A bare vector could be meant for the columns, but ModelOpt and GPTQModel mean the rows. */
    if (found == 0 && may_be_rows &&
        (scales->rank > 1 || weight->divides || wf_str_is(settings->method, "modelopt")))
        try_groups(weight, 1, UINT64_MAX, &found);
    return need_one_grouping(module, found, error);
}

/* FBGEMM's experts are [E, in, out], with a scale for each output, whichever axis holds those. */
static bool group_fbgemm_experts(struct wf_module *module, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *scales = weight->scales.tensor;
    const uint64_t shape[] = {weight->extents.matrices, 1, weight->extents.columns};
    if (scales->rank != 3 || scales->shape[0] != shape[0] ||
        scales->elements != shape[0] * shape[2])
        return need_one_grouping(module, 0, error);
    weight->group_rows = UINT64_MAX;
    weight->group_columns = 1;
    weight->scales.tensor = wf_model_new_view(module->model, scales, shape, 3, error);
    return weight->scales.tensor != NULL;
}

static bool describe_fp8(struct wf_module *module, const struct names *names,
                         struct wf_error *error)
{
    const struct wf_quant_settings *settings = module->settings;
    const struct wf_map *config = &settings->main;
    struct wf_affine *weight = &module->weight;
    bool is_inv = strcmp(names->scales_suffix, "_scale_inv") == 0;
    if (wf_module_find(module, "_zero_point") || wf_module_find(module, "_scale_2") ||
        (is_inv && wf_module_find(module, "_scale")))
        return wf_fail(error, "FP8 with a zero point or a second scale is not supported");

    /*
     * Despite its name, `_scale_inv` is a factor. Only GPTQModel divides by it, and does so by
     * default.
     */
    const struct wf_json *semantics = WF_SETTING(config, "weight_scale_semantics");
    weight->divides = semantics || WF_SETTING(config, "weight_scale_method");
    if (weight->divides && (!is_inv || (semantics && !wf_setting_is(semantics, "inverse"))))
        return wf_fail(error, "of weight_scale_semantics, only an inverse _scale_inv is supported");

    module->dtype_name = "FP8_SCALED";
    if (module->rank == 3 && wf_str_is(settings->method, "fbgemm_fp8"))
        return group_fbgemm_experts(module, error);
    if (module->rank == 3 && settings->method.bytes == 0 && module->shape[1] == module->shape[2] &&
        weight->scales.tensor->elements > module->shape[0])
        return wf_fail(error, "no config says along which axis its square experts are scaled");
    bool only_blocks = (is_inv && !weight->divides && WF_SETTING(config, "weight_block_size")) ||
                       wf_setting_is(WF_SETTING(config, "qscheme_weight"), "BLOCK");
    return group_fp8(module, !only_blocks, error);
}

static bool describe_int8(struct wf_module *module, struct wf_error *error)
{
    const struct wf_quant_settings *settings = module->settings;
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *zeros;
    if (!wf_module_take_optional(module, "_zero_point", &zeros, error))
        return false;
    if (zeros)
        weight->zeros = wf_plane_plain(zeros);
    module->dtype_name = "INT8_SCALED";

    size_t found = 0;
    for (size_t i = 0; i < settings->recipe_count; i++) {
        struct wf_recipe recipe = settings->recipes[i];
        if (recipe.integer && (recipe.symmetric || zeros) && !recipe.shuffled)
            try_groups(weight, recipe.group_rows, recipe.group_columns, &found);
    }
    return need_one_grouping(module, found, error);
}

#define EIGHTHS(first, unit)                                                                       \
    (first) * (unit), ((first) + 1) * (unit), ((first) + 2) * (unit), ((first) + 3) * (unit),      \
        ((first) + 4) * (unit), ((first) + 5) * (unit), ((first) + 6) * (unit),                    \
        ((first) + 7) * (unit)
#define E2M3(sign)                                                                                 \
    EIGHTHS(0, (sign) / 8), EIGHTHS(8, (sign) / 8), EIGHTHS(8, (sign) / 4), EIGHTHS(8, (sign) / 2)

static const float e2m3_levels[1 << 6] = {E2M3(1.0F), E2M3(-1.0F)};

/* Rows of bytes, with a scale for each 32 values. The shapes tell 4 bits from 6. */
static bool describe_mx(struct wf_module *module, const struct names *names, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *codes = weight->codes.tensor;
    uint64_t bytes = wf_extents_of(codes).columns;
    uint64_t groups = wf_extents_of(weight->scales.tensor).columns;
    bool is_fp6 = names->codes == PACKED && bytes == groups * (MX_GROUP_SIZE * 6 / 8);
    module->dtype_name = is_fp6 ? "HF_MXFP6" : "HF_MXFP4";
    weight->group_rows = 1;
    weight->group_columns = MX_GROUP_SIZE;
    weight->codes = wf_plane_e2m1(codes);
    if (is_fp6)
        weight->codes.format = (struct wf_code_format){.bits = 6, .levels = e2m3_levels};

    bool is_stated = names->codes == FP4;
    for (size_t i = 0; i < module->settings->recipe_count; i++) {
        struct wf_recipe recipe = module->settings->recipes[i];
        is_stated = is_stated || (!recipe.integer && recipe.bits == weight->codes.format.bits &&
                                  recipe.group_columns == MX_GROUP_SIZE);
    }
    return need_one_grouping(module, is_stated, error) &&
           wf_module_set_shape_like(module, codes, bytes * 8 / weight->codes.format.bits, error);
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct names *names = find_names(module);
    const struct wf_tensor *codes, *scales;
    if (!names)
        return wf_fail_memory(error);
    bool has_config = module->settings->method.bytes > 0;
    if (((has_config || !wf_matches(wf_str_of("-"), names->methods)) &&
         !wf_module_need_method(module, names->methods, error)) ||
        !wf_module_take(module, names->codes_suffix, &codes, error) ||
        !wf_module_take(module, names->scales_suffix, &scales, error) ||
        !wf_module_set_shape(module, codes->shape, codes->rank, error))
        return false;

    struct wf_affine *weight = &module->weight;
    bool has_exponents = has_config && names->codes != INT8 && wf_tensor_is(scales, "U8");
    module->name_suffix = names->codes == PACKED ? "" : names->codes_suffix;
    weight->codes = wf_plane_plain(codes);
    weight->scales = has_exponents ? wf_plane_bytes(scales, "F8_E8M0") : wf_plane_plain(scales);
    if (names->codes == FP8)
        return describe_fp8(module, names, error);
    return names->codes == INT8 ? describe_int8(module, error) : describe_mx(module, names, error);
}

const struct wf_scheme wf_scheme_scaled = {"", is_scaled, describe};
