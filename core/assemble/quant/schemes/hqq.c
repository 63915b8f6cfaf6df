/*
 * HQQ, which needs no config: `.W_q`, `.scale` and `.zero`, and a small tensor for each setting. In
 * a pickle, the settings may be keys instead. The weight is seen as [groups, size] with axis 1, and
 * as [size, groups] with axis 0. Its rows are cut into as many runs as a word has fields.
 */
#include "core/assemble/quant/scheme.h"

#include <stdio.h>

static const struct packing {
    const char *name, *dtype_name;
    uint32_t bits, word_bytes;
} packings[] = {
    {"8bit_u8", "HQQ_8", 8, 1}, {"4bit_u8", "HQQ_4", 4, 1}, {"3bit_32", "HQQ_3", 3, 4},
    {"2bit_u8", "HQQ_2", 2, 1}, {"1bit_u8", "HQQ_1", 1, 1},
};

#define PACKING_BYTES (sizeof "4bit_u8" - 1)

/* The shapes of the pieces repeat what these say, or they only say how the codes were found. */
static const char *const other_settings[] = {
    ".nbits",
    ".group_size",
    ".axis",
    ".unpack_view_dtype",
    ".view_as_float",
    ".quant_scale",
    ".quant_zero",
    ".compute_dtype",
    ".offload_meta",
    ".channel_wise",
    ".optimize",
    ".round_zero",
    ".encoded_state_dict",
    ".stores_quant_config",
};

/* Ordinary attention layers have a parameter `W_q` too. */
static bool is_hqq(const struct wf_module *module)
{
    return wf_module_find(module, ".nbits") || wf_module_find(module, ".zero") ||
           wf_module_use_key(module, module->stem, ".nbits");
}

static const struct packing *take_packing(struct wf_module *module, struct wf_error *error)
{
    const struct wf_key *key = wf_module_use_key(module, module->stem, ".packing");
    struct wf_str name = wf_setting_text(key);
    const struct wf_tensor *piece = NULL;
    char text[PACKING_BYTES];
    if (!key && !wf_module_take(module, ".packing", &piece, error))
        return NULL;
    if (piece && piece->raw_bytes == sizeof text) {
        if (!wf_module_read(module, piece, 0, sizeof text, text, error))
            return NULL;
        name = (struct wf_str){text, sizeof text};
    }
    for (size_t i = 0; i < WF_COUNT(packings); i++)
        if (wf_str_is(name, packings[i].name))
            return &packings[i];
    wf_error_set(error, "its packing is none that HQQ is known to have");
    return NULL;
}

static bool take_shape(struct wf_module *module, struct wf_error *error)
{
    uint32_t rank = 0;
    for (; rank < WF_MAX_RANK; rank++) {
        char suffix[sizeof ".shape.4294967295"];
        (void)snprintf(suffix, sizeof suffix, ".shape.%u", rank);
        const struct wf_key *key = wf_module_use_key(module, module->stem, suffix);
        if (!key || !wf_value_as_natural(&key->value, &module->shape[rank]))
            break;
    }
    return rank > 0 ? wf_module_set_shape(module, module->shape, rank, error)
                    : wf_module_take_shape(module, ".shape", error);
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales, *zeros, *setting;
    const struct packing *packing;
    if (!wf_module_take(module, ".W_q", &codes, error) ||
        !wf_module_take(module, ".scale", &scales, error) ||
        !wf_module_take(module, ".zero", &zeros, error) ||
        !(packing = take_packing(module, error)) || !take_shape(module, error))
        return false;
    for (size_t i = 0; i < WF_COUNT(other_settings); i++)
        if (!wf_module_take_optional(module, other_settings[i], &setting, error))
            return false;

    struct wf_affine *weight = &module->weight;
    uint64_t elements = weight->extents.matrices * weight->extents.rows * weight->extents.columns;
    uint64_t groups = scales->elements, size = elements / groups;
    bool by_column = wf_extents_of(scales).columns > 1;
    uint64_t columns = by_column ? groups : groups > 1 ? size : weight->extents.columns;
    uint64_t fields = 8 * packing->word_bytes / packing->bits;
    if (elements % groups != 0 || codes->rank != 2 ||
        codes->shape[1] * codes->dtype->block_bytes != columns * packing->word_bytes ||
        codes->shape[0] != wf_divide_up(elements / columns, fields))
        return wf_fail(error, "%s does not fit its shape and its scales",
                       WF_ESCAPED(codes->name.stored));

    module->dtype_name = packing->dtype_name;
    weight->codes = wf_plane_packed(WF_PLANE_FIELDS, codes, packing->bits);
    weight->codes.high_first = true;
    if (!by_column)
        return wf_module_group_flat(module, size, scales, &weight->scales, error) &&
               wf_module_group_flat(module, size, zeros, &weight->zeros, error);
    weight->extents = (struct wf_extents){1, size, groups};
    weight->group_rows = size;
    weight->group_columns = 1;
    weight->scales = wf_plane_plain(scales);
    weight->zeros = wf_plane_plain(zeros);
    return true;
}

const struct wf_scheme wf_scheme_hqq = {".W_q", is_hqq, describe};
