/*
 * torchao. In safetensors, the weight M.P is M._P_qdata, M._P_scale and so on, and the header key
 * M.P holds JSON with its class and attributes. The reader of pickles gives M.P.qdata, M.P.scale
 * and the same key.
 */
#include "core/assemble/quant/reorder.h"
#include "core/ops/boxes.h"

#include <stdio.h>

struct torchao {
    struct wf_module *module;
    char separator; /* before the name of an attribute */
    const struct wf_tensor *codes;
    const struct wf_json *attributes;
    struct wf_error *error;
};

static bool take(const struct torchao *tensor, const char *attribute, bool is_needed,
                 const struct wf_tensor **piece)
{
    char suffix[32];
    (void)snprintf(suffix, sizeof suffix, "%c%s", tensor->separator, attribute);
    return (is_needed ? wf_module_take : wf_module_take_optional)(tensor->module, suffix, piece,
                                                                  tensor->error);
}

static bool misfit(const struct torchao *tensor)
{
    return wf_fail(tensor->error, "%s does not fit its class",
                   WF_ESCAPED(tensor->codes->name.stored));
}

static bool set_groups(const struct torchao *tensor)
{
    struct wf_module *module = tensor->module;
    const struct wf_json *block = wf_json_get(tensor->attributes, "block_size");
    bool within_matrix = module->rank >= 2 && wf_json_count(block) == module->rank;
    for (uint32_t i = 0; within_matrix && i + 2 < module->rank; i++)
        within_matrix = wf_setting_number(wf_json_at(block, i)) == 1;
    if (!within_matrix)
        return wf_fail(tensor->error, "its block_size is missing, or spans several matrices");
    module->weight.group_rows = wf_setting_number(wf_json_at(block, module->rank - 2));
    module->weight.group_columns = wf_setting_number(wf_json_at(block, module->rank - 1));
    return (module->weight.group_rows > 0 && module->weight.group_columns > 0) || misfit(tensor);
}

static bool set_stated_shape(const struct torchao *tensor)
{
    const struct wf_json *shape = wf_json_get(tensor->attributes, "shape");
    uint32_t rank = 0;
    if (!wf_json_is_array(shape) || wf_json_count(shape) > WF_MAX_RANK)
        return wf_fail(tensor->error, "its shape is not stated");
    WF_JSON_EACH(extent, shape)
        tensor->module->shape[rank++] = wf_setting_number(extent);
    return wf_module_set_shape(tensor->module, tensor->module->shape, rank, tensor->error);
}

static bool describe_bytes(const struct torchao *tensor)
{
    struct wf_module *module = tensor->module;
    const struct wf_tensor *codes = tensor->codes, *scales, *zeros;
    if (!take(tensor, "scale", true, &scales) || !take(tensor, "zero_point", false, &zeros) ||
        !wf_module_set_shape(module, codes->shape, codes->rank, tensor->error))
        return false;
    if (!wf_tensor_is_fp8(codes) && !wf_tensor_is(codes, "I8"))
        return misfit(tensor);
    module->dtype_name = wf_tensor_is_fp8(codes) ? "FP8_SCALED" : "INT8_SCALED";
    module->weight.codes = wf_plane_plain(codes);
    module->weight.scales = wf_plane_plain(scales);
    if (zeros)
        module->weight.zeros = wf_plane_plain(zeros);
    if (scales->elements > 1)
        return set_groups(tensor);
    wf_module_set_one_group(module);
    return true;
}

/* Signed codes, the first in the low half of a byte. The `zero_point` is added after the scale. */
static bool describe_int4(const struct torchao *tensor)
{
    static const float levels[16] = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    struct wf_affine *weight = &tensor->module->weight;
    const struct wf_tensor *scales, *biases;
    if (!take(tensor, "scale", true, &scales) || !take(tensor, "zero_point", true, &biases))
        return false;
    tensor->module->dtype_name = "TORCHAO_INT4";
    weight->codes = wf_plane_packed(WF_PLANE_ROWS, tensor->codes, 4);
    weight->codes.format.levels = levels;
    weight->scales = wf_plane_plain(scales);
    weight->biases = wf_plane_plain(biases);
    weight->scales.transposed = weight->biases.transposed = true;
    return set_stated_shape(tensor) && set_groups(tensor);
}

/* `scale_and_zero` is [groups, O, 2], and padded as the codes are. `which` is 0 for the scales. */
static struct wf_plane pick_from_pairs(const struct torchao *tensor, const struct wf_tensor *pairs,
                                       uint64_t which)
{
    struct wf_model *model = tensor->module->model;
    struct wf_extents groups = wf_affine_groups(&tensor->module->weight);
    uint64_t rest = pairs->elements - which;
    const struct wf_item_order order = {2,
                                        {{groups.rows, 2}, {groups.columns, 2 * pairs->shape[1]}}};
    const struct wf_tensor *run = wf_slice(model, pairs, 1, which, rest, &rest, 1, tensor->error);
    return wf_plane_plain(wf_reorder(model, run, order, groups.rows, tensor->error));
}

/*
 * For NVIDIA's tensor cores, `qdata` is I32 [O/8, I/(32w), 32, w], padded. Row r and column
 * 32q + 16h + 2j + p of a tile are in byte 2p + h of word [4r + j][q].
 */
static bool describe_tiled(const struct torchao *tensor)
{
    struct wf_module *module = tensor->module;
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *pairs;
    const uint64_t *stored = tensor->codes->shape;
    if (!take(tensor, "scale_and_zero", true, &pairs) || !set_stated_shape(tensor) ||
        !set_groups(tensor))
        return false;
    if (module->settings->is_for_rocm)
        return wf_fail(tensor->error, "torchao's tiles for AMD's GPUs are not supported");
    if (module->rank != 2 || !wf_tensor_is(tensor->codes, "I32") || tensor->codes->rank != 4 ||
        stored[2] != 32 || pairs->rank != 3 || pairs->shape[1] != 8 * stored[0] ||
        pairs->shape[2] != 2 ||
        pairs->shape[0] * weight->group_columns != 32 * stored[1] * stored[3])
        return misfit(tensor);

    uint64_t lane = 4 * stored[3], tile = 32 * lane;
    const struct wf_item_order order = {7,
                                        {{stored[0], stored[1] * tile},
                                         {8, 4 * lane},
                                         {stored[1], tile},
                                         {stored[3], 4},
                                         {2, 1},
                                         {4, lane},
                                         {2, 2}}};
    const struct wf_tensor *padded =
        wf_reorder_bytes(module->model, tensor->codes, order, 8 * stored[0], tensor->error);
    module->dtype_name = "TORCHAO_INT4";
    weight->codes = wf_plane_span_8(wf_crop(module->model, padded, module->shape[0],
                                            8 * wf_divide_up(module->shape[1], 16), tensor->error));
    weight->zeros = wf_plane_constant(8);
    weight->scales = pick_from_pairs(tensor, pairs, 0);
    weight->biases = pick_from_pairs(tensor, pairs, 1);
    return weight->codes.tensor && weight->scales.tensor && weight->biases.tensor;
}

/* Rows of E2M1 pairs or of FP8, with a scale of one byte for each block. */
static bool describe_blocks(const struct torchao *tensor, bool is_fp4, const char *scale_type)
{
    struct wf_module *module = tensor->module;
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *codes = tensor->codes, *scales;
    if (!take(tensor, "scale", true, &scales) ||
        !wf_module_set_shape_like(module, codes, wf_extents_of(codes).columns << is_fp4,
                                  tensor->error))
        return false;
    const struct wf_json *rows =
        wf_json_at(wf_json_get(tensor->attributes, "shape"), module->rank - 2);
    weight->group_rows = 1;
    weight->group_columns = wf_setting_number(wf_json_get(tensor->attributes, "block_size"));
    weight->codes = is_fp4 ? wf_plane_e2m1(codes) : wf_plane_plain(codes);
    weight->scales = wf_plane_bytes(scales, scale_type);
    if (weight->group_columns == 0 || scales->dtype->block_bytes != 1 ||
        !(is_fp4 ? wf_tensor_is(codes, "U8") : wf_tensor_is_fp8(codes)) ||
        (rows && wf_setting_number(rows) != weight->extents.rows))
        return misfit(tensor);
    return !wf_json_is_true(wf_json_get(tensor->attributes, "is_swizzled_scales")) ||
           wf_module_untile_scales(module, scale_type, tensor->error);
}

static bool describe_mx(const struct torchao *tensor)
{
    const struct wf_json *type = wf_json_get(tensor->attributes, "elem_dtype");
    bool is_fp4 = wf_setting_is(wf_json_get(type, "_data"), "float4_e2m1fn_x2");
    tensor->module->dtype_name = is_fp4 ? "HF_MXFP4" : "FP8_SCALED";
    return describe_blocks(tensor, is_fp4, "F8_E8M0");
}

static bool describe_nvfp4(const struct torchao *tensor)
{
    const struct wf_tensor *global;
    tensor->module->dtype_name = "HF_NVFP4";
    return describe_blocks(tensor, true, "F8_E4M3") &&
           take(tensor, "per_tensor_scale", false, &global) &&
           (!global ||
            wf_module_rescale(tensor->module, wf_plane_plain(global), false, tensor->error));
}

/* One flat run, as in bitsandbytes. Each scale is an I8 over a factor, plus the mean of all. */
static bool describe_nf4(const struct torchao *tensor)
{
    struct wf_module *module = tensor->module;
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *levels, *scales, *factors, *mean;
    if (!take(tensor, "nf4", true, &levels) || !take(tensor, "quantized_scalers", true, &scales) ||
        !take(tensor, "quantization_factor", true, &factors) ||
        !take(tensor, "scaler_mean", true, &mean) || !set_stated_shape(tensor))
        return false;
    uint64_t size = wf_setting_number(wf_json_get(tensor->attributes, "block_size"));
    if (levels->elements != 16 || size == 0)
        return misfit(tensor);
    struct wf_affine quotients = {
        .group_rows = 1,
        .group_columns = wf_setting_number(wf_json_get(tensor->attributes, "scaler_block_size")),
        .scales = wf_plane_plain(factors),
        .divides = true,
    };
    struct wf_affine sums = {.group_rows = 1,
                             .group_columns = UINT64_MAX,
                             .scales = wf_plane_constant(1),
                             .biases = wf_plane_plain(mean)};
    if (!wf_module_group_flat(module, size, scales, &quotients.codes, tensor->error))
        return false;
    quotients.extents = sums.extents = wf_affine_groups(weight);
    module->dtype_name = "TORCHAO_NF4";
    weight->codes = wf_plane_packed(WF_PLANE_ROWS, tensor->codes, 4);
    weight->codes.format.order = WF_ORDER_HIGH_FIRST;
    weight->codes.level_tensor = levels;
    return wf_module_nest(module, quotients, &sums.codes, tensor->error) &&
           wf_module_nest(module, sums, &weight->scales, tensor->error);
}

static const struct {
    const char *names;
    bool (*describe)(const struct torchao *tensor);
} classes[] = {
    {"Float8Tensor Int8Tensor IntxUnpackedToInt8Tensor", describe_bytes},
    {"Int4Tensor", describe_int4},
    {"Int4TilePackedTo4dTensor", describe_tiled},
    {"MXTensor", describe_mx},
    {"NF4Tensor", describe_nf4},
    {"NVFP4Tensor", describe_nvfp4},
};

/* The key lists the pieces, so a missing one is not taken for one that the weight can do without.
 */
static bool check_pieces(const struct torchao *tensor, const struct wf_json *facts)
{
    WF_JSON_EACH(piece, wf_json_get(facts, "_tensor_data_names")) {
        char suffix[32];
        (void)snprintf(suffix, sizeof suffix, "%c%.30s", tensor->separator,
                       wf_json_string(piece).data);
        if (wf_json_is_string(piece) && !wf_module_find(tensor->module, suffix))
            return wf_fail(tensor->error, "its %s is missing", suffix + 1);
    }
    return true;
}

static bool describe(struct wf_module *module, struct wf_str name, char separator,
                     const char *codes, struct wf_error *error)
{
    struct torchao tensor = {module, separator, .error = error};
    const struct wf_key *key = wf_module_use_key(module, name, "");
    if (!key)
        return wf_fail(error, "the header has no key %s", WF_ESCAPED(name));
    const struct wf_json *facts = wf_json_parse(wf_setting_text(key), module->arena, error);
    if (!facts)
        return wf_fail_in(error, "the key %s", WF_ESCAPED(name));
    wf_find_unknown(facts, &wf_known_torchao_key, module->unknown_settings);
    tensor.attributes = wf_json_get(facts, "_data");
    module->name_suffix = "";

    struct wf_str type = wf_json_string(wf_json_get(facts, "_type"));
    for (size_t i = 0; i < WF_COUNT(classes); i++)
        if (wf_matches(type, classes[i].names))
            return take(&tensor, codes, true, &tensor.codes) && check_pieces(&tensor, facts) &&
                   classes[i].describe(&tensor);
    return wf_fail(error, "torchao's %s is not supported", WF_ESCAPED(type));
}

/* Where the underscore after the last dot is, or 0 if there is none. */
static size_t underscore_at(struct wf_str stem)
{
    size_t at = stem.bytes;
    while (at > 0 && stem.data[at - 1] != '.')
        at--;
    return at < stem.bytes && stem.data[at] == '_' ? at : 0;
}

static bool is_flattened(const struct wf_module *module)
{
    return underscore_at(module->stem) > 0;
}

/* The weight is named as the stem is, without that underscore. */
static bool describe_flattened(struct wf_module *module, struct wf_error *error)
{
    struct wf_str stem = module->stem;
    size_t at = underscore_at(stem);
    char *text = wf_arena_copy(module->arena, stem.data, stem.bytes);
    if (!text)
        return wf_fail_memory(error);
    memmove(text + at, text + at + 1, stem.bytes - at - 1);
    struct wf_str name = {text, stem.bytes - 1};
    bool ok = describe(module, name, '_', "qdata", error);
    module->stem = name;
    return ok;
}

static bool is_pickled(const struct wf_module *module)
{
    return wf_module_use_key(module, module->stem, "") != NULL;
}

static bool describe_pickled(struct wf_module *module, struct wf_error *error)
{
    bool is_nf4 = !wf_str_ends_with(module->marker->name.stored, ".qdata");
    return describe(module, module->stem, '.', is_nf4 ? "quantized_data" : "qdata", error);
}

const struct wf_scheme wf_scheme_torchao = {"_qdata", is_flattened, describe_flattened};
const struct wf_scheme wf_scheme_torchao_pickled = {".qdata", is_pickled, describe_pickled};
const struct wf_scheme wf_scheme_torchao_nf4 = {".quantized_data", is_pickled, describe_pickled};
