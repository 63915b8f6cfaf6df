/*
 * One row of a transposed matrix takes an item from every stored row, so a small read costs a
 * system call for each item. A band of many rows costs hardly more calls; the cache keeps it for
 * the reads that follow.
 */
#include "core/ops/strided.h"

#include "core/base/limits.h"

#include <math.h>

#define MAX_ITEM_BYTES 16

/* A band is as wide as gives preads of this size, within the bounds that follow. */
#define WANTED_RUN_BYTES (8 * WF_KIB)
#define MIN_BAND_BYTES (256 * WF_KIB)
#define MAX_BAND_BYTES (32 * WF_MIB)
#define MIN_BANDS_IN_CACHE 4

/*
 * Only a read that touches one of these evenly spaced marks gathers a missing band. A sequential
 * reader soon does. Scattered small reads seldom do, and readers that evict each other's bands do
 * not gather a whole one for every read.
 */
#define MARKS_IN_BAND 32

/* A stretch is rounded out by this much, since a weight reads whole rows of codes and scales. */
#define MARGIN_BYTES (64 * WF_KIB)

uint32_t wf_axes_simplify(struct wf_axis *axes, uint32_t rank)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < rank; i++) {
        struct wf_axis axis = axes[i];
        uint64_t next_step;
        if (axis.extent == 1)
            continue;
        if (kept > 0 && wf_multiply(axis.extent, axis.step_bytes, &next_step) &&
            axes[kept - 1].step_bytes == next_step)
            axis.extent *= axes[--kept].extent;
        axes[kept++] = axis;
    }
    return kept;
}

/* How much output it takes to use the neighbours that an item has in the file. */
static uint64_t efficient_bytes(const struct wf_strided *array)
{
    uint64_t wanted = 0;
    uint64_t out_step = array->item_bytes;
    for (uint32_t i = array->rank; i-- > 0; out_step *= array->axes[i].extent) {
        const struct wf_axis *axis = &array->axes[i];
        if (axis->step_bytes > 0)
            wanted = wf_max(wanted,
                            out_step * wf_min(axis->extent, WANTED_RUN_BYTES / axis->step_bytes));
    }
    return wanted;
}

static size_t most_band_bytes(const struct wf_cache *cache)
{
    size_t room = (size_t)wf_min(wf_cache_budget(cache) / MIN_BANDS_IN_CACHE, MAX_BAND_BYTES);
    return room - room % MAX_ITEM_BYTES;
}

static size_t band_bytes(const struct wf_cache *cache, const struct wf_strided *array)
{
    return (size_t)wf_min(wf_max(efficient_bytes(array), MIN_BAND_BYTES), most_band_bytes(cache));
}

/* For a range that may begin or end within an item. */
static bool gather_bytes(const struct wf_decoder *decoder, const struct wf_strided *array,
                         uint64_t offset, size_t bytes, char *out, struct wf_error *error)
{
    while (bytes > 0) {
        uint64_t first = offset / array->item_bytes;
        size_t skip = (size_t)(offset % array->item_bytes);
        size_t taken = skip ? 0 : bytes - bytes % array->item_bytes;
        if (taken > 0) {
            if (!wf_gather(decoder, array, first, taken / array->item_bytes, out, error))
                return false;
        } else {
            char item[MAX_ITEM_BYTES];
            if (!wf_gather(decoder, array, first, 1, item, error))
                return false;
            taken = (size_t)wf_min(bytes, array->item_bytes - skip);
            memcpy(out, item + skip, taken);
        }
        offset += taken;
        bytes -= taken;
        out += taken;
    }
    return true;
}

struct bands {
    const struct wf_strided *array;
    const struct wf_decoder *decoder;
    uint64_t total_bytes;
    size_t bytes; /* of each but the last */
};

static bool fill_band(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct bands *bands = request->context;
    return gather_bytes(bands->decoder, bands->array, request->index * bands->bytes, request->bytes,
                        data, error);
}

static struct wf_chunk_request request_band(const struct bands *bands, uint64_t index)
{
    return (struct wf_chunk_request){
        .owner = bands->array,
        .index = index,
        .bytes = (size_t)wf_min(bands->bytes, bands->total_bytes - index * bands->bytes),
        .fill = fill_band,
        .context = bands,
        .cancel = bands->decoder->cancel,
    };
}

/* A reader in order is done with the band before the last, whose memory is mapped and warm. */
static void retire_earlier_band(const struct bands *bands, uint64_t index)
{
    const void *band = index >= 2 ? wf_cache_find(bands->decoder->cache, bands->array, index - 2,
                                                  bands->decoder->cancel)
                                  : NULL;
    if (band)
        wf_cache_put_spent(bands->decoder->cache, band);
}

/* Better than waiting for the thread that gathers band `index`, and over as soon. */
static void gather_next_band(const struct bands *bands, uint64_t index)
{
    if ((index + 1) * bands->bytes >= bands->total_bytes)
        return;
    struct wf_chunk_request next = request_band(bands, index + 1);
    retire_earlier_band(bands, next.index);
    wf_cache_prefetch(bands->decoder->cache, &next);
}

/* For a range within one band. */
static bool read_band(const struct bands *bands, uint64_t offset, size_t bytes, char *out,
                      struct wf_error *error)
{
    size_t skip = (size_t)(offset % bands->bytes);
    struct wf_chunk_request request = request_band(bands, offset / bands->bytes);
    if (wf_cache_is_filling(bands->decoder->cache, request.owner, request.index))
        gather_next_band(bands, request.index);
    const char *band =
        wf_cache_find(bands->decoder->cache, request.owner, request.index, request.cancel);
    if (!band) {
        uint64_t spacing = wf_divide_up(request.bytes, MARKS_IN_BAND);
        bool touches_mark = wf_round_up(skip, spacing) < skip + bytes;
        if (!touches_mark || bytes == request.bytes)
            return gather_bytes(bands->decoder, bands->array, offset, bytes, out, error);
        if (skip == 0)
            retire_earlier_band(bands, request.index);
        band = wf_cache_get(bands->decoder->cache, &request, error);
        if (!band)
            return false;
    }
    memcpy(out, band + skip, bytes);
    wf_cache_put(bands->decoder->cache, band);
    return true;
}

/* The bytes of a tensor that a stretch covers. */
struct span {
    uint64_t start;
    uint64_t end;
    size_t
        room; /* the same for stretches of one length, so that each takes the last one's memory */
};

static size_t room_for(double share, const struct wf_tensor *tensor)
{
    uint64_t bytes = (uint64_t)(share * (double)tensor->raw_bytes);
    return (size_t)wf_min(wf_round_up(bytes + 2 * MARGIN_BYTES, MARGIN_BYTES), tensor->raw_bytes);
}

static struct span span_of(const struct wf_stretch *stretch, const struct wf_tensor *tensor)
{
    uint64_t start = (uint64_t)(stretch->from * (double)tensor->raw_bytes);
    start -= wf_min(start, MARGIN_BYTES);
    start -= start % MAX_ITEM_BYTES;
    size_t room = room_for(stretch->to - stretch->from, tensor);
    return (struct span){start, wf_min(start + room, tensor->raw_bytes), room};
}

/* Gathers the span at its first use. The stretch has room for one more band. */
static const char *hold_span(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                             struct span span, struct wf_error *error)
{
    struct wf_stretch *stretch = decoder->stretch;
    for (size_t i = 0; i < stretch->band_count; i++)
        if (stretch->bands[i].tensor == tensor)
            return stretch->bands[i].data;

    char *data = wf_cache_lend(decoder->cache, span.room);
    if (!data) {
        wf_error_set_memory(error);
        return NULL;
    }
    if (!gather_bytes(decoder, tensor->layout_data, span.start, (size_t)(span.end - span.start),
                      data, error)) {
        wf_cache_put_spent(decoder->cache, data);
        return NULL;
    }
    stretch->bands[stretch->band_count].tensor = tensor;
    return stretch->bands[stretch->band_count++].data = data;
}

void wf_stretch_end(struct wf_stretch *stretch, struct wf_cache *cache)
{
    while (stretch->band_count > 0)
        wf_cache_put_spent(cache, stretch->bands[--stretch->band_count].data);
}

static bool read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    const struct wf_strided *array = tensor->layout_data;
    if (bytes >= wf_min(efficient_bytes(array), most_band_bytes(decoder->cache)))
        return gather_bytes(decoder, array, offset, bytes, out, error);

    bool may_hold = decoder->stretch && decoder->stretch->band_count < WF_MAX_STRETCH_BANDS;
    struct span span = may_hold ? span_of(decoder->stretch, tensor) : (struct span){0};
    if (may_hold && offset >= span.start && offset + bytes <= span.end) {
        const char *held = hold_span(decoder, tensor, span, error);
        if (held)
            memcpy(out, held + (offset - span.start), bytes);
        return held != NULL;
    }

    struct bands bands = {array, decoder, tensor->raw_bytes, band_bytes(decoder->cache, array)};
    for (size_t done = 0, taken; done < bytes; done += taken) {
        taken = (size_t)wf_min(bytes - done, bands.bytes - (offset + done) % bands.bytes);
        if (!read_band(&bands, offset + done, taken, (char *)out + done, error))
            return false;
    }
    return true;
}

static const struct wf_layout layout = {.read_raw = read_raw};

struct wf_tensor *wf_strided_new(struct wf_model *model, struct wf_strided array,
                                 const uint64_t *shape, uint32_t rank, struct wf_error *error)
{
    struct wf_tensor *tensor = wf_model_new_view(model, array.input, shape, rank, error);
    if (!tensor)
        return NULL;
    struct wf_axis axes[WF_MAX_RANK];
    tensor->raw_bytes = array.item_bytes;
    for (uint32_t i = 0; i < array.rank; i++) {
        axes[i] = array.axes[i];
        tensor->raw_bytes *= axes[i].extent;
    }
    array.rank = wf_axes_simplify(axes, array.rank);
    array.axes = axes;
    if (wf_strided_is_run(&array))
        return tensor;

    array.axes = wf_arena_copy(&model->arena, axes, array.rank * sizeof *axes);
    tensor->layout = &layout;
    tensor->layout_data = wf_arena_copy(&model->arena, &array, sizeof array);
    if (array.axes && tensor->layout_data)
        return tensor;
    wf_error_set_memory(error);
    return NULL;
}

struct strided_inputs {
    const struct wf_tensor *tensors[WF_MAX_STRETCH_BANDS];
    size_t count;
};

static void find_strided(const struct wf_tensor *tensor, bool raw, struct strided_inputs *found)
{
    if (!tensor || found->count == WF_MAX_STRETCH_BANDS)
        return;
    if (tensor->layout == &layout) {
        found->tensors[found->count++] = tensor;
        return;
    }
    bool is_first_alone = raw && !(tensor->layout && tensor->layout->read_raw);
    for (size_t i = 0; i < tensor->input_count && (i == 0 || !is_first_alone); i++)
        find_strided(tensor->inputs[i], is_first_alone, found);
}

struct wf_stretch_plan wf_stretch_plan(const struct wf_cache *cache,
                                       const struct wf_tensor *const tensors[2], bool raw)
{
    struct strided_inputs found = {0};
    find_strided(tensors[0], raw, &found);
    find_strided(tensors[1], raw, &found);
    if (found.count == 0)
        return (struct wf_stretch_plan){0};

    const struct wf_tensor *largest = found.tensors[0];
    double total_bytes = 0;
    for (size_t i = 0; i < found.count; i++) {
        total_bytes += (double)found.tensors[i]->raw_bytes;
        if (found.tensors[i]->raw_bytes > largest->raw_bytes)
            largest = found.tensors[i];
    }
    /* A band of the largest, but so that the cache has room for two threads and their stages. */
    double band = (double)band_bytes(cache, largest->layout_data) / (double)largest->raw_bytes;
    double most = 0.48 * (double)wf_cache_budget(cache) / total_bytes;
    struct wf_stretch_plan plan = {fmin(fmin(band, most), 1), WF_GATHER_STAGE_BYTES};
    for (size_t i = 0; i < found.count; i++)
        plan.bytes += room_for(plan.share, found.tensors[i]);
    return plan;
}
