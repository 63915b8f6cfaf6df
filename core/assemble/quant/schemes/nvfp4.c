/*
 * NVFP4: U8 [..., O, I/2] of E2M1 pairs, an E4M3 scale for each 16 of them, and a global scale.
 * Other writers use ModelOpt's names for another order of codes and scales, so it needs a config.
 */
#include "core/assemble/quant/reorder.h"

#define GROUP_SIZE 16

/* ModelOpt has no negative zero. */
static const float modelopt_levels[16] = {0.0F, 0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                          0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};

/*
 * ModelOpt's exports for ComfyUI have keys in their header. They may have their scales in tiles,
 * and do not record whether they do. Only the padding of the tiles can show it.
 */
static bool order_scales(struct wf_module *module, struct wf_error *error)
{
    const struct wf_quant_settings *settings = module->settings;
    struct wf_extents stored = wf_extents_of(module->weight.scales.tensor);
    if (!wf_str_is(settings->method, "modelopt") ||
        !(settings->config_key || settings->layers_key) || !wf_fills_tiles(stored))
        return true;
    if (stored.rows != module->weight.extents.rows)
        return wf_module_untile_scales(module, "F8_E4M3", error);
    return wf_fail(error, "ModelOpt does not record whether this export has its scales in tiles");
}

static bool describe(struct wf_module *module, const char *codes_suffix, const char *global_suffix,
                     bool divides, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales, *global;
    if (!wf_module_take(module, codes_suffix, &codes, error) ||
        !wf_module_take(module, ".weight_scale", &scales, error) ||
        !wf_module_take(module, global_suffix, &global, error))
        return false;
    if (!wf_tensor_is(scales, "F8_E4M3") || wf_module_find(module, ".weight_zero_point"))
        return wf_fail(error, "of NVFP4, only F8_E4M3 scales without zero points are supported");

    struct wf_affine *weight = &module->weight;
    module->dtype_name = "HF_NVFP4";
    weight->group_rows = 1;
    weight->group_columns = GROUP_SIZE;
    weight->codes = wf_plane_e2m1(codes);
    weight->scales = wf_plane_plain(scales);
    return wf_module_set_shape_like(module, codes, wf_extents_of(codes).columns * 2, error) &&
           order_scales(module, error) &&
           wf_module_rescale(module, wf_plane_plain(global), divides, error);
}

static bool is_compressed(const struct wf_module *module)
{
    return wf_tensor_is(module->marker, "U8") && wf_module_find(module, ".weight_global_scale");
}

static bool describe_compressed(struct wf_module *module, struct wf_error *error)
{
    return wf_module_need_method(module, "compressed-tensors", error) &&
           describe(module, ".weight_packed", ".weight_global_scale", true, error);
}

static bool is_modelopt(const struct wf_module *module)
{
    return wf_tensor_is(module->marker, "U8") && wf_module_find(module, ".weight_scale_2");
}

static bool describe_modelopt(struct wf_module *module, struct wf_error *error)
{
    const struct wf_quant_settings *settings = module->settings;
    const struct wf_json *algorithm = WF_SETTING(&settings->main, "quant_algo");
    if (!algorithm)
        algorithm = WF_SETTING(&settings->side, "quant_algo");
    if (!wf_module_need_method(module, "modelopt", error))
        return false;
    if (!wf_setting_is(algorithm, "NVFP4") && !wf_setting_is(algorithm, "W4A16_NVFP4") &&
        !wf_setting_is(algorithm, "MIXED_PRECISION"))
        return wf_fail(error, "ModelOpt's quant_algo %s is not supported",
                       WF_ESCAPED(wf_json_string(algorithm)));
    if (wf_module_find(module, ".pre_quant_scale"))
        return wf_fail(error, "part of its scaling is in a pre_quant_scale");
    if (!describe(module, ".weight", ".weight_scale_2", false, error))
        return false;
    module->weight.codes.format.levels = modelopt_levels;
    return true;
}

const struct wf_scheme wf_scheme_compressed_nvfp4 = {".weight_packed", is_compressed,
                                                     describe_compressed};
const struct wf_scheme wf_scheme_modelopt_nvfp4 = {".weight", is_modelopt, describe_modelopt};
