/*
 * compressed-tensors, pack-quantized: `.weight_packed` is I32 [..., O, I*b/32], `.weight_scale` has
 * a float for each group, and `.weight_zero_point`, unless symmetric, is I32 [..., O*b/32, groups].
 */
#include "core/assemble/quant/scheme.h"

static const char *const names[] = {NULL,   "CT_1", "CT_2", "CT_3", "CT_4",
                                    "CT_5", "CT_6", "CT_7", "CT_8"};

struct pieces {
    const struct wf_tensor *codes, *scales, *zeros;
};

/* An index that was never filled in holds -1. */
static bool take_index(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *index;
    int64_t first = 0;
    if (!wf_module_take_optional(module, ".weight_g_idx", &index, error) ||
        (index && !index->unreadable && !wf_module_read_integer(module, index, 0, &first, error)))
        return false;
    module->weight.group_index = first == -1 ? NULL : index;
    return true;
}

/* Describes the weight as that recipe would store it. Returns false if the pieces do not fit. */
static bool try_recipe(struct wf_affine *weight, struct pieces pieces, struct wf_recipe recipe,
                       enum wf_code_order order)
{
    uint32_t bits = (uint32_t)recipe.bits;
    weight->group_rows = wf_min(recipe.group_rows, weight->extents.rows);
    weight->group_columns = wf_min(recipe.group_columns, weight->extents.columns);
    weight->codes = wf_plane_packed(WF_PLANE_ROWS, pieces.codes, bits);
    weight->scales = wf_plane_plain(pieces.scales);
    weight->zeros = pieces.zeros ? wf_plane_packed(WF_PLANE_COLUMNS, pieces.zeros, bits)
                                 : wf_plane_constant((float)(1U << (bits - 1)));
    weight->codes.format.order = weight->zeros.format.order = order;

    struct wf_extents groups = wf_affine_groups(weight);
    return recipe.integer && recipe.symmetric == !pieces.zeros &&
           (weight->group_index || !recipe.shuffled) &&
           (order == WF_ORDER_LOW_FIRST || 32 % bits != 0) &&
           wf_plane_fits(&weight->codes, weight->extents) &&
           wf_plane_fits(&weight->scales, groups) && wf_plane_fits(&weight->zeros, groups);
}

static bool decode_alike(const struct wf_affine *a, const struct wf_affine *b)
{
    return a->codes.format.bits == b->codes.format.bits &&
           a->codes.format.order == b->codes.format.order && a->group_rows == b->group_rows &&
           a->group_columns == b->group_columns;
}

/*
 * The config assigns its recipes by class names and regular expressions, and does not say whether
 * the writer let codes straddle words, as later releases do. So all are tried, and one must fit.
 */
static bool choose_recipe(struct wf_module *module, struct pieces pieces, struct wf_error *error)
{
    static const enum wf_code_order orders[] = {WF_ORDER_LOW_FIRST, WF_ORDER_WHOLE_CODES};
    const struct wf_quant_settings *settings = module->settings;
    bool found = false;
    for (size_t i = 0; i < settings->recipe_count; i++) {
        for (size_t j = 0; j < WF_COUNT(orders); j++) {
            struct wf_affine candidate = module->weight;
            if (!try_recipe(&candidate, pieces, settings->recipes[i], orders[j]))
                continue;
            if (found && !decode_alike(&candidate, &module->weight))
                return wf_fail(error, "its pieces fit more than one packing or config group");
            module->weight = candidate;
            found = true;
        }
    }
    return found || wf_fail(error, "its pieces fit none of the config groups");
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    struct pieces pieces;
    if (!wf_module_need_method(module, "compressed-tensors", error))
        return false;
    if (!wf_tensor_is(module->marker, "I32") || wf_module_find(module, ".meta"))
        return wf_fail(error, "this format of compressed-tensors is not supported");
    if (!wf_module_take(module, ".weight_packed", &pieces.codes, error) ||
        !wf_module_take(module, ".weight_scale", &pieces.scales, error) ||
        !wf_module_take_optional(module, ".weight_zero_point", &pieces.zeros, error) ||
        !wf_module_take_shape(module, ".weight_shape", error) || !take_index(module, error) ||
        !choose_recipe(module, pieces, error))
        return false;
    module->dtype_name = names[module->weight.codes.format.bits];
    return true;
}

const struct wf_scheme wf_scheme_compressed_packed = {".weight_packed", NULL, describe};
