/*
 * torchao in safetensors: the weight M.P is M._P_qdata, M._P_scale and perhaps M._P_zero_point.
 * The header key M.P holds JSON with its class and the shape of a group.
 */
#include "core/assemble/quant/scheme.h"

/* Where the underscore after the last dot is, or 0 if there is none. */
static size_t underscore_at(struct wf_str stem)
{
    size_t at = stem.bytes;
    while (at > 0 && stem.data[at - 1] != '.')
        at--;
    return at < stem.bytes && stem.data[at] == '_' ? at : 0;
}

static bool is_torchao(const struct wf_module *module)
{
    return underscore_at(module->stem) > 0;
}

/* Leaves the stem without that underscore, as the weight is named. */
static bool rename_stem(struct wf_module *module, struct wf_error *error)
{
    struct wf_str stem = module->stem;
    size_t at = underscore_at(stem);
    char *name = wf_arena_copy(module->arena, stem.data, stem.bytes);
    if (!name)
        return wf_fail_memory(error);
    memmove(name + at, name + at + 1, stem.bytes - at - 1);
    module->stem = (struct wf_str){name, stem.bytes - 1};
    module->name_suffix = "";
    return true;
}

static bool set_groups(struct wf_module *module, const struct wf_json *block,
                       struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    if (weight->scales.tensor->elements == 1) {
        wf_module_set_one_group(module);
        return true;
    }
    bool within_matrix = module->rank >= 2 && wf_json_count(block) == module->rank;
    for (uint32_t i = 0; within_matrix && i + 2 < module->rank; i++)
        within_matrix = wf_setting_number(wf_json_at(block, i)) == 1;
    if (!within_matrix)
        return wf_fail(error, "its block_size is missing, or spans several matrices");
    weight->group_rows = wf_setting_number(wf_json_at(block, module->rank - 2));
    weight->group_columns = wf_setting_number(wf_json_at(block, module->rank - 1));
    return true;
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales, *zeros;
    if (!wf_module_take(module, "_qdata", &codes, error) ||
        !wf_module_take(module, "_scale", &scales, error) ||
        !wf_module_take_optional(module, "_zero_point", &zeros, error) ||
        !wf_module_set_shape(module, codes->shape, codes->rank, error) ||
        !rename_stem(module, error))
        return false;
    const struct wf_key *key = wf_module_use_key(module, module->stem, "");
    if (!key)
        return wf_fail(error, "the header has no key %s", WF_ESCAPED(module->stem));
    const struct wf_json *facts = wf_json_parse(wf_setting_text(key), module->arena, error);
    if (!facts)
        return wf_fail_in(error, "the key %s", WF_ESCAPED(module->stem));

    struct wf_str type = wf_json_string(wf_json_get(facts, "_type"));
    bool is_fp8 = wf_str_is(type, "Float8Tensor") && wf_tensor_is_fp8(codes);
    if (!is_fp8 &&
        !(wf_matches(type, "Int8Tensor IntxUnpackedToInt8Tensor") && wf_tensor_is(codes, "I8")))
        return wf_fail(error, "torchao's %s of %s is not supported", WF_ESCAPED(type),
                       codes->dtype_name);
    WF_JSON_EACH(piece, wf_json_get(facts, "_tensor_data_names"))
        if (!zeros && wf_setting_is(piece, "zero_point"))
            return wf_fail(error, "its zero_point is missing");
    wf_doubts_check_object(module->doubts, facts, &wf_known_torchao_key);

    module->dtype_name = is_fp8 ? "FP8_SCALED" : "INT8_SCALED";
    module->weight.codes = wf_plane_plain(codes);
    module->weight.scales = wf_plane_plain(scales);
    if (zeros)
        module->weight.zeros = wf_plane_plain(zeros);
    return set_groups(module, wf_json_get(wf_json_get(facts, "_data"), "block_size"), error);
}

const struct wf_scheme wf_scheme_torchao = {"_qdata", is_torchao, describe};
