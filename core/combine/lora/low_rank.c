/*
 * A read adds its own range of a product to that of the base. It borrows the factors from the
 * cache in panels: runs of rows or of columns, decoded and packed as the kernel wants them.
 *
 * Each row needs all the panels of columns. If those are large, a read of a few rows spends its
 * time fetching them. So a band of many rows is then computed at once, and the cache keeps that.
 */
#include "core/combine/lora/low_rank.h"

#include "core/dtypes/product.h"

#include <stdlib.h>

/* Panels of columns are the larger, so that each row of a factor is read in long runs. */
#define ROW_PANEL_FLOATS ((size_t)16384)
#define COLUMN_PANEL_FLOATS ((size_t)65536)
#define MAX_PANEL_FLOATS ((size_t)1 << 19)
#define WANTED_RUN_FLOATS ((size_t)2048)

/* This much of a panel stays in the processor's cache while all the rows pass over it. */
#define BLOCK_FLOATS ((size_t)65536)

/* This many rows of a factor are packed at once, so that each strip gets a long write. */
#define STAGED_ROWS 16

/* Bands are used if the panels of columns are larger than this. */
#define LARGE_FACTOR_BYTES (2 * WF_MIB)
#define MIN_BAND_FLOATS ((size_t)1 << 17)
#define MAX_BAND_FLOATS ((size_t)1 << 21)
#define MIN_BANDS_IN_CACHE 16

/* Only a read that touches one of these evenly spaced marks computes a band, as in strided.c. */
#define MARKS_IN_BAND 8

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
    uint64_t first;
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

/* Packs `count` values of k from `k` on. The steps tell where they lie in `stored`. */
static void pack(const struct panel *panel, const float *stored, size_t k_step, size_t i_step,
                 size_t k, size_t count, float *packed)
{
    size_t width = panel->side->width;
    for (size_t strip = 0; strip < panel->extent; strip += width) {
        float *to = packed + strip * panel->side->rank + k * width;
        bool is_run = i_step == 1 && width == WF_STRIP_COLUMNS && strip + width <= panel->extent;
        for (size_t j = 0; j < count; j++, to += width)
            if (is_run)
                memcpy(to, stored + j * k_step + strip, WF_STRIP_COLUMNS * sizeof *to);
            else
                for (size_t i = strip; i < strip + width; i++)
                    to[i - strip] = i < panel->extent ? stored[j * k_step + i * i_step] : 0;
    }
}

static bool fill_panel(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct panel *panel = request->context;
    const struct wf_factor *factor = &panel->side->factor;
    size_t rank = panel->side->rank;
    uint64_t start = panel->matrix * factor->extent * rank;
    struct wf_decoder decoder = *panel->decoder;
    decoder.scan = NULL; /* a scan's share of the weight is not the same share of a factor */
    if (panel->side->width == 1 && !factor->is_rank_first)
        return wf_input_read_f32(&decoder, factor->tensor, start + panel->first * rank,
                                 panel->extent * rank, data, error);

    bool is_one_run = !factor->is_rank_first || panel->extent == factor->extent;
    size_t staged = is_one_run ? rank : STAGED_ROWS;
    float *stored = malloc(staged * panel->extent * sizeof *stored);
    bool ok = stored || wf_fail_memory(error);
    for (size_t k = 0; ok && k < rank; k += staged) {
        size_t count = (size_t)wf_min(rank - k, staged);
        if (is_one_run)
            ok = wf_input_read_f32(&decoder, factor->tensor, start + panel->first * rank,
                                   panel->extent * rank, stored, error);
        for (size_t j = 0; ok && !is_one_run && j < count; j++)
            ok = wf_input_read_f32(&decoder, factor->tensor,
                                   start + (k + j) * factor->extent + panel->first, panel->extent,
                                   stored + j * panel->extent, error);
        if (ok)
            pack(panel, stored, factor->is_rank_first ? panel->extent : 1,
                 factor->is_rank_first ? 1 : rank, k, count, data);
    }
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

/* A range of the elements of one matrix, and where their values go. */
struct range {
    uint64_t matrix;
    uint64_t first;
    uint64_t end;
    float *out;
};

/* Adds what the range has of a panel of columns. */
static bool add_panel(const struct sum *sum, struct range range, const struct panel *right,
                      const float *packed, struct wf_error *error)
{
    const struct wf_decoder *decoder = right->decoder;
    uint64_t columns = sum->columns.factor.extent;
    size_t rank = sum->rows.rank;
    size_t block = (size_t)wf_round_up(BLOCK_FLOATS / rank, WF_STRIP_COLUMNS);
    for (uint64_t at = range.first, taken; at < range.end; at += taken) {
        uint64_t row = at / columns;
        uint64_t column = at % columns;
        struct panel left = {.decoder = decoder, .side = &sum->rows, .matrix = range.matrix};
        const float *values = get_panel(&left, row, error);
        if (!values)
            return false;

        /* Each step takes a part of one row, or the whole rows that the left panel has. */
        uint64_t width = wf_min(range.end - at, columns - column);
        uint64_t rows = wf_min((range.end - at) / width, left.first + left.extent - row);
        struct wf_product product = {.left = values + (row - left.first) * rank,
                                     .right = packed,
                                     .rank = rank,
                                     .scale = sum->scale,
                                     .out_stride = (size_t)width,
                                     .rows = width < columns ? 1 : (size_t)rows};
        uint64_t end = wf_min(column + width, right->first + right->extent);
        for (uint64_t from = wf_max(column, right->first), to; from < end; from = to) {
            to = wf_min(end, from + block - (from - right->first) % block);
            product.out = range.out + (at - range.first) + (from - column);
            wf_product_add(decoder->simd, product, (size_t)(from - right->first),
                           (size_t)(to - from));
        }
        wf_cache_put(decoder->cache, values);
        taken = product.rows * width;
    }
    return true;
}

/* Each panel of columns is fetched once. Unless they are to be kept, they share one's memory. */
static bool add_range(const struct wf_decoder *decoder, const struct sum *sum, struct range range,
                      bool keeps_panels, struct wf_error *error)
{
    uint64_t columns = sum->columns.factor.extent;
    uint64_t start = range.first % columns;
    uint64_t end = start + (range.end - range.first); /* past `columns` if it wraps around */
    struct panel panel = {.decoder = decoder, .side = &sum->columns, .matrix = range.matrix};
    size_t step = sum->columns.panel_extent;
    for (uint64_t column = end > columns ? 0 : start - start % step; column < wf_min(end, columns);
         column += step) {
        if (column + step <= start && column + columns >= end)
            continue;
        const float *packed = get_panel(&panel, column, error);
        if (!packed)
            return false;
        bool ok = add_panel(sum, range, &panel, packed, error);
        (keeps_panels ? wf_cache_put : wf_cache_put_spent)(decoder->cache, packed);
        if (!ok)
            return false;
    }
    return true;
}

static bool compute(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                    uint64_t first, size_t count, float *out, bool keeps_panels,
                    struct wf_error *error)
{
    const struct sum *sum = tensor->op_data;
    if (!sum->has_base)
        memset(out, 0, count * sizeof *out);
    else if (!wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error))
        return false;

    uint64_t elements = sum->rows.factor.extent * sum->columns.factor.extent;
    first += sum->first;
    for (size_t taken; count > 0; first += taken, count -= taken, out += taken) {
        uint64_t at = first % elements;
        taken = (size_t)wf_min(count, elements - at);
        if (!add_range(decoder, sum, (struct range){first / elements, at, at + taken, out},
                       keeps_panels, error))
            return false;
    }
    return true;
}

static uint64_t column_bytes(const struct sum *sum)
{
    return sum->columns.factor.extent * sum->columns.rank * sizeof(float);
}

struct bands {
    const struct wf_decoder *decoder;
    const struct wf_tensor *tensor;
    size_t floats;     /* of each but the last; a power of two */
    bool keeps_panels; /* they are too few to push the bands out of the cache */
};

static bool fill_band(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct bands *bands = request->context;
    return compute(bands->decoder, bands->tensor, request->index - wf_op_chunk(bands->floats / 2),
                   request->bytes / sizeof(float), data, bands->keeps_panels, error);
}

/* The key is the band's middle, which tells both where it starts and how long it is. */
static struct wf_chunk_request request_band(const struct bands *bands, uint64_t start)
{
    return (struct wf_chunk_request){
        .owner = bands->tensor->cache_owner,
        .index = wf_op_chunk(start + bands->floats / 2),
        .bytes = (size_t)wf_min(bands->floats, bands->tensor->elements - start) * sizeof(float),
        .fill = fill_band,
        .context = bands,
        .cancel = bands->decoder->cancel,
    };
}

/* For a range within one band. */
static bool read_band(const struct bands *bands, uint64_t first, size_t count, float *out,
                      struct wf_error *error)
{
    struct wf_cache *cache = bands->decoder->cache;
    size_t skip = (size_t)(first % bands->floats);
    struct wf_chunk_request request = request_band(bands, first - skip);
    uint64_t next = first - skip + bands->floats;
    /* While another thread computes this band, this one computes the next instead of waiting. */
    if (next < bands->tensor->elements &&
        wf_cache_is_filling(cache, request.owner, request.index)) {
        struct wf_chunk_request ahead = request_band(bands, next);
        wf_cache_prefetch(cache, &ahead);
    }
    const float *band = wf_cache_find(cache, request.owner, request.index, request.cancel);
    if (!band) {
        bool is_whole = count * sizeof *out == request.bytes;
        if (is_whole || wf_round_up(skip, bands->floats / MARKS_IN_BAND) >= skip + count)
            return compute(bands->decoder, bands->tensor, first, count, out,
                           bands->keeps_panels || !is_whole, error);
        band = wf_cache_get(cache, &request, error);
        if (!band)
            return false;
    }
    memcpy(out, band + skip, count * sizeof *out);
    wf_cache_put(cache, band);
    return true;
}

static bool read_product(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t first, size_t count, float *out, struct wf_error *error)
{
    uint64_t bytes = column_bytes(tensor->op_data);
    uint64_t room = wf_cache_budget(decoder->cache) /
                    wf_max(MIN_BANDS_IN_CACHE, 2 * (uint64_t)decoder->threads);
    struct bands bands = {decoder, tensor, MAX_BAND_FLOATS, bytes <= room};
    while (bands.floats * sizeof *out > room && bands.floats >= MIN_BAND_FLOATS)
        bands.floats /= 2;
    if (bytes <= LARGE_FACTOR_BYTES || bands.floats < MIN_BAND_FLOATS)
        return compute(decoder, tensor, first, count, out, true, error);

    for (size_t taken; count > 0; first += taken, count -= taken, out += taken) {
        taken = (size_t)wf_min(count, bands.floats - first % bands.floats);
        if (!read_band(&bands, first, taken, out, error))
            return false;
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
    uint64_t floats = wf_min(product->rank * WANTED_RUN_FLOATS, MAX_PANEL_FLOATS);
    struct sum sum = {
        side_of(product->rows, product->rank, 1, ROW_PANEL_FLOATS),
        side_of(product->columns, product->rank, WF_STRIP_COLUMNS,
                (size_t)wf_max(floats, COLUMN_PANEL_FLOATS)),
        product->first,
        product->scale,
        base != NULL,
    };
    return wf_computed_new(model, like, &op, &sum, sizeof sum, inputs + !base,
                           WF_COUNT(inputs) - !base, error);
}
