/*
 * bitsandbytes, which needs no config. A 4-bit weight is one flat run, whose groups cross rows; a
 * tensor of JSON holds its shape. With double quantization, its scales are a weight of 8 bits.
 */
#include "core/assemble/quant/scheme.h"

#define NF4_STATE ".quant_state.bitsandbytes__nf4"
#define FP4_STATE ".quant_state.bitsandbytes__fp4"

/* Takes the codes and the table of their levels. */
static bool take_codes(struct wf_module *module, const char *suffix, const char *levels_suffix,
                       uint32_t bits, struct wf_plane *plane, struct wf_error *error)
{
    const struct wf_tensor *codes, *levels;
    if (!wf_module_take(module, suffix, &codes, error) ||
        !wf_module_take(module, levels_suffix, &levels, error))
        return false;
    if (levels->elements != 1U << bits || levels->dtype->number != WF_NUMBER_FLOAT)
        return wf_fail(error, "%s does not fit: expected %u floats",
                       WF_ESCAPED(levels->name.stored), 1U << bits);
    *plane = wf_plane_packed(WF_PLANE_ROWS, codes, bits);
    plane->level_tensor = levels;
    return true;
}

static bool take_scales(struct wf_module *module, const char *suffix, struct wf_plane *plane,
                        struct wf_error *error)
{
    *plane = wf_plane_plain(NULL);
    return wf_module_take(module, suffix, &plane->tensor, error);
}

static bool take_nested_scales(struct wf_module *module, const struct wf_json *state,
                               struct wf_error *error)
{
    const struct wf_json *offset = wf_json_get(state, "nested_offset");
    if (!wf_json_is_number(offset))
        return wf_fail(error, "its quant_state has no nested_offset");
    struct wf_affine scales = {
        .extents = wf_affine_groups(&module->weight),
        .group_rows = 1,
        .group_columns = wf_setting_number(wf_json_get(state, "nested_blocksize")),
        .biases = wf_plane_constant((float)wf_json_number(offset)),
    };
    return take_codes(module, ".absmax", ".nested_quant_map", 8, &scales.codes, error) &&
           take_scales(module, ".nested_absmax", &scales.scales, error) &&
           wf_module_nest(module, scales, &module->weight.scales, error);
}

static bool apply_state(struct wf_module *module, const struct wf_json *state,
                        struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    const struct wf_json *shape = wf_json_get(state, "shape");
    weight->group_rows = 1;
    weight->group_columns = wf_setting_number(wf_json_get(state, "blocksize"));
    if (!wf_json_is_array(shape) || wf_json_count(shape) > WF_MAX_RANK ||
        weight->group_columns == 0)
        return wf_fail(error, "its quant_state has no usable shape or blocksize");

    uint32_t rank = 0;
    WF_JSON_EACH(extent, shape)
        module->shape[rank++] = wf_setting_number(extent);
    if (!wf_module_set_shape(module, module->shape, rank, error))
        return false;
    struct wf_extents extents = weight->extents;
    weight->extents = (struct wf_extents){1, 1, extents.matrices * extents.rows * extents.columns};
    return wf_json_get(state, "nested_blocksize")
               ? take_nested_scales(module, state, error)
               : take_scales(module, ".absmax", &weight->scales, error);
}

static bool describe_4_bits(struct wf_module *module, const char *state_suffix,
                            struct wf_error *error)
{
    module->name_suffix = "";
    if (!take_codes(module, "", ".quant_map", 4, &module->weight.codes, error))
        return false;
    module->weight.codes.format.order = WF_ORDER_HIGH_FIRST;
    const struct wf_json *state =
        wf_module_take_json(module, state_suffix, &wf_known_bnb_state, error);
    return state && apply_state(module, state, error) &&
           wf_module_restore_axes(module, false, error);
}

static bool describe_nf4(struct wf_module *module, struct wf_error *error)
{
    module->dtype_name = "BNB_NF4";
    return describe_4_bits(module, NF4_STATE, error);
}

static bool describe_fp4(struct wf_module *module, struct wf_error *error)
{
    module->dtype_name = "BNB_FP4";
    return describe_4_bits(module, FP4_STATE, error);
}

/* The library multiplies by the row's largest magnitude, and then by 1/127. */
static bool describe_int8(struct wf_module *module, struct wf_error *error)
{
    struct wf_affine product = {.group_rows = 1, .group_columns = UINT64_MAX};
    const struct wf_tensor *codes, *format;
    int64_t tiling = 0;
    if (!wf_module_take(module, ".weight", &codes, error) ||
        !take_scales(module, ".SCB", &product.scales, error) ||
        !wf_module_take_optional(module, ".weight_format", &format, error) ||
        (format && !wf_module_read_integer(module, format, 0, &tiling, error)) ||
        !wf_module_set_shape_like(module, codes, wf_extents_of(codes).columns, error))
        return false;
    if (!wf_tensor_is(codes, "I8") || tiling != 0)
        return wf_fail(error, "of bitsandbytes' 8 bits, only I8 in rows is supported");

    struct wf_affine *weight = &module->weight;
    product.extents = weight->extents;
    product.codes = wf_plane_plain(codes);
    module->dtype_name = "BNB_I8";
    weight->group_rows = weight->group_columns = UINT64_MAX;
    weight->scales = wf_plane_constant(1.0F / 127.0F);
    return wf_module_nest(module, product, &weight->codes, error) &&
           wf_module_restore_axes(module, false, error);
}

const struct wf_scheme wf_scheme_bnb_nf4 = {NF4_STATE, NULL, describe_nf4};
const struct wf_scheme wf_scheme_bnb_fp4 = {FP4_STATE, NULL, describe_fp4};
const struct wf_scheme wf_scheme_bnb_int8 = {".SCB", NULL, describe_int8};
