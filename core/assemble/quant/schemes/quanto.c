/*
 * Quanto, which needs no config. With 8 bits, `.weight._data` has the weight's shape. With 4 or 2,
 * the weight is seen as a row for each group, and `.weight._data._data` holds those rows cut into
 * as many runs as a byte has fields. `.weight._scale` and `.weight._shift` have one number a row.
 */
#include "core/assemble/quant/scheme.h"

static bool describe_bytes(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales;
    if (!wf_module_take(module, ".weight._data", &codes, error) ||
        !wf_module_take(module, ".weight._scale", &scales, error) ||
        !wf_module_set_shape(module, codes->shape, codes->rank, error))
        return false;
    bool is_fp8 = wf_tensor_is_fp8(codes);
    bool is_by_row = scales->rank == codes->rank && codes->rank > 0 &&
                     scales->shape[0] == codes->shape[0] && scales->elements == codes->shape[0];
    if (!(is_fp8 || wf_tensor_is(codes, "I8")) || !(is_by_row || scales->elements == 1))
        return wf_fail(error, "of Quanto's 8 bits, only I8 and FP8 with a scale for each row or "
                              "for all are supported");
    module->dtype_name = is_fp8 ? "FP8_SCALED" : "INT8_SCALED";
    uint64_t size = codes->elements / scales->elements;
    return wf_module_group_flat(module, size, scales, &module->weight.scales, error) &&
           wf_module_group_flat(module, size, codes, &module->weight.codes, error);
}

/* The layers of a language model that read the hidden state, and those that write it. */
static const char readers[] = "*.self_attn.q_proj *.self_attn.k_proj *.self_attn.v_proj "
                              "*.self_attn.qkv_proj *.mlp.gate_proj *.mlp.up_proj "
                              "*.mlp.gate_up_proj lm_head";
static const char writers[] = "*.self_attn.o_proj *.mlp.down_proj";

/* Quanto records no shape, so the number of rows must follow from the bias or the config. */
static uint64_t find_rows(const struct wf_module *module, uint64_t elements)
{
    const struct wf_tensor *bias = wf_module_find(module, ".bias");
    if (wf_matches(module->path, "*conv* *patch_embed*"))
        return 0;
    if (bias)
        return bias->elements;
    uint64_t hidden = module->settings->hidden_size;
    if (hidden == 0 || elements % hidden != 0)
        return 0;
    if (wf_matches(module->path, readers))
        return elements / hidden;
    return wf_matches(module->path, writers) ? hidden : 0;
}

static bool set_shape(struct wf_module *module, const struct wf_tensor *codes, uint64_t groups,
                      struct wf_error *error)
{
    /* Quanto's layers have groups of 32, 64, 96 or 128, or else one for each row. */
    uint64_t size = codes->elements / codes->shape[0], elements;
    if (codes->rank != 2 || size % 32 != 0 || size > 128) {
        memcpy(module->shape, codes->shape, codes->rank * sizeof *codes->shape);
        module->shape[0] = groups;
        return wf_module_set_shape(module, module->shape, codes->rank, error);
    }
    uint64_t rows = wf_multiply(groups, size, &elements) ? find_rows(module, elements) : 0;
    if (rows == 0 || groups % rows != 0)
        return wf_fail(error, "Quanto does not record its shape, and no bias or config tells it");
    return wf_module_set_shape(module, (uint64_t[]){rows, elements / rows}, 2, error);
}

/* A shift is a zero point if it is an integer. A float is subtracted after the scale. */
static bool apply_shifts(struct wf_module *module, uint64_t size, const struct wf_tensor *shifts,
                         struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    if (shifts->dtype->number != WF_NUMBER_FLOAT)
        return wf_module_group_flat(module, size, shifts, &weight->zeros, error);
    struct wf_affine negated = {.group_rows = 1, .group_columns = UINT64_MAX};
    if (!wf_module_group_flat(module, size, shifts, &negated.codes, error))
        return false;
    negated.extents = wf_affine_groups(weight);
    negated.scales = wf_plane_constant(-1);
    return wf_module_nest(module, negated, &weight->biases, error);
}

static bool describe_packed(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales, *shifts;
    if (!wf_module_take(module, ".weight._data._data", &codes, error) ||
        !wf_module_take(module, ".weight._scale", &scales, error) ||
        !wf_module_take(module, ".weight._shift", &shifts, error))
        return false;
    uint64_t groups = scales->elements, rows = codes->rank >= 2 ? codes->shape[0] : 0;
    bool has_4_bits = rows == wf_divide_up(groups, 2), has_2_bits = rows == wf_divide_up(groups, 4);
    if (!wf_tensor_is(codes, "U8") || rows == 0 || has_4_bits == has_2_bits ||
        scales->rank != codes->rank || scales->shape[0] != groups)
        return wf_fail(error, "its pieces do not have the shapes of Quanto's 4 or 2 bits");

    uint64_t size = codes->elements / rows;
    module->dtype_name = has_4_bits ? "QUANTO_4" : "QUANTO_2";
    module->weight.codes = wf_plane_packed(WF_PLANE_FIELDS, codes, has_4_bits ? 4 : 2);
    return set_shape(module, codes, groups, error) &&
           wf_module_group_flat(module, size, scales, &module->weight.scales, error) &&
           apply_shifts(module, size, shifts, error);
}

const struct wf_scheme wf_scheme_quanto = {".weight._data", NULL, describe_bytes};
const struct wf_scheme wf_scheme_quanto_packed = {".weight._data._data", NULL, describe_packed};
