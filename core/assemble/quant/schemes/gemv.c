/*
 * AWQ's GEMV layouts, of 4 bits. For O rows, I columns, and the groups padded to n:
 *
 *                  .qweight                .scales   .qzeros
 *     GEMV         I32 [O, I/8]            [O, n]    I32 [O, n/8]
 *     GEMV_FAST    I16 [O/4, I], shuffled  [n, O]    [n, O], each -zero * scale
 *
 * llm-awq writes the second, and calls the last piece `.scaled_zeros`.
 */
#include "core/assemble/quant/reorder.h"

#define TILE_ROWS 4
#define TILE_COLUMNS 64

/* The kernels load the zero points of 1,024 columns, or of eight groups, at once. */
static uint64_t padded_groups(const struct wf_affine *weight)
{
    uint64_t size = wf_min(weight->group_columns, 128);
    return wf_round_up(wf_affine_groups(weight).columns, 8 * (128 / size));
}

static bool set_shape(struct wf_module *module, uint64_t rows, uint64_t columns,
                      struct wf_error *error)
{
    const struct wf_json *size = WF_SETTING(&module->settings->main, "group_size", "q_group_size");
    struct wf_affine *weight = &module->weight;
    const struct wf_tensor *scales = module->pieces[1];
    weight->group_rows = 1;
    weight->group_columns = wf_min(wf_setting_group_size(size), columns);
    if (!wf_module_set_shape(module, (uint64_t[]){rows, columns}, 2, error))
        return false;
    return (weight->group_columns > 0 && scales->elements % rows == 0 &&
            scales->elements / rows == padded_groups(weight)) ||
           wf_fail(error, "%s does not fit the config's group_size",
                   WF_ESCAPED(scales->name.stored));
}

static bool describe_plain(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes = module->pieces[0], *scales = module->pieces[1], *zeros;
    uint64_t rows = codes->shape[0];
    if (!wf_module_take(module, ".qzeros", &zeros, error) ||
        !set_shape(module, rows, codes->shape[1] * 8, error))
        return false;
    if (!wf_tensor_is(zeros, "I32") || zeros->elements * 8 != scales->elements)
        return wf_fail(error, "%s does not fit", WF_ESCAPED(zeros->name.stored));

    struct wf_affine *weight = &module->weight;
    uint64_t groups = wf_affine_groups(weight).columns;
    weight->codes = wf_plane_packed(WF_PLANE_ROWS, codes, 4);
    weight->scales = wf_plane_plain(wf_crop(module->model, scales, rows, groups, error));
    weight->zeros = wf_plane_packed(
        WF_PLANE_ROWS, wf_crop(module->model, zeros, rows, wf_divide_up(groups, 8), error), 4);
    return weight->scales.tensor && weight->zeros.tensor;
}

static bool describe_fast(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes = module->pieces[0], *scales = module->pieces[1], *biases;
    const char *suffix = wf_module_find(module, ".scaled_zeros") ? ".scaled_zeros" : ".qzeros";
    uint64_t rows = codes->shape[0] * TILE_ROWS, columns = codes->shape[1];
    if (!wf_module_take(module, suffix, &biases, error) || !set_shape(module, rows, columns, error))
        return false;
    if (columns % TILE_COLUMNS != 0 || biases->elements != scales->elements)
        return wf_fail(error, "its pieces do not have the shapes of AWQ's GEMV_FAST");

    /* Row r and column 32a + 16h + 2j + p of a tile are in byte 32r + 16a + 4j + 2p + h. */
    const struct wf_item_order order = {7,
                                        {{rows / TILE_ROWS, columns * 2},
                                         {TILE_ROWS, 32},
                                         {columns / TILE_COLUMNS, 128},
                                         {2, 16},
                                         {2, 1},
                                         {4, 4},
                                         {2, 2}}};
    struct wf_affine *weight = &module->weight;
    uint64_t groups = wf_affine_groups(weight).columns;
    weight->codes = wf_plane_span_8(wf_reorder_bytes(module->model, codes, order, rows, error));
    weight->scales = wf_plane_plain(wf_crop(module->model, scales, groups, rows, error));
    weight->biases = wf_plane_plain(wf_crop(module->model, biases, groups, rows, error));
    weight->scales.transposed = weight->biases.transposed = true;
    return weight->codes.tensor && weight->scales.tensor && weight->biases.tensor;
}

static bool is_gemv(const struct wf_module *module)
{
    return wf_matches(wf_json_string(wf_awq_version(module->settings)), "gemv gemv_fast llm-awq");
}

static bool describe(struct wf_module *module, struct wf_error *error)
{
    const struct wf_tensor *codes, *scales;
    if (!wf_module_take(module, ".qweight", &codes, error) ||
        !wf_module_take(module, ".scales", &scales, error))
        return false;
    bool is_fast = wf_tensor_is(codes, "I16");
    if (wf_setting_number(WF_SETTING(&module->settings->main, "bits", "w_bit")) != 4 ||
        codes->rank != 2 || !(is_fast || wf_tensor_is(codes, "I32")))
        return wf_fail(error, "of AWQ, only matrices of 4 bits are supported");
    module->dtype_name = "AWQ_4";
    return (is_fast ? describe_fast : describe_plain)(module, error) &&
           wf_module_restore_axes(module, false, error);
}

const struct wf_scheme wf_scheme_awq_gemv = {".qweight", is_gemv, describe};
