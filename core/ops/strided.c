/*
 * One row of a transposed matrix takes an item from every stored row, so a small read costs a
 * system call for each item. A band of many rows costs hardly more calls; the cache keeps it for
 * the reads that follow.
 */
#include "core/ops/strided.h"

#include "core/base/limits.h"
#include "core/ops/computed.h"
#include "core/ops/deflated.h"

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

/* A scan's range is widened by this much, since a weight reads whole rows of codes and scales. */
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

/* How much output must be gathered at once for the reads of the file to be long ones. */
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
    const struct wf_tensor *tensor;
    const struct wf_decoder *decoder;
    size_t bytes; /* of each but the last */
};

static bool fill_band(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct bands *bands = request->context;
    return gather_bytes(bands->decoder, bands->tensor->op_data,
                        (request->index - wf_op_chunk(0)) * bands->bytes, request->bytes, data,
                        error);
}

static struct wf_chunk_request request_band(const struct bands *bands, uint64_t index)
{
    return (struct wf_chunk_request){
        .owner = bands->tensor->cache_owner,
        .index = wf_op_chunk(index),
        .bytes = (size_t)wf_min(bands->bytes, bands->tensor->raw_bytes - index * bands->bytes),
        .fill = fill_band,
        .context = bands,
        .cancel = bands->decoder->cancel,
    };
}

/* A sequential reader is done with the band two before `index`, so its memory can be reused. */
static void retire_earlier_band(const struct bands *bands, uint64_t index)
{
    const void *band = index >= 2 ? wf_cache_find(bands->decoder->cache, bands->tensor->cache_owner,
                                                  wf_op_chunk(index - 2), bands->decoder->cancel)
                                  : NULL;
    if (band)
        wf_cache_put_spent(bands->decoder->cache, band);
}

/* While another thread gathers band `index`, this one gathers the next instead of waiting. */
static void gather_next_band(const struct bands *bands, uint64_t index)
{
    if ((index + 1) * bands->bytes >= bands->tensor->raw_bytes)
        return;
    struct wf_chunk_request next = request_band(bands, index + 1);
    retire_earlier_band(bands, index + 1);
    wf_cache_prefetch(bands->decoder->cache, &next);
}

/* For a range within one band. */
static bool read_band(const struct bands *bands, uint64_t offset, size_t bytes, char *out,
                      struct wf_error *error)
{
    size_t skip = (size_t)(offset % bands->bytes);
    uint64_t index = offset / bands->bytes;
    struct wf_chunk_request request = request_band(bands, index);
    if (wf_cache_is_filling(bands->decoder->cache, request.owner, request.index))
        gather_next_band(bands, index);
    const char *band =
        wf_cache_find(bands->decoder->cache, request.owner, request.index, request.cancel);
    if (!band) {
        uint64_t spacing = wf_divide_up(request.bytes, MARKS_IN_BAND);
        bool touches_mark = wf_round_up(skip, spacing) < skip + bytes;
        if (!touches_mark || bytes == request.bytes)
            return gather_bytes(bands->decoder, bands->tensor->op_data, offset, bytes, out, error);
        if (skip == 0)
            retire_earlier_band(bands, index);
        band = wf_cache_get(bands->decoder->cache, &request, error);
        if (!band)
            return false;
    }
    memcpy(out, band + skip, bytes);
    wf_cache_put(bands->decoder->cache, band);
    return true;
}

/* The bytes of a tensor that a scan covers. */
struct span {
    uint64_t start;
    uint64_t end;
    size_t room; /* equal for scans of one length, so that each reuses the last one's memory */
};

static size_t room_for(double share, const struct wf_tensor *tensor)
{
    uint64_t bytes = (uint64_t)(share * (double)tensor->raw_bytes);
    return (size_t)wf_min(wf_round_up(bytes + 2 * MARGIN_BYTES, MARGIN_BYTES), tensor->raw_bytes);
}

static struct span span_of(const struct wf_scan *scan, const struct wf_tensor *tensor)
{
    uint64_t start = (uint64_t)(scan->from * (double)tensor->raw_bytes);
    start -= wf_min(start, MARGIN_BYTES);
    start -= start % MAX_ITEM_BYTES;
    size_t room = room_for(scan->to - scan->from, tensor);
    return (struct span){start, wf_min(start + room, tensor->raw_bytes), room};
}

/* Gathers the span at its first use. The scan has room for one more band. */
static const char *hold_span(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                             struct span span, struct wf_error *error)
{
    struct wf_scan *scan = decoder->scan;
    for (size_t i = 0; i < scan->band_count; i++)
        if (scan->bands[i].tensor == tensor)
            return scan->bands[i].data;

    char *data = wf_cache_lend(decoder->cache, span.room);
    if (!data) {
        wf_error_set_memory(error);
        return NULL;
    }
    if (!gather_bytes(decoder, tensor->op_data, span.start, (size_t)(span.end - span.start), data,
                      error)) {
        wf_cache_put_spent(decoder->cache, data);
        return NULL;
    }
    scan->bands[scan->band_count].tensor = tensor;
    return scan->bands[scan->band_count++].data = data;
}

void wf_scan_end(struct wf_scan *scan, struct wf_cache *cache)
{
    while (scan->band_count > 0)
        wf_cache_put_spent(cache, scan->bands[--scan->band_count].data);
}

static bool read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    const struct wf_strided *array = tensor->op_data;
    if (!wf_deflated_check(decoder, tensor, error))
        return false;
    bool goes_back = wf_deflated_goes_back(array);
    if (!goes_back && bytes >= wf_min(efficient_bytes(array), most_band_bytes(decoder->cache)))
        return gather_bytes(decoder, array, offset, bytes, out, error);

    bool may_hold = decoder->scan && decoder->scan->band_count < WF_MAX_SCAN_BANDS;
    struct span span = may_hold ? span_of(decoder->scan, tensor) : (struct span){0};
    if (may_hold && offset >= span.start && offset + bytes <= span.end) {
        const char *held = hold_span(decoder, tensor, span, error);
        if (held)
            memcpy(out, held + (offset - span.start), bytes);
        return held != NULL;
    }
    if (goes_back)
        return wf_deflated_read(decoder, tensor, offset, bytes, out, error);

    struct bands bands = {tensor, decoder, band_bytes(decoder->cache, array)};
    for (size_t done = 0, taken; done < bytes; done += taken) {
        taken = (size_t)wf_min(bytes - done, bands.bytes - (offset + done) % bands.bytes);
        if (!read_band(&bands, offset + done, taken, (char *)out + done, error))
            return false;
    }
    return true;
}

static const struct wf_op op = {.read_raw = read_raw, .check_f32 = wf_deflated_check};
const struct wf_op wf_op_transpose = {.read_raw = read_raw, .check_f32 = wf_deflated_check};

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

    tensor->wasted_bytes += wf_deflated_waste(&array, tensor->raw_bytes);
    array.axes = wf_model_copy(model, axes, array.rank * sizeof *axes, error);
    tensor->op = &op;
    tensor->op_data = wf_model_copy(model, &array, sizeof array, error);
    return array.axes && tensor->op_data ? tensor : NULL;
}

struct wf_tensor *wf_transpose(struct wf_model *model, const struct wf_tensor *input,
                               struct wf_error *error)
{
    uint64_t shape[WF_MAX_RANK];
    uint64_t rows = input->shape[input->rank - 2];
    uint64_t columns = input->shape[input->rank - 1];
    memcpy(shape, input->shape, input->rank * sizeof *shape);
    shape[input->rank - 2] = columns;
    shape[input->rank - 1] = rows;
    input = wf_as_plain(model, input, error);
    if (!input || input->elements == 0)
        return input ? wf_model_new_view(model, input, shape, input->rank, error) : NULL;

    uint32_t item = input->dtype->block_bytes;
    const struct wf_axis axes[] = {{input->elements / rows / columns, rows * columns * item},
                                   {columns, item},
                                   {rows, columns * item}};
    struct wf_tensor *tensor = wf_strided_new(
        model, (struct wf_strided){input, item, WF_COUNT(axes), axes}, shape, input->rank, error);
    if (tensor && tensor->op) { /* a single row or column needs no reordering */
        tensor->op = &wf_op_transpose;
        tensor->source = NULL;
    }
    return tensor;
}

struct strided_inputs {
    const struct wf_tensor *tensors[WF_MAX_SCAN_BANDS];
    size_t count;
};

static void find_strided(const struct wf_tensor *tensor, bool raw, struct strided_inputs *found)
{
    if (!tensor || found->count == WF_MAX_SCAN_BANDS)
        return;
    if (tensor->op == &op || tensor->op == &wf_op_transpose) {
        found->tensors[found->count++] = tensor;
        return;
    }
    bool is_first_alone = raw && !(tensor->op && tensor->op->read_raw);
    for (size_t i = 0; i < tensor->input_count && (i == 0 || !is_first_alone); i++)
        find_strided(tensor->inputs[i], is_first_alone, found);
}

struct wf_scan_plan wf_scan_plan(const struct wf_cache *cache, const struct wf_tensor *tensor,
                                 const struct wf_tensor *const *others, size_t count, bool raw)
{
    struct strided_inputs found = {0};
    find_strided(tensor, raw, &found);
    for (size_t i = 0; i < count; i++)
        find_strided(others[i], raw, &found);
    if (found.count == 0)
        return (struct wf_scan_plan){0};

    const struct wf_tensor *largest = found.tensors[0];
    double total_bytes = 0;
    double deflated_bytes = 0; /* of the largest tensor that goes back in deflated data */
    for (size_t i = 0; i < found.count; i++) {
        if (wf_deflated_goes_back(found.tensors[i]->op_data))
            deflated_bytes = fmax(deflated_bytes, (double)found.tensors[i]->raw_bytes);
        total_bytes += (double)found.tensors[i]->raw_bytes;
        if (found.tensors[i]->raw_bytes > largest->raw_bytes)
            largest = found.tensors[i];
    }
    /* A scan covers one band of the largest tensor, or less so that two scans fit the cache. */
    double band = (double)band_bytes(cache, largest->op_data) / (double)largest->raw_bytes;
    double most = 0.48 * (double)wf_cache_budget(cache) / total_bytes;
    double share = deflated_bytes > 0 ? WF_DEFLATED_BAND_BYTES / deflated_bytes : fmin(band, most);
    struct wf_scan_plan plan = {fmin(share, 1), WF_GATHER_STAGE_BYTES};
    for (size_t i = 0; i < found.count; i++)
        plan.bytes += room_for(plan.share, found.tensors[i]);
    return plan;
}
