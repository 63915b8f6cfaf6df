/* MLX: `.weight` is U32 [..., O, I*b/32], and `.scales` and `.biases` are [..., O, I/G]. */
#include "core/derive/quant/scheme.h"

static const char *const affine_names[] = {
    [1] = "MLX_1", [2] = "MLX_2", [3] = "MLX_3", [4] = "MLX_4",
    [5] = "MLX_5", [6] = "MLX_6", [8] = "MLX_8"};

/* The modes whose codes and scales are small floats. Each has its own number of words a group. */
static const struct mode {
    const char *name, *dtype_name, *scale_type;
    uint32_t bits, group_size;
} modes[] = {
    {"mxfp4", "MLX_MXFP4", "F8_E8M0", 4, 32},
    {"mxfp8", "MLX_MXFP8", "F8_E8M0", 8, 32},
    {"nvfp4", "MLX_NVFP4", "F8_E4M3", 4, 16},
};

/* The largest E4M3 times the largest E2M1. A global scale is the weight's largest magnitude. */
#define NVFP4_RANGE (448.0F * 6.0F)

static bool is_mlx(const struct wf_module *module)
{
    return wf_tensor_is(module->marker, "U32") &&
           (module->settings->mlx.count > 0 || wf_module_find(module, ".scales"));
}

/* The module's own settings, which replace those for all modules. NULL if it has none. */
static const struct wf_json *own_settings(const struct wf_module *module)
{
    const struct wf_json *own = wf_map_get(&module->settings->mlx, module->path);
    return wf_json_is_object(own) ? own : NULL;
}

static const struct wf_json *setting(const struct wf_module *module, const char *name)
{
    const struct wf_json *own = own_settings(module);
    return own ? wf_json_get(own, name) : WF_SETTING(&module->settings->mlx, name);
}

/* In a module's own settings, mlx-lm writes null where MLX's default applies. */
static uint64_t number_or(const struct wf_module *module, const char *name, uint64_t usual)
{
    const struct wf_json *item = setting(module, name);
    return own_settings(module) && (!item || wf_json_is_null(item)) ? usual
                                                                    : wf_setting_number(item);
}

static bool describe_affine(struct wf_module *module, const struct wf_tensor *codes,
                            const struct wf_tensor *scales, struct wf_error *error)
{
    const struct wf_json *mode = setting(module, "mode");
    uint64_t bits = number_or(module, "bits", 4);
    uint64_t group_size = number_or(module, "group_size", 64);
    if (bits == 0 || group_size == 0)
        return wf_fail(error, "no config gives MLX's bits and group_size, and shapes cannot tell");
    if (bits >= WF_COUNT(affine_names) || !affine_names[bits] ||
        (wf_json_is_string(mode) && !wf_setting_is(mode, "affine")))
        return wf_fail(error, "the mode and the bits in MLX's config do not go with float scales");

    const struct wf_tensor *biases;
    uint64_t columns = wf_extents_of(codes).columns * 32 / bits;
    if (!wf_module_take(module, ".biases", &biases, error))
        return false;
    if (columns % group_size != 0)
        return wf_fail(error, "its rows are not whole groups of the size in MLX's config");
    module->dtype_name = affine_names[bits];
    module->weight.group_columns = group_size;
    module->weight.codes = wf_plane_packed(WF_PLANE_ROWS, codes, (uint32_t)bits);
    module->weight.scales = wf_plane_plain(scales);
    module->weight.biases = wf_plane_plain(biases);
    return wf_module_set_shape_like(module, codes, columns, error);
}

static bool apply_global_scale(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *largest;
    if (!wf_module_take_optional(module, ".global_scale", &largest, error))
        return false;
    if (!largest)
        return true;
    struct wf_plane factors;
    struct wf_weight quotient = {
        .extents = {module->weight.extents.matrices, 1, 1},
        .group_rows = 1,
        .group_columns = 1,
        .codes = wf_plane_plain(largest),
        .scales = wf_plane_constant(NVFP4_RANGE),
        .divides = true,
    };
    return wf_module_nest(module, quotient, &factors, error) &&
           wf_module_rescale(module, factors, false, error);
}

/* Like mlx-lm, it goes by the shapes unless the config lists the module. */
static const struct mode *find_mode(const struct wf_module *module, uint64_t words, uint64_t groups)
{
    bool listed = own_settings(module);
    for (const struct mode *mode = modes; mode < modes + WF_COUNT(modes); mode++)
        if (words == groups * (mode->bits * mode->group_size / 32))
            return !listed || wf_setting_is(setting(module, "mode"), mode->name) ? mode : NULL;
    return NULL;
}

static bool describe_floats(struct wf_module *module, const struct wf_tensor *codes,
                            const struct wf_tensor *scales, struct wf_error *error)
{
    uint64_t groups = wf_extents_of(scales).columns;
    const struct mode *mode = find_mode(module, wf_extents_of(codes).columns, groups);
    if (!mode)
        return wf_fail(error, "its shapes and its config fit no mode of MLX");

    struct wf_weight *weight = &module->weight;
    module->dtype_name = mode->dtype_name;
    weight->group_columns = mode->group_size;
    weight->scales = wf_plane_bytes(scales, mode->scale_type);
    weight->codes = mode->bits == 8 ? wf_plane_bytes(codes, "F8_E4M3") : wf_plane_e2m1(codes);
    return wf_module_set_shape_like(module, codes, groups * mode->group_size, error) &&
           (strcmp(mode->name, "nvfp4") != 0 || apply_global_scale(module, error));
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales;
    if (!wf_module_take(module, ".weight", &codes, error) ||
        !wf_module_take(module, ".scales", &scales, error))
        return false;
    module->weight.group_rows = 1;
    return wf_tensor_is(scales, "U8") ? describe_floats(module, codes, scales, error)
                                      : describe_affine(module, codes, scales, error);
}

const struct wf_scheme wf_scheme_mlx = {".weight", is_mlx, describe};
