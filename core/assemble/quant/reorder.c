#include "core/assemble/quant/reorder.h"

#include "core/ops/strided.h"

#include <inttypes.h>

#define TILE_ROWS 128
#define TILE_COLUMNS 4

static const struct wf_tensor *misfit(const struct wf_tensor *piece, struct wf_error *error)
{
    wf_error_set(error, "%s does not fit the other pieces", WF_ESCAPED(piece->name.stored));
    return NULL;
}

static const struct wf_tensor *gather(struct wf_model *model, const struct wf_tensor *piece,
                                      const struct wf_dtype *dtype, struct wf_item_order order,
                                      uint64_t rows, struct wf_error *error)
{
    uint64_t items = 1, last = 0, reach;
    for (struct wf_axis *axis = order.axes; axis < order.axes + order.rank; axis++) {
        if (axis->extent == 0 || !wf_multiply(items, axis->extent, &items) ||
            !wf_multiply(axis->extent - 1, axis->step_bytes, &reach) || !wf_add(last, reach, &last))
            return misfit(piece, error);
        axis->step_bytes *= dtype->block_bytes;
    }
    if (last >= piece->raw_bytes / dtype->block_bytes || rows == 0 || items % rows != 0)
        return misfit(piece, error);
    struct wf_tensor *matrix = wf_strided_new(
        model, (struct wf_strided){piece, dtype->block_bytes, order.rank, order.axes},
        (uint64_t[]){rows, items / rows}, 2, error);
    if (matrix)
        matrix->dtype = dtype;
    return matrix;
}

const struct wf_tensor *wf_reorder(struct wf_model *model, const struct wf_tensor *piece,
                                   struct wf_item_order order, uint64_t rows,
                                   struct wf_error *error)
{
    return piece ? gather(model, piece, piece->dtype, order, rows, error) : NULL;
}

const struct wf_tensor *wf_reorder_bytes(struct wf_model *model, const struct wf_tensor *piece,
                                         struct wf_item_order order, uint64_t rows,
                                         struct wf_error *error)
{
    const struct wf_dtype *byte = wf_dtype_of_safetensors(wf_str_of("U8"));
    return piece ? gather(model, piece, byte, order, rows, error) : NULL;
}

const struct wf_tensor *wf_crop(struct wf_model *model, const struct wf_tensor *piece,
                                uint64_t rows, uint64_t columns, struct wf_error *error)
{
    if (!piece)
        return NULL;
    if (piece->rank != 2 || piece->shape[0] < rows || piece->shape[1] < columns)
        return misfit(piece, error);
    return wf_reorder(model, piece,
                      (struct wf_item_order){2, {{rows, piece->shape[1]}, {columns, 1}}}, rows,
                      error);
}

struct wf_plane wf_plane_span_8(const struct wf_tensor *bytes)
{
    struct wf_plane plane = wf_plane_packed(WF_PLANE_ROWS, bytes, 4);
    plane.format.order = WF_ORDER_SPAN_8;
    return plane;
}

bool wf_fills_tiles(struct wf_extents extents)
{
    return extents.rows % TILE_ROWS == 0 && extents.columns % TILE_COLUMNS == 0;
}

/* Tiles of 128 x 4 follow each other in rows, with (r, c) at r % 32 * 16 + r / 32 * 4 + c. */
bool wf_module_untile_scales(struct wf_module *module, const char *type, struct wf_error *error)
{
    const struct wf_tensor *tiles = module->weight.scales.tensor;
    struct wf_extents groups = wf_affine_groups(&module->weight);
    uint64_t down = wf_divide_up(groups.rows, TILE_ROWS);
    uint64_t across = wf_divide_up(groups.columns, TILE_COLUMNS);
    const uint64_t padded[] = {down * TILE_ROWS, across * TILE_COLUMNS};
    if (module->rank != 2 || tiles->elements % padded[0] != 0 ||
        tiles->elements / padded[0] != padded[1] ||
        !(wf_tensor_is(tiles, type) || wf_tensor_is(tiles, "U8")))
        return wf_fail(error, "%s does not fit: expected %" PRIu64 " x %" PRIu64 " of %s",
                       WF_ESCAPED(tiles->name.stored), padded[0], padded[1], type);

    /* The four scales of a row in one tile move as one word. */
    const uint64_t tile_words = TILE_ROWS;
    const struct wf_item_order in_rows = {
        4, {{down, across * tile_words}, {4, 1}, {32, 4}, {across, tile_words}}};
    const struct wf_tensor *words = gather(
        module->model, tiles, wf_dtype_of_safetensors(wf_str_of("U32")), in_rows, padded[0], error);
    const struct wf_item_order cropped = {2, {{groups.rows, padded[1]}, {groups.columns, 1}}};
    module->weight.scales =
        wf_plane_bytes(wf_reorder_bytes(module->model, words, cropped, groups.rows, error), type);
    return module->weight.scales.tensor != NULL;
}
