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

    struct wf_affine *weight = &module->weight;
    module->dtype_name = "BITNET";
    wf_module_set_one_group(module);
    weight->codes = wf_plane_packed(WF_PLANE_FIELDS, codes, 2);
    weight->zeros = wf_plane_constant(1.0F);
    weight->scales = wf_plane_plain(scale);
    weight->divides = !multiplies;
    return true;
}

const struct wf_scheme wf_scheme_bitnet = {".weight", is_bitnet, describe};
