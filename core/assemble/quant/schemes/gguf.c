/*
 * GGUF: llama.cpp multiplies a `.weight` of any type by its `.scale`, which has one number, or one
 * for each expert. Its converter writes them for NVFP4 and F8_E4M3.
 */
#include "core/assemble/quant/scheme.h"

bool wf_is_router_scale(const struct wf_model *model, struct wf_str name)
{
    return wf_str_is(model->architecture, "gemma4") &&
           wf_matches(name, "*.ffn_gate_inp.scale *.ffn_down_exps.scale");
}

static bool is_scaled(const struct wf_module *module)
{
    const struct wf_tensor *weight = module->marker;
    const struct wf_tensor *scale = weight->in_gguf ? wf_module_find(module, ".scale") : NULL;
    if (!scale || !weight->has_f32)
        return false;
    /* Other programs than llama.cpp have other names, and may mean something else by `.scale`. */
    return wf_tensor_is(weight, "NVFP4") || wf_tensor_is(weight, "F8_E4M3") ||
           (wf_matches(module->path, "blk.* output") &&
            !wf_is_router_scale(module->model, scale->name.stored));
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *unscaled, *scales;
    if (!wf_module_take(module, ".weight", &unscaled, error) ||
        !wf_module_take(module, ".scale", &scales, error) ||
        !wf_module_set_shape(module, unscaled->shape, unscaled->rank, error))
        return false;
    struct wf_affine *weight = &module->weight;
    module->dtype_name = unscaled->dtype_name;
    weight->group_rows = weight->group_columns = UINT64_MAX;
    weight->codes = wf_plane_plain(unscaled);
    weight->scales = wf_plane_plain(scales);
    if (scales->elements == 1)
        wf_module_set_one_group(module);
    return true;
}

const struct wf_scheme wf_scheme_gguf = {".weight", is_scaled, describe};
