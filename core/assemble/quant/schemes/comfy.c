/*
 * ComfyUI: `.weight` and `.weight_scale`, in a format that JSON names. That is the tensor
 * `.comfy_quant`, or the module's entry in the header key `_quantization_metadata`.
 */
#include "core/assemble/quant/reorder.h"

static const struct wf_json *header_entry(const struct wf_module *module)
{
    return wf_map_get(&module->settings->comfy_layers, module->path);
}

static bool is_comfy(const struct wf_module *module)
{
    return !wf_tensor_is_wide_float(module->marker) &&
           (header_entry(module) || wf_module_find(module, ".comfy_quant"));
}

/*
 * It has ModelOpt's names, but unlike ModelOpt it stores the first code in the high half of each
 * byte.
 */
static bool describe_nvfp4(struct wf_module *module, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *codes = module->marker, *global;
    module->dtype_name = "HF_NVFP4";
    weight->group_columns = 16;
    weight->codes = wf_plane_e2m1(codes);
    weight->codes.format.order = WF_ORDER_HIGH_FIRST;
    return wf_module_take(module, ".weight_scale_2", &global, error) &&
           wf_module_set_shape_like(module, codes, wf_extents_of(codes).columns * 2, error) &&
           wf_module_untile_scales(module, "F8_E4M3", error) &&
           wf_module_rescale(module, wf_plane_plain(global), false, error);
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales;
    if (!wf_module_take(module, ".weight", &codes, error) ||
        !wf_module_take(module, ".weight_scale", &scales, error) ||
        !wf_module_set_shape(module, codes->shape, codes->rank, error))
        return false;
    const struct wf_json *settings =
        wf_module_find(module, ".comfy_quant")
            ? wf_module_take_json(module, ".comfy_quant", &wf_known_comfy_layer, error)
            : header_entry(module);
    if (!settings)
        return false;
    wf_find_unknown(header_entry(module), &wf_known_comfy_layer, module->unknown_settings);

    struct wf_affine *weight = &module->weight;
    struct wf_str format = wf_json_string(wf_json_get(settings, "format"));
    bool is_fp8 = wf_tensor_is_fp8(codes);
    module->dtype_name = is_fp8 ? "FP8_SCALED" : "INT8_SCALED";
    weight->group_rows = 1;
    weight->codes = wf_plane_plain(codes);
    weight->scales = wf_plane_plain(scales);
    if (wf_str_is(format, "nvfp4") && wf_tensor_is(codes, "U8"))
        return describe_nvfp4(module, error);
    if (wf_str_is(format, "mxfp8") && is_fp8) {
        weight->group_columns = 32;
        return wf_module_untile_scales(module, "F8_E8M0", error);
    }
    if (is_fp8 ? !wf_matches(format, "float8_*")
               : !wf_str_is(format, "int8_tensorwise") || !wf_tensor_is(codes, "I8"))
        return wf_fail(error, "ComfyUI's format \"%s\" is not supported for %s", WF_ESCAPED(format),
                       codes->dtype_name);
    weight->group_columns = UINT64_MAX;
    if (scales->elements == 1 || scales->rank < 2)
        wf_module_set_one_group(module);
    return true;
}

const struct wf_scheme wf_scheme_comfy = {".weight", is_comfy, describe};
