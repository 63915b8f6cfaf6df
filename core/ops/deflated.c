#include "core/ops/deflated.h"

#include "core/base/limits.h"

#include <math.h>
#include <stdlib.h>

#define MAX_INFLATIONS 32

bool wf_deflated_goes_back(const struct wf_strided *array)
{
    if (wf_strided_seek_bytes(array) == 0)
        return false;
    uint64_t reach = array->item_bytes;
    for (uint32_t i = array->rank; i-- > 0;) {
        if (array->axes[i].step_bytes < reach)
            return true;
        reach += (array->axes[i].extent - 1) * array->axes[i].step_bytes;
    }
    return false;
}

static int compare_steps(const void *a, const void *b)
{
    uint64_t left = ((const struct wf_axis *)a)->step_bytes;
    uint64_t right = ((const struct wf_axis *)b)->step_bytes;
    return (left > right) - (left < right);
}

/* How much is inflated to gather the array at once, which wf_gather does in the data's order. */
static double inflated_bytes(const struct wf_strided *array)
{
    struct wf_axis axes[WF_MAX_RANK];
    memcpy(axes, array->axes, array->rank * sizeof *axes);
    qsort(axes, array->rank, sizeof *axes, compare_steps);

    double seek = (double)wf_strided_seek_bytes(array);
    double reach = array->item_bytes;
    double bytes = reach;
    for (uint32_t i = 0; i < array->rank; i++) {
        double steps = (double)(axes[i].extent - 1);
        double step = (double)axes[i].step_bytes;
        if (step >= reach) /* A gap is inflated too, from the last access point in it. */
            bytes += steps * (bytes + fmin(step - reach, seek));
        else if (reach <= WF_GATHER_STAGE_BYTES / 2.0) /* Overlapping runs are read as one. */
            bytes += steps * step * 2;
        else if (step > 0)
            bytes += steps * (bytes + seek);
        reach += steps * step;
    }
    return bytes;
}

uint64_t wf_deflated_waste(const struct wf_strided *array, uint64_t bytes)
{
    if (wf_strided_seek_bytes(array) == 0)
        return 0;
    uint64_t bands = wf_deflated_goes_back(array) ? wf_divide_up(bytes, WF_DEFLATED_BAND_BYTES) : 1;
    double waste = (double)bands * inflated_bytes(array) - (double)bytes;
    return (uint64_t)fmin(fmax(waste, 0), (double)WF_MAX_ELEMENTS);
}

bool wf_deflated_check(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                       struct wf_error *error)
{
    (void)decoder;
    const struct wf_tensor *input = tensor->inputs[0];
    uint64_t waste = tensor->wasted_bytes - input->wasted_bytes;
    return waste / MAX_INFLATIONS <= wf_max(input->raw_bytes, WF_MIB) ||
           wf_fail(error,
                   "%s: tensor %s: by its strides, reading it passes the limit of %d times "
                   "inflating its data; unzip the file, and pack it again with `zip -0 -r`",
                   input->source->path, WF_ESCAPED(tensor->name.stored), MAX_INFLATIONS);
}

struct band {
    _Atomic uint64_t bytes_read; /* Once this reaches its size, the band is spent. */
    _Alignas(64) char data[];
};

struct filling {
    const struct wf_decoder *decoder;
    const struct wf_strided *array;
    uint64_t offset;
};

static bool fill_band(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct filling *filling = request->context;
    struct band *band = data;
    size_t bytes = request->bytes - sizeof *band;
    uint32_t item_bytes = filling->array->item_bytes;
    atomic_init(&band->bytes_read, 0);
    wf_cache_free_spent(wf_cache_overflow(filling->decoder->cache));
    return wf_gather(filling->decoder, filling->array, filling->offset / item_bytes,
                     bytes / item_bytes, band->data, error);
}

/* Reading ahead gathers no band: its reader may be done, and the band would stay for nothing. */
static struct band *borrow_band(const struct wf_decoder *decoder,
                                const struct wf_chunk_request *request, struct wf_error *error)
{
    struct wf_cache *overflow = wf_cache_overflow(decoder->cache);
    if (!decoder->is_ahead)
        return (struct band *)wf_cache_get(overflow, request, error);
    const void *band = wf_cache_find(overflow, request->owner, request->index, request->cancel);
    if (!band)
        wf_error_set_errno(error, EAGAIN, "the tensor is not read ahead");
    return (struct band *)band;
}

bool wf_deflated_read(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                      uint64_t offset, size_t bytes, char *out, struct wf_error *error)
{
    struct wf_cache *overflow = wf_cache_overflow(decoder->cache);
    for (size_t taken; bytes > 0; offset += taken, out += taken, bytes -= taken) {
        size_t skip = (size_t)(offset % WF_DEFLATED_BAND_BYTES);
        struct filling filling = {decoder, tensor->op_data, offset - skip};
        size_t held = (size_t)wf_min(tensor->raw_bytes - filling.offset, WF_DEFLATED_BAND_BYTES);
        struct wf_chunk_request request = {
            .owner = tensor->cache_owner,
            .index = offset / WF_DEFLATED_BAND_BYTES,
            .bytes = sizeof(struct band) + held,
            .fill = fill_band,
            .context = &filling,
            .cancel = decoder->cancel,
        };
        struct band *band = borrow_band(decoder, &request, error);
        if (!band)
            return false;
        taken = (size_t)wf_min(bytes, held - skip);
        memcpy(out, band->data + skip, taken);
        bool is_spent = atomic_fetch_add(&band->bytes_read, taken) + taken >= held;
        (is_spent ? wf_cache_put_spent : wf_cache_put)(overflow, band);
    }
    return true;
}
