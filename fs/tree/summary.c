/* summary.txt */
#include "core/base/map.h"
#include "core/dtypes/dtype.h"
#include "core/model/derived.h"
#include "core/model/print.h"
#include "fs/tree/kind.h"

#include <inttypes.h>
#include <stdlib.h>

struct dtype_count {
    const char *name;
    uint32_t tensors;
};

static int compare_dtypes(const void *a, const void *b)
{
    return wf_name_compare(((const struct dtype_count *)a)->name,
                           ((const struct dtype_count *)b)->name);
}

/*
 * Renaming turns a quantized weight into F32 where it has to transpose or cut it. The summary
 * counts it as the model stores it, unless its values have changed.
 */
static const struct wf_tensor *as_counted(const struct wf_model *model,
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

/* Returns how many dtypes there are, or 0 when memory runs out. */
static size_t count_dtypes(const struct wf_model *model, struct dtype_count *counts)
{
    struct wf_map by_name = {0};
    size_t dtypes = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_str name = wf_str_of(as_counted(model, model->tensors[i])->dtype_name);
        struct dtype_count *count = wf_map_get(&by_name, name);
        if (!count) {
            count = &counts[dtypes++];
            *count = (struct dtype_count){name.data, 0};
            if (!wf_map_put(&by_name, name, count)) {
                dtypes = 0;
                break;
            }
        }
        count->tensors++;
    }
    wf_map_free(&by_name);
    return dtypes;
}

static void print_dtypes(struct wf_buffer *out, const struct wf_model *model)
{
    if (model->tensor_count == 0)
        return;
    struct dtype_count *counts = malloc(model->tensor_count * sizeof *counts);
    size_t dtypes = counts ? count_dtypes(model, counts) : 0;
    if (dtypes == 0)
        out->failed = true;
    else
        qsort(counts, dtypes, sizeof *counts, compare_dtypes);
    for (size_t i = 0; i < dtypes; i++)
        wf_buffer_printf(out, "dtype.%s: %u\n", counts[i].name, counts[i].tensors);
    free(counts);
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

/* Counted at the first use, since every stat and read of the file renders it again. */
struct totals {
    _Atomic uint64_t parameters;
    _Atomic uint64_t bytes;
    _Atomic bool are_known;
};

static bool count_totals(const struct wf_model *model, struct totals *totals)
{
    uint64_t parameters = 0;
    double bytes = 0;
    struct ties ties = count_data(model);
    for (uint32_t i = 0; i < model->tensor_count && !ties.failed; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        if (repeats_its_weight(tensor) || is_tied(&ties, tensor))
            continue;
        parameters += tensor->part_of ? 0 : tensor->elements;
        const struct wf_tensor *counted = as_counted(model, tensor);
        bytes +=
            counted->elements == tensor->elements
                ? (double)counted->raw_bytes
                : (double)counted->raw_bytes / (double)counted->elements * (double)tensor->elements;
    }
    wf_map_free(&ties.first);
    wf_arena_free(&ties.keys);
    free(ties.counts);
    if (ties.failed)
        return false;
    totals->parameters = parameters;
    totals->bytes = (uint64_t)bytes;
    totals->are_known = true;
    return true;
}

static void print_totals(struct wf_buffer *out, const struct wf_model *model, struct totals *totals)
{
    out->failed |= !totals->are_known && !count_totals(model, totals);
    uint64_t parameters = totals->parameters;
    uint64_t bytes = totals->bytes;
    wf_buffer_printf(out, "parameters: %" PRIu64 "\n", parameters);
    if (parameters > 0)
        wf_buffer_printf(out, "bits_per_weight: %.2f\n", 8 * (double)bytes / (double)parameters);
    else
        wf_buffer_add_text(out, "bits_per_weight: -\n");
}

static bool render_summary(const struct wf_file *file, struct wf_place *place,
                           struct wf_buffer *out)
{
    (void)place;
    const struct wf_model *model = file->model;

    wf_buffer_printf(out, "format: %s\nversion: ", model->format);
    if (model->version > 0)
        wf_buffer_add_decimal(out, model->version);
    else
        wf_buffer_add_char(out, '-');
    wf_buffer_printf(out, "\nbyte_order: %s\narchitecture: ", model->big_endian ? "big" : "little");
    wf_escape_line(out, model->architecture.bytes > 0 ? model->architecture : wf_str_of("-"));
    wf_buffer_printf(out, "\nfiles: %u\nkeys: %u\ntensors: %u\n", model->source_count,
                     model->key_count, model->tensor_count);
    print_totals(out, model, file->state);
    if (model->naming == WF_NAMING_HF)
        wf_buffer_add_text(out, "names: hf\n");
    if (model->warnings.is_incomplete)
        wf_buffer_add_text(out, "incomplete: yes\n");
    if (model->warnings.is_rotated)
        wf_buffer_add_text(out, "rotated: yes\n");
    print_dtypes(out, model);
    return false;
}

const struct wf_state wf_summary_state = {.bytes = sizeof(struct totals)};

const struct wf_kind wf_kind_summary = {
    .name = "summary.txt",
    .state = &wf_summary_state,
    .render = render_summary,
};
