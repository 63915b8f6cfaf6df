/* gpt-oss: blocks are U8 [..., O, I/32, 16] of E2M1 pairs, and scales U8 [..., O, I/32] of E8M0. */
#include "core/assemble/quant/scheme.h"

#define GROUP_SIZE 32
#define GROUP_BYTES 16

static bool is_mxfp4(const struct wf_module *module)
{
    const struct wf_tensor *blocks = module->marker;
    return wf_tensor_is(blocks, "U8") && blocks->rank >= 3 &&
           blocks->shape[blocks->rank - 1] == GROUP_BYTES;
}

/* The blocks of each row as one run of 32-bit words. */
static const struct wf_tensor *as_words(struct wf_model *model, const struct wf_tensor *blocks,
                                        struct wf_error *error)
{
    uint64_t shape[WF_MAX_RANK];
    memcpy(shape, blocks->shape, blocks->rank * sizeof *shape);
    shape[blocks->rank - 2] *= GROUP_BYTES / sizeof(uint32_t);
    struct wf_tensor *words = wf_model_new_view(model, blocks, shape, blocks->rank - 1, error);
    if (words)
        words->dtype = wf_dtype_of_safetensors(wf_str_of("U32"));
    return words;
}

/* As OpenAI's code shapes it: [..., O, I]. */
static bool describe(struct wf_module *module, const char *blocks_suffix, const char *scales_suffix,
                     struct wf_error *error)
{
    const struct wf_tensor *blocks, *scales;
    if ((module->settings->method.bytes > 0 && !wf_module_need_method(module, "mxfp4", error)) ||
        !wf_module_take(module, blocks_suffix, &blocks, error) ||
        !wf_module_take(module, scales_suffix, &scales, error))
        return false;
    if (!wf_tensor_is(scales, "U8") && !wf_tensor_is(scales, "F8_E8M0"))
        return wf_fail(error, "%s is %s where U8 is expected", WF_ESCAPED(scales->name.stored),
                       scales->dtype_name);
    const struct wf_tensor *words = as_words(module->model, blocks, error);
    if (!words)
        return false;

    struct wf_affine *weight = &module->weight;
    module->dtype_name = "HF_MXFP4";
    module->name_suffix = "";
    weight->group_rows = 1;
    weight->group_columns = GROUP_SIZE;
    weight->codes = wf_plane_e2m1(words);
    weight->scales = wf_plane_bytes(scales, "F8_E8M0");
    return wf_module_set_shape_like(module, words, wf_extents_of(words).columns * 8, error);
}

static bool describe_openai(struct wf_module *module, struct wf_error *error)
{
    return describe(module, ".blocks", ".scales", error);
}

/* transformers exchanges the last two axes. */
static bool describe_transformers(struct wf_module *module, struct wf_error *error)
{
    struct wf_affine *weight = &module->weight;
    if (!describe(module, "_blocks", "_scales", error))
        return false;
    weight->group_rows = GROUP_SIZE;
    weight->group_columns = 1;
    weight->codes.storage = WF_PLANE_COLUMNS;
    weight->codes.transposed = weight->scales.transposed = true;
    module->shape[module->rank - 2] = weight->extents.columns;
    module->shape[module->rank - 1] = weight->extents.rows;
    return wf_module_set_shape(module, module->shape, module->rank, error);
}

const struct wf_scheme wf_scheme_mxfp4_openai = {".blocks", is_mxfp4, describe_openai};
const struct wf_scheme wf_scheme_mxfp4_transformers = {"_blocks", is_mxfp4, describe_transformers};
