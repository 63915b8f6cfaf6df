/*
 * Marlin, as AutoGPTQ (`.B`, `.s`) and AutoAWQ (`.qweight`, `.scales`) save it. The codes have 4
 * bits and the zero point 8, and are I32 [I/16, O*2]. The scales are [groups, O]. Both are shuffled
 * for the tensor cores, within each 64 rows of the weight.
 */
#include "core/assemble/quant/reorder.h"

#define TILE_ROWS 64
#define TILE_COLUMNS 16

/* Row 64t + 16m + 8b + r and column 2j + p of a tile are in byte 64r + 16j + 4m + 2p + b. */
static struct wf_item_order order_of_codes(uint64_t rows, uint64_t columns)
{
    return (struct wf_item_order){7,
                                  {{rows / TILE_ROWS, 512},
                                   {4, 4},
                                   {2, 1},
                                   {8, 64},
                                   {columns / TILE_COLUMNS, rows * 8},
                                   {4, 16},
                                   {2, 2}}};
}

/* Row 8a + b has its scale at 8b + a. With one group, row 8a + 2b + c has it at 8b + 2a + c. */
static struct wf_item_order order_of_scales(uint64_t rows, uint64_t groups)
{
    if (groups == 1)
        return (struct wf_item_order){4, {{rows / 32, 32}, {4, 2}, {4, 8}, {2, 1}}};
    return (struct wf_item_order){4,
                                  {{rows / TILE_ROWS, TILE_ROWS}, {8, 1}, {8, 8}, {groups, rows}}};
}

static bool describe(struct wf_module *module, const char *codes_suffix, const char *scales_suffix,
                     struct wf_error *error)
{
    const struct wf_tensor *codes, *scales, *workspace;
    if (!wf_module_take(module, codes_suffix, &codes, error) ||
        !wf_module_take(module, scales_suffix, &scales, error) ||
        !wf_module_take_optional(module, ".workspace", &workspace, error))
        return false;
    if (!wf_tensor_is(codes, "I32") || codes->rank != 2 || scales->rank != 2 ||
        scales->shape[1] % TILE_ROWS != 0 || codes->shape[1] != 2 * scales->shape[1])
        return wf_fail(error, "its pieces do not have the shapes of Marlin's 4 bits");
    uint64_t rows = scales->shape[1], columns = codes->shape[0] * TILE_COLUMNS;
    const struct wf_json *size = WF_SETTING(&module->settings->main, "group_size", "q_group_size");
    uint64_t group_columns = wf_min(wf_setting_group_size(size), columns);
    if (group_columns * scales->shape[0] != columns)
        return wf_fail(error, "%s does not fit the config's group_size",
                       WF_ESCAPED(scales->name.stored));

    const struct wf_tensor *bytes =
        wf_reorder_bytes(module->model, codes, order_of_codes(rows, columns), rows, error);
    scales =
        wf_reorder(module->model, scales, order_of_scales(rows, scales->shape[0]), rows, error);
    module->dtype_name = "MARLIN_4";
    module->weight = (struct wf_affine){
        .group_rows = 1,
        .group_columns = group_columns,
        .codes = wf_plane_span_8(bytes),
        .zeros = wf_plane_constant(8),
        .scales = wf_plane_plain(scales),
    };
    return bytes && scales && wf_module_set_shape(module, (uint64_t[]){rows, columns}, 2, error) &&
           wf_module_restore_axes(module, false, error);
}

static bool is_autogptq(const struct wf_module *module)
{
    return wf_tensor_is(module->marker, "I32") && wf_module_find(module, ".s");
}

static bool describe_autogptq(struct wf_module *module, struct wf_error *error)
{
    return wf_module_need_method(module, "gptq marlin", error) &&
           describe(module, ".B", ".s", error);
}

static bool is_autoawq(const struct wf_module *module)
{
    return wf_setting_is(wf_awq_version(module->settings), "marlin") &&
           !wf_module_find(module, ".qzeros");
}

static bool describe_autoawq(struct wf_module *module, struct wf_error *error)
{
    return describe(module, ".qweight", ".scales", error);
}

const struct wf_scheme wf_scheme_marlin = {".B", is_autogptq, describe_autogptq};
const struct wf_scheme wf_scheme_awq_marlin = {".qweight", is_autoawq, describe_autoawq};
