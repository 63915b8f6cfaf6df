/*
 * A read adds its own range of a product to that of the base. It borrows the factors from the
 * cache in panels: runs of rows or of columns, decoded and packed as the kernel wants them.
 */
#include "core/combine/lora/low_rank.h"

#include "core/dtypes/product.h"

#include <stdlib.h>

/* Panels of columns are the larger, since every row needs all of them. */
#define ROW_PANEL_FLOATS ((size_t)16384)
#define COLUMN_PANEL_FLOATS ((size_t)65536)

struct side {
    struct wf_factor factor;
    size_t rank;
    size_t width;        /* of a strip: a panel is [strip][k][width] */
    size_t panel_extent; /* of all but the last of each matrix; whole strips */
    uint64_t cache_owner;
};

struct sum {
    struct side rows;
    struct side columns;
    float scale;
    bool has_base;
};

struct panel {
    const struct wf_decoder *decoder;
    const struct side *side;
    uint64_t matrix; /* in the stack */
    uint64_t first;
    size_t extent;
};

/* Leaves the panel's values in `stored`, in the factor's own order. */
static bool read_panel(const struct panel *panel, float *stored, struct wf_error *error)
{
    const struct wf_factor *factor = &panel->side->factor;
    size_t rank = panel->side->rank;
    uint64_t start = panel->matrix * factor->extent * rank;
    if (!factor->is_rank_first || panel->extent == factor->extent)
        return wf_input_read_f32(panel->decoder, factor->tensor, start + panel->first * rank,
                                 panel->extent * rank, stored, error);
    for (size_t k = 0; k < rank; k++)
        if (!wf_input_read_f32(panel->decoder, factor->tensor,
                               start + k * factor->extent + panel->first, panel->extent,
                               stored + k * panel->extent, error))
            return false;
    return true;
}

static void pack_panel(const struct panel *panel, const float *stored, float *packed)
{
    const struct side *side = panel->side;
    size_t k_step = side->factor.is_rank_first ? panel->extent : 1;
    size_t i_step = side->factor.is_rank_first ? 1 : side->rank;
    for (size_t strip = 0; strip < panel->extent; strip += side->width)
        for (size_t k = 0; k < side->rank; k++)
            for (size_t i = strip; i < strip + side->width; i++)
                *packed++ = i < panel->extent ? stored[k * k_step + i * i_step] : 0;
}

static bool fill_panel(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct panel *panel = request->context;
    if (panel->side->width == 1 && !panel->side->factor.is_rank_first)
        return read_panel(panel, data, error);
    float *stored = malloc(request->bytes);
    bool ok = stored ? read_panel(panel, stored, error) : wf_fail_memory(error);
    if (ok)
        pack_panel(panel, stored, data);
    free(stored);
    return ok;
}

/* Borrows the panel that has `index` in it, and completes its description. */
static const float *get_panel(struct panel *panel, uint64_t index, struct wf_error *error)
{
    const struct side *side = panel->side;
    panel->first = index - index % side->panel_extent;
    panel->extent = (size_t)wf_min(side->panel_extent, side->factor.extent - panel->first);
    struct wf_chunk_request request = {
        .owner = side->cache_owner,
        .index = panel->matrix * side->factor.extent + panel->first,
        .bytes = (size_t)wf_round_up(panel->extent, side->width) * side->rank * sizeof(float),
        .fill = fill_panel,
        .context = panel,
        .cancel = panel->decoder->cancel,
    };
    return wf_cache_get(panel->decoder->cache, &request, error);
}

/* Adds the columns from `first` to `end`. All of `product` is set but its right matrix. */
static bool add_block(const struct wf_decoder *decoder, const struct sum *sum, uint64_t matrix,
                      struct wf_product product, uint64_t first, uint64_t end,
                      struct wf_error *error)
{
    struct panel panel = {.decoder = decoder, .side = &sum->columns, .matrix = matrix};
    for (size_t taken; first < end; first += taken, product.out += taken) {
        product.right = get_panel(&panel, first, error);
        if (!product.right)
            return false;
        taken = (size_t)(wf_min(end, panel.first + panel.extent) - first);
        wf_product_add(decoder->simd, product, (size_t)(first - panel.first), taken);
        wf_cache_put(decoder->cache, product.right);
    }
    return true;
}

static bool read_product(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct sum *sum = tensor->op_data;
    if (!sum->has_base)
        memset(out, 0, count * sizeof *out);
    else if (!wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error))
        return false;

    uint64_t columns = sum->columns.factor.extent;
    for (size_t taken; count > 0; first += taken, count -= taken, out += taken) {
        uint64_t row = first / columns % sum->rows.factor.extent;
        uint64_t column = first % columns;
        struct panel panel = {.decoder = decoder,
                              .side = &sum->rows,
                              .matrix = first / columns / sum->rows.factor.extent};
        const float *left = get_panel(&panel, row, error);
        if (!left)
            return false;

        /* A block is a part of one row, or the whole rows that this panel has. */
        size_t width = (size_t)wf_min(count, columns - column);
        size_t rows =
            width < columns ? 1 : (size_t)wf_min(count / columns, panel.first + panel.extent - row);
        struct wf_product product = {.left = left + (row - panel.first) * sum->rows.rank,
                                     .rank = sum->rows.rank,
                                     .scale = sum->scale,
                                     .out = out,
                                     .out_stride = width,
                                     .rows = rows};
        bool ok = add_block(decoder, sum, panel.matrix, product, column, column + width, error);
        wf_cache_put(decoder->cache, left);
        if (!ok)
            return false;
        taken = rows * width;
    }
    return true;
}

static struct side side_of(struct wf_factor factor, size_t rank, size_t width, size_t floats)
{
    return (struct side){factor, rank, width, (size_t)wf_round_up(floats / rank, width),
                         wf_cache_new_owner()};
}

struct wf_tensor *wf_low_rank_new(struct wf_model *model, const struct wf_tensor *like,
                                  const struct wf_tensor *base, const struct wf_low_rank *product,
                                  struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_product};
    const struct wf_tensor *inputs[] = {base, product->rows.tensor, product->columns.tensor};
    struct sum sum = {
        side_of(product->rows, product->rank, 1, ROW_PANEL_FLOATS),
        side_of(product->columns, product->rank, WF_STRIP_COLUMNS, COLUMN_PANEL_FLOATS),
        product->scale,
        base != NULL,
    };
    return wf_computed_new(model, like, &op, &sum, sizeof sum, inputs + !base,
                           WF_COUNT(inputs) - !base, error);
}
