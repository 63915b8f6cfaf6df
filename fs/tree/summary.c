/* summary.txt */
#include "core/base/map.h"
#include "core/model/print.h"
#include "core/model/totals.h"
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

/* Returns how many dtypes there are, or 0 when memory runs out. */
static size_t count_dtypes(const struct wf_model *model, struct dtype_count *counts)
{
    struct wf_map by_name = {0};
    size_t dtypes = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_str name = wf_str_of(wf_tensor_as_counted(model, model->tensors[i])->dtype_name);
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

/* Counted at the first use, since every stat and read of the file renders it again. */
struct totals {
    _Atomic uint64_t parameters;
    _Atomic uint64_t bytes;
    _Atomic bool are_known;
};

static bool count_totals(const struct wf_model *model, struct totals *totals)
{
    struct wf_totals counted;
    if (!wf_model_totals(model, &counted))
        return false;
    totals->parameters = counted.parameters;
    totals->bytes = counted.bytes;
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
        wf_buffer_printf(out, "bits_per_weight: %.2f\n",
                         wf_bits_per_weight((struct wf_totals){parameters, bytes}));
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
