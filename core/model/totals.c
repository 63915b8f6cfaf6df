#include "core/model/totals.h"

#include "core/base/map.h"
#include "core/dtypes/dtype.h"
#include "core/model/derived.h"

#include <stdlib.h>

const struct wf_tensor *wf_tensor_as_counted(const struct wf_model *model,
                                             const struct wf_tensor *tensor)
{
    const struct wf_tensor *earlier = tensor;
    for (; model->base && earlier->origin; model = model->base, earlier = earlier->origin) {
        bool is_inherited = !earlier->op && earlier->inputs[0] == earlier->origin;
        if (!is_inherited && model->naming == model->base->naming)
            break;
    }
    return !earlier->dtype || earlier->dtype->number == WF_NUMBER_QUANTIZED ? earlier : tensor;
}

/* A weight's packed codes may also be listed as a piece, under their stored name. */
static bool repeats_its_weight(const struct wf_tensor *tensor)
{
    const struct wf_tensor *weight = tensor->part_of ? wf_tensor_as_stored(tensor->part_of) : NULL;
    return weight && weight->source && weight->source == tensor->source &&
           weight->offset == tensor->offset;
}

/* Two stored tensors with the same data are one weight, tied. It has no padding to hash. */
struct data {
    const struct wf_source *source;
    uint64_t offset;
    uint64_t bytes;
    uint64_t elements;
    const struct wf_dtype *dtype;
    const struct wf_op *op; /* as in torch, a transposed view is a parameter of its own */
};

static struct data data_of(const struct wf_tensor *stored)
{
    const struct wf_tensor *run = stored;
    while (run->input_count > 0)
        run = run->inputs[0];
    return (struct data){run->source,      run->offset,   run->raw_bytes,
                         stored->elements, stored->dtype, stored->op};
}

/* Few tensors are tied, so a count of those in each bucket spares most of them the map. */
#define BUCKETS_PER_TENSOR 16

struct ties {
    uint8_t *counts; /* up to 2 */
    size_t buckets;
    struct wf_map first; /* from data to the stored tensor that had it first */
    struct wf_arena keys;
    bool failed;
};

static uint8_t *count_of(const struct ties *ties, struct data data)
{
    uint64_t hash = wf_scramble(wf_scramble((uintptr_t)data.source) + data.offset);
    return &ties->counts[(hash >> 32) * ties->buckets >> 32];
}

static struct ties count_data(const struct wf_model *model)
{
    struct ties ties = {.buckets = BUCKETS_PER_TENSOR * ((size_t)model->tensor_count + 1)};
    ties.counts = calloc(ties.buckets, 1);
    ties.failed = !ties.counts;
    for (uint32_t i = 0; ties.counts && i < model->tensor_count; i++) {
        uint8_t *count = count_of(&ties, data_of(wf_tensor_as_stored(model->tensors[i])));
        *count = *count ? 2 : 1;
    }
    return ties;
}

static bool is_tied(struct ties *ties, const struct wf_tensor *tensor)
{
    const struct wf_tensor *stored = wf_tensor_as_stored(tensor);
    struct data data = data_of(stored);
    if (!data.source || *count_of(ties, data) < 2)
        return false;
    struct wf_str key = {(const char *)&data, sizeof data};
    const struct wf_tensor *earlier = wf_map_get(&ties->first, key);
    if (!earlier) {
        key.data = wf_arena_copy(&ties->keys, &data, sizeof data);
        ties->failed |= !key.data || !wf_map_put(&ties->first, key, (void *)stored);
    }
    return earlier && earlier != stored;
}

bool wf_model_totals(const struct wf_model *model, struct wf_totals *totals)
{
    uint64_t parameters = 0;
    double bytes = 0;
    struct ties ties = count_data(model);
    for (uint32_t i = 0; i < model->tensor_count && !ties.failed; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (repeats_its_weight(tensor) || is_tied(&ties, tensor))
            continue;
        parameters += tensor->part_of ? 0 : tensor->elements;
        const struct wf_tensor *counted = wf_tensor_as_counted(model, tensor);
        bytes +=
            counted->elements == tensor->elements
                ? (double)counted->raw_bytes
                : (double)counted->raw_bytes / (double)counted->elements * (double)tensor->elements;
    }
    wf_map_free(&ties.first);
    wf_arena_free(&ties.keys);
    free(ties.counts);
    *totals = (struct wf_totals){parameters, (uint64_t)bytes};
    return !ties.failed;
}
