/*
 * ComfyUI: `.weight` and `.weight_scale`, in a format that JSON names. That is the tensor
 * `.comfy_quant`, or the module's entry in the header key `_quantization_metadata`.
 */
#include "core/assemble/quant/scheme.h"
#include "core/ops/strided.h"

#include <inttypes.h>

#define TILE_ROWS 128
#define TILE_COLUMNS 4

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
 * Scales of one byte lie as cuBLAS wants them: padded to tiles of 128 x 4, which follow each other
 * in rows, with (r, c) of a tile at r % 32 * 16 + r / 32 * 4 + c.
 */
static bool untile_scales(struct wf_module *module, const char *type, struct wf_error *error)
{
    const struct wf_tensor *tiles = module->weight.scales.tensor;
    struct wf_extents groups = wf_affine_groups(&module->weight);
    uint64_t down = wf_divide_up(groups.rows, TILE_ROWS);
    uint64_t across = wf_divide_up(groups.columns, TILE_COLUMNS);
    const uint64_t padded[] = {down * TILE_ROWS, across * TILE_COLUMNS};
    if (module->rank != 2 || tiles->rank != 2 || tiles->shape[0] != padded[0] ||
        tiles->shape[1] != padded[1] || !(wf_tensor_is(tiles, type) || wf_tensor_is(tiles, "U8")))
        return wf_fail(error, "%s does not fit: expected %" PRIu64 " x %" PRIu64 " of %s",
                       WF_ESCAPED(tiles->name.stored), padded[0], padded[1], type);

    const uint64_t tile_bytes = (uint64_t)TILE_ROWS * TILE_COLUMNS;
    const struct wf_axis in_rows[] = {
        {down, across * tile_bytes}, {4, TILE_COLUMNS}, {32, 16}, {across, tile_bytes}};
    const struct wf_axis cropped[] = {{groups.rows, padded[1]}, {groups.columns, 1}};
    const struct wf_tensor *scales = wf_strided_new(
        module->model, (struct wf_strided){tiles, TILE_COLUMNS, 4, in_rows}, padded, 2, error);
    if (scales)
        scales = wf_strided_new(module->model, (struct wf_strided){scales, 1, 2, cropped},
                                (uint64_t[]){groups.rows, groups.columns}, 2, error);
    module->weight.scales = wf_plane_bytes(scales, type);
    return scales != NULL;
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
           untile_scales(module, "F8_E4M3", error) &&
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
        return untile_scales(module, "F8_E8M0", error);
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
