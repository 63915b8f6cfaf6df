/*
 * MLX: `.weight` is U32 [..., O, I*b/32], and `.scales` and `.biases` are [..., O, I/G].
 * Ollama stores the same as X, X.scale and X.bias, with the settings in header keys.
 */
#include "core/assemble/quant/scheme.h"

#include <inttypes.h>
#include <stdio.h>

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

static bool set_affine(struct wf_module *module, const char *biases_suffix, uint64_t bits,
                       uint64_t group_size, struct wf_error *error)
{
    const struct wf_tensor *codes = module->pieces[0], *scales = module->pieces[1], *biases;
    uint64_t columns = wf_extents_of(codes).columns * 32 / bits;
    if (!wf_module_take(module, biases_suffix, &biases, error))
        return false;
    if (group_size == 0 || columns % group_size != 0)
        return wf_fail(error, "its rows are not whole groups of the size that is stated");
    module->dtype_name = affine_names[bits];
    module->weight.group_rows = 1;
    module->weight.group_columns = group_size;
    module->weight.codes = wf_plane_packed(WF_PLANE_ROWS, codes, (uint32_t)bits);
    module->weight.scales = wf_plane_plain(scales);
    module->weight.biases = wf_plane_plain(biases);
    return wf_module_set_shape_like(module, codes, columns, error);
}

/* Finds the mode from the shapes. If the settings name a mode, it must be that one. */
static bool set_floats(struct wf_module *module, const struct wf_str *named, struct wf_error *error)
{
    const struct wf_tensor *codes = module->pieces[0], *scales = module->pieces[1];
    uint64_t words = wf_extents_of(codes).columns, groups = wf_extents_of(scales).columns;
    const struct mode *mode = NULL;
    for (size_t i = 0; i < WF_COUNT(modes); i++)
        if (words == groups * (modes[i].bits * modes[i].group_size / 32))
            mode = &modes[i];
    if (!mode || (named && !wf_matches(*named, mode->name)))
        return wf_fail(error, "its shapes and its settings fit no mode of MLX");

    struct wf_affine *weight = &module->weight;
    module->dtype_name = mode->dtype_name;
    weight->group_rows = 1;
    weight->group_columns = mode->group_size;
    weight->scales = wf_plane_bytes(scales, mode->scale_type);
    weight->codes = mode->bits == 8 ? wf_plane_bytes(codes, "F8_E4M3") : wf_plane_e2m1(codes);
    return wf_module_set_shape_like(module, codes, groups * mode->group_size, error);
}

static bool describe_affine(struct wf_module *module, struct wf_error *error)
{
    const struct wf_json *mode = setting(module, "mode");
    uint64_t bits = number_or(module, "bits", 4);
    uint64_t group_size = number_or(module, "group_size", 64);
    if (bits == 0 || group_size == 0)
        return wf_fail(error, "no config gives MLX's bits and group_size, and shapes cannot tell");
    if (bits >= WF_COUNT(affine_names) || !affine_names[bits] ||
        (wf_json_is_string(mode) && !wf_setting_is(mode, "affine")))
        return wf_fail(error, "the mode and the bits in MLX's config do not go with float scales");
    return set_affine(module, ".biases", bits, group_size, error);
}

static bool apply_global_scale(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *largest;
    if (!wf_module_take_optional(module, ".global_scale", &largest, error))
        return false;
    if (!largest)
        return true;
    struct wf_plane factors;
    struct wf_affine quotient = {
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

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales;
    if (!wf_module_take(module, ".weight", &codes, error) ||
        !wf_module_take(module, ".scales", &scales, error))
        return false;
    wf_find_unknown(own_settings(module), &wf_known_mlx, module->unknown_settings);
    if (!wf_tensor_is(scales, "U8"))
        return describe_affine(module, error);
    /* As in mlx-lm, the mode counts only if the config lists the module. */
    struct wf_str mode = wf_json_string(setting(module, "mode"));
    return set_floats(module, own_settings(module) ? &mode : NULL, error) &&
           (strcmp(module->dtype_name, "MLX_NVFP4") != 0 || apply_global_scale(module, error));
}

static bool is_ollama(const struct wf_module *module)
{
    return wf_tensor_is(module->marker, "U32") && wf_module_find(module, ".scale");
}

/* The weight's own keys, or else those for the whole file. */
static void read_ollama_keys(const struct wf_module *module, struct wf_str *type,
                             struct wf_str *group_size)
{
    struct wf_str prefix = {module->stem.data, module->stem.bytes - module->path.bytes};
    const struct wf_key *usual_type = wf_module_use_key(module, prefix, "quant_type");
    const struct wf_key *usual_size = wf_module_use_key(module, prefix, "group_size");
    const struct wf_key *own_type = wf_module_use_key(module, module->stem, ".quant_type");
    const struct wf_key *own_size = wf_module_use_key(module, module->stem, ".group_size");
    *type = wf_setting_text(own_type ? own_type : usual_type);
    *group_size = wf_setting_text(own_type || own_size ? own_size : usual_size);
}

/* To Ollama, FP4 and FP8 are other names for its integers. */
static uint64_t ollama_bits(struct wf_str type)
{
    static const char *const types[] = {[2] = "int2", [3] = "int3", [4] = "int4 q4 fp4",
                                        [5] = "int5", [6] = "int6", [8] = "int8 q8 fp8"};
    for (uint64_t bits = 0; bits < WF_COUNT(types); bits++)
        if (wf_matches(type, types[bits]))
            return bits;
    return 0;
}

static bool describe_ollama(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales, *global;
    struct wf_str type, stated_size;
    read_ollama_keys(module, &type, &stated_size);
    module->name_suffix = "";
    if (!wf_module_take(module, "", &codes, error) ||
        !wf_module_take(module, ".scale", &scales, error))
        return false;

    uint64_t bits = ollama_bits(type);
    if (wf_tensor_is(scales, "U8")) {
        if (!set_floats(module, type.bytes > 0 ? &type : NULL, error))
            return false;
    } else if (bits == 0) {
        return wf_fail(error, "Ollama's quant_type \"%s\" is not supported", WF_ESCAPED(type));
    } else {
        uint64_t size = wf_extents_of(codes).columns * 32 / bits / wf_extents_of(scales).columns;
        if (!set_affine(module, ".bias", bits, size, error))
            return false;
    }

    char size[sizeof "18446744073709551615"];
    (void)snprintf(size, sizeof size, "%" PRIu64, module->weight.group_columns);
    if (stated_size.bytes > 0 && !wf_str_is(stated_size, size))
        return wf_fail(error, "its shapes give groups of %s, and its header another size", size);
    return wf_module_take_optional(module, ".global_scale", &global, error) &&
           (!global || wf_module_multiply(module, global, error));
}

const struct wf_scheme wf_scheme_mlx = {".weight", is_mlx, describe};
const struct wf_scheme wf_scheme_ollama = {"", is_ollama, describe_ollama};
