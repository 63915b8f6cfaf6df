/*
 * One row of a transposed matrix takes an item from every stored row, so a small read costs a
 * system call for each item. A band of many rows costs hardly more calls; the cache keeps it for
 * the reads that follow.
 */
#include "core/decode/strided.h"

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

/* For a range that may begin or end within an item. */
static bool gather_bytes(const struct wf_strided *array, uint64_t offset, size_t bytes, char *out,
                         struct wf_error *error)
{
    while (bytes > 0) {
        uint64_t first = offset / array->item_bytes;
        size_t skip = (size_t)(offset % array->item_bytes);
        size_t taken = skip ? 0 : bytes - bytes % array->item_bytes;
        if (taken > 0) {
            if (!wf_strided_gather(array, first, taken / array->item_bytes, out, error))
                return false;
        } else {
            char item[MAX_ITEM_BYTES];
            if (!wf_strided_gather(array, first, 1, item, error))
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
    struct wf_cache *cache;
    uint64_t total_bytes;
    size_t bytes; /* of each but the last */
};

static bool fill_band(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct bands *bands = request->context;
    return gather_bytes(bands->array, request->index * bands->bytes, request->bytes, data, error);
}

static struct wf_chunk_request request_band(const struct bands *bands, uint64_t index)
{
    return (struct wf_chunk_request){
        .owner = bands->array,
        .index = index,
        .bytes = (size_t)wf_min(bands->bytes, bands->total_bytes - index * bands->bytes),
        .fill = fill_band,
        .context = bands,
    };
}

/* A reader in order is done with the band before the last, whose memory is mapped and warm. */
static void retire_earlier_band(const struct bands *bands, uint64_t index)
{
    const void *band = index >= 2 ? wf_cache_find(bands->cache, bands->array, index - 2) : NULL;
    if (band)
        wf_cache_put_spent(bands->cache, band);
}

/* Better than waiting for the thread that gathers band `index`, and over as soon. */
static void gather_next_band(const struct bands *bands, uint64_t index)
{
    if ((index + 1) * bands->bytes >= bands->total_bytes)
        return;
    struct wf_chunk_request next = request_band(bands, index + 1);
    retire_earlier_band(bands, next.index);
    wf_cache_prefetch(bands->cache, &next);
}

/* For a range within one band. */
static bool read_band(const struct bands *bands, uint64_t offset, size_t bytes, char *out,
                      struct wf_error *error)
{
    size_t skip = (size_t)(offset % bands->bytes);
    struct wf_chunk_request request = request_band(bands, offset / bands->bytes);
    if (wf_cache_is_filling(bands->cache, request.owner, request.index))
        gather_next_band(bands, request.index);
    const char *band = wf_cache_find(bands->cache, request.owner, request.index);
    if (!band) {
        uint64_t spacing = wf_divide_up(request.bytes, MARKS_IN_BAND);
        bool touches_mark = wf_round_up(skip, spacing) < skip + bytes;
        if (!touches_mark || bytes == request.bytes)
            return gather_bytes(bands->array, offset, bytes, out, error);
        if (skip == 0)
            retire_earlier_band(bands, request.index);
        band = wf_cache_get(bands->cache, &request, error);
        if (!band)
            return false;
    }
    memcpy(out, band + skip, bytes);
    wf_cache_put(bands->cache, band);
    return true;
}

static bool read_range(struct wf_cache *cache, const struct wf_tensor *tensor, uint64_t offset,
                       size_t bytes, char *out, struct wf_error *error)
{
    const struct wf_strided *array = tensor->layout_data;
    uint64_t wanted = efficient_bytes(array);
    uint64_t room = wf_min(wf_cache_budget(cache) / MIN_BANDS_IN_CACHE, MAX_BAND_BYTES);
    room -= room % MAX_ITEM_BYTES;
    if (bytes >= wf_min(wanted, room))
        return gather_bytes(array, offset, bytes, out, error);

    struct bands bands = {array, cache, tensor->raw_bytes,
                          (size_t)wf_min(wf_max(wanted, MIN_BAND_BYTES), room)};
    for (size_t done = 0, taken; done < bytes; done += taken) {
        taken = (size_t)wf_min(bytes - done, bands.bytes - (offset + done) % bands.bytes);
        if (!read_band(&bands, offset + done, taken, out + done, error))
            return false;
    }
    return true;
}

static bool read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    return read_range(decoder->cache, tensor, offset, bytes, out, error) ||
           wf_fail_in(error, "%s: tensor %s", tensor->source->path,
                      WF_ESCAPED(tensor->name.stored));
}

const struct wf_layout wf_layout_strided = {.read_raw = read_raw};
