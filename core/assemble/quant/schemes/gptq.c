/*
 * GPTQ and AWQ, which share their names and keep everything transposed. AutoRound writes either.
 * For O rows, I columns, b bits and n groups:
 *
 *              .qweight                  .qzeros        .scales   .g_idx
 *     GPTQ     [I*b/32, O] along I       [n, O*b/32]    [n, O]    [I], optional
 *     AWQ      [I, O/8] along O          [n, O/8]       [n, O]
 */
#include "core/assemble/quant/scheme.h"

static const char *const gptq_names[] = {
    [2] = "GPTQ_2", [3] = "GPTQ_3", [4] = "GPTQ_4", [8] = "GPTQ_8"};

static uint64_t configured_bits(const struct wf_module *module)
{
    return wf_setting_number(WF_SETTING(&module->settings->main, "bits", "w_bit", "wbits"));
}

/* Takes the pieces, and sets all but the shape and the width of the codes. */
static bool take_pieces(struct wf_module *module, enum wf_storage storage, struct wf_error *error)
{
    const struct wf_tensor *codes, *zeros, *scales;
    if (!wf_module_take(module, ".qweight", &codes, error) ||
        !wf_module_take(module, ".qzeros", &zeros, error) ||
        !wf_module_take(module, ".scales", &scales, error))
        return false;
    if (!wf_tensor_is(codes, "I32") || !wf_tensor_is(zeros, "I32") || codes->rank != 2 ||
        zeros->rank != 2 || scales->rank != 2)
        return wf_fail(error, "only matrices that are packed into I32 are supported");

    struct wf_affine *weight = &module->weight;
    weight->group_rows = 1;
    weight->group_columns =
        wf_setting_group_size(WF_SETTING(&module->settings->main, "group_size", "q_group_size"));
    weight->codes = wf_plane_packed(storage, codes, 4);
    weight->zeros = wf_plane_packed(WF_PLANE_COLUMNS, zeros, 4);
    weight->scales = wf_plane_plain(scales);
    weight->codes.transposed = weight->zeros.transposed = weight->scales.transposed = true;
    return true;
}

/* Gives the codes their width, and the weight its shape. */
static bool finish_awq(struct wf_module *module, uint64_t bits, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    const uint64_t *stored = weight->codes.tensor->shape;
    if (bits != 4)
        return wf_fail(error, "of AWQ, only 4 bits are supported");
    weight->codes.format.order = weight->zeros.format.order = WF_ORDER_AWQ;
    module->dtype_name = "AWQ_4";
    return wf_module_set_shape(module, (uint64_t[]){stored[1] * 8, stored[0]}, 2, error) &&
           wf_module_restore_axes(module, false, error);
}

static bool finish_gptq(struct wf_module *module, uint64_t bits, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    if (bits >= WF_COUNT(gptq_names) || !gptq_names[bits])
        return wf_fail(error, "of GPTQ, only 2, 3, 4 and 8 bits are supported");
    const uint64_t *stored = weight->codes.tensor->shape;
    uint64_t columns = weight->group_index ? weight->group_index->elements : stored[0] * 32 / bits;
    weight->codes.format.bits = weight->zeros.format.bits = (uint32_t)bits;
    module->dtype_name = gptq_names[bits];
    return wf_module_set_shape(module, (uint64_t[]){stored[1], columns}, 2, error) &&
           wf_module_restore_axes(module, true, error);
}

static bool is_awq(const struct wf_module *module)
{
    return wf_str_is(module->settings->method, "awq");
}

/* A symmetric model, with `zero_point` false, stores its zero points all the same. */
static bool describe_awq(struct wf_module *module, struct wf_error *error)
{
    const struct wf_json *version = wf_awq_version(module->settings);
    if (version && !wf_setting_is(version, "gemm"))
        return wf_fail(error, "this layout of AWQ's version %s is not supported",
                       WF_ESCAPED(wf_json_string(version)));
    return take_pieces(module, WF_PLANE_COLUMNS, error) &&
           finish_awq(module, configured_bits(module), error);
}

/* The two versions differ in nothing but the meaning of the zero points. */
static bool find_version(const struct wf_quant_settings *settings, bool *is_v1,
                         struct wf_error *error)
{
    const struct wf_map *configs[] = {&settings->main, &settings->side};
    bool v1 = false, v2 = false;
    for (size_t i = 0; i < WF_COUNT(configs); i++) {
        const struct wf_json *format = WF_SETTING(configs[i], "checkpoint_format", "format");
        if (wf_json_is_true(WF_SETTING(configs[i], "is_marlin_format")))
            return wf_fail(error, "GPTQ in the format marlin is not supported");
        if (wf_setting_is(format, "gptq"))
            v1 = true;
        else if (wf_setting_is(format, "gptq_v2"))
            v2 = true;
        else if (format)
            return wf_fail(error, "GPTQ in the format %s is not supported",
                           WF_ESCAPED(wf_json_string(format)));
    }
    *is_v1 = !v2;
    return !((v1 && v2) || settings->formats_differ) ||
           wf_fail(error, "its settings disagree on the version of GPTQ");
}

/*
 * `dynamic` overrides settings by regular expressions. They need not be run: with an index, the
 * shapes fix the width, and any size that gives the right number of groups will do.
 */
static bool infer_overrides(struct wf_module *module, uint64_t *bits, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    if (!weight->group_index)
        return wf_fail(error, "the config has dynamic settings, and there is no g_idx");
    uint64_t columns = weight->group_index->elements;
    uint64_t stored_bits = weight->codes.tensor->shape[0] * 32;
    uint64_t groups = weight->scales.tensor->shape[0];
    if (columns % 32 != 0 || stored_bits % columns != 0)
        return wf_fail(error, "the config has dynamic settings, and shapes do not tell the width");
    *bits = stored_bits / columns;
    weight->group_columns = wf_divide_up(columns, groups);
    return true;
}

static bool describe_gptq(struct wf_module *module, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    const struct wf_json *overrides = WF_SETTING(&module->settings->main, "dynamic");
    uint64_t bits = configured_bits(module);
    if (!wf_module_need_method(module, "gptq", error) ||
        !take_pieces(module, WF_PLANE_ROWS, error) ||
        !find_version(module->settings, &weight->zeros.less_one, error) ||
        !wf_module_take_optional(module, ".g_idx", &weight->group_index, error) ||
        (overrides && wf_json_first(overrides) && !infer_overrides(module, &bits, error)))
        return false;
    if (!weight->group_index && wf_json_is_true(WF_SETTING(&module->settings->main, "desc_act")) &&
        weight->scales.tensor->shape[0] > 1)
        return wf_fail(error, "the config has desc_act, and there is no g_idx");
    return finish_gptq(module, bits, error);
}

static const struct packing {
    const char *names;
    bool is_awq, less_one;
} autoround_packings[] = {
    {"auto_round auto_round:gptqmodel", false, false},
    {"auto_round:auto_gptq auto_round:gptq", false, true},
    {"auto_round:auto_awq auto_round:awq", true, false},
};

/* `extra_config` overrides settings by names and regular expressions. One set must fit. */
static bool choose_recipe(struct wf_module *module, bool is_awq, uint64_t *bits,
                          struct wf_error *error)
{
    const struct wf_quant_settings *settings = module->settings;
    struct wf_affine *weight = &module->weight;
    const uint64_t *scales = weight->scales.tensor->shape;
    uint64_t words = weight->codes.tensor->shape[0];
    *bits = 0;
    for (size_t i = 0; i < settings->recipe_count; i++) {
        struct wf_recipe recipe = settings->recipes[i];
        uint64_t columns = is_awq ? words : words * 32 / recipe.bits;
        uint64_t size = wf_min(recipe.group_columns, columns);
        if (wf_divide_up(columns, size) != scales[0] ||
            wf_divide_up(scales[1] * recipe.bits, 32) != weight->zeros.tensor->shape[1])
            continue;
        if (*bits != 0 && (*bits != recipe.bits || weight->group_columns != size))
            return wf_fail(error, "its pieces fit more than one of the settings in the config");
        *bits = recipe.bits;
        weight->group_columns = size;
    }
    return *bits != 0 || wf_fail(error, "its pieces fit none of the settings in the config");
}

static bool is_autoround(const struct wf_module *module)
{
    return wf_str_is(module->settings->method, "auto-round");
}

static bool describe_autoround(struct wf_module *module, struct wf_error *error)
{
    struct wf_str named = wf_json_string(WF_SETTING(&module->settings->main, "packing_format"));
    const struct packing *packing = NULL;
    for (size_t i = 0; i < WF_COUNT(autoround_packings); i++)
        if (wf_matches(named, autoround_packings[i].names))
            packing = &autoround_packings[i];
    if (!packing)
        return wf_fail(error, "AutoRound's packing_format \"%s\" is not supported",
                       WF_ESCAPED(named));

    uint64_t bits;
    if (!take_pieces(module, packing->is_awq ? WF_PLANE_COLUMNS : WF_PLANE_ROWS, error) ||
        !wf_module_take_optional(module, ".g_idx", &module->weight.group_index, error) ||
        !choose_recipe(module, packing->is_awq, &bits, error))
        return false;
    module->weight.zeros.less_one = packing->less_one;
    return packing->is_awq ? finish_awq(module, bits, error) : finish_gptq(module, bits, error);
}

const struct wf_scheme wf_scheme_autoround = {".qweight", is_autoround, describe_autoround};
const struct wf_scheme wf_scheme_awq = {".qweight", is_awq, describe_awq};
const struct wf_scheme wf_scheme_gptq = {".qweight", NULL, describe_gptq};
