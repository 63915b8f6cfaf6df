/* BitNet: `.weight` is U8 [O/4, I]. Bits 2i and 2i + 1 of row r hold row i * O/4 + r, plus 1. */
#include "core/assemble/quant/scheme.h"

#define CODES_PER_BYTE 4

static bool is_bitnet(const struct wf_module *module)
{
    return wf_str_is(module->settings->method, "bitnet") && wf_tensor_is(module->marker, "U8");
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_json *layer = WF_SETTING(&module->settings->main, "linear_class");
    bool multiplies = wf_setting_is(layer, "autobitlinear");
    if (layer && !multiplies && !wf_setting_is(layer, "bitlinear"))
        return wf_fail(error, "BitNet's linear_class \"%s\" is not supported",
                       WF_ESCAPED(wf_json_string(layer)));

    const struct wf_tensor *codes, *scale;
    if (!wf_module_take(module, ".weight", &codes, error) ||
        !wf_module_take(module, ".weight_scale", &scale, error))
        return false;
    if (codes->rank != 2)
        return wf_fail(error, "%s is not a matrix", WF_ESCAPED(codes->name.stored));
    const uint64_t shape[] = {codes->shape[0] * CODES_PER_BYTE, codes->shape[1]};
    if (!wf_module_set_shape(module, shape, 2, error))
        return false;

    /* Each quarter of the weight counts as one long row. */
    const struct wf_tensor *bytes =
        wf_model_new_view(module->model, codes, &codes->elements, 1, error);
    module->dtype_name = "BITNET";
    module->weight = (struct wf_affine){
        .extents = {1, CODES_PER_BYTE, codes->elements},
        .group_rows = UINT64_MAX,
        .group_columns = UINT64_MAX,
        .codes = wf_plane_packed(WF_PLANE_FIELDS, bytes, 2),
        .zeros = wf_plane_constant(1.0F),
        .scales = wf_plane_plain(scale),
        .divides = !multiplies,
    };
    return bytes != NULL;
}

const struct wf_scheme wf_scheme_bitnet = {".weight", is_bitnet, describe};
