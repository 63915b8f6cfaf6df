#include "core/combine/lora/rows.h"

#include <stdlib.h>

struct replacement {
    uint64_t index; /* in the base */
    uint64_t row;
};

static int compare(const void *left, const void *right)
{
    const struct replacement *a = left;
    const struct replacement *b = right;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->row > b->row) - (a->row < b->row);
}

static bool read_replaced(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                          uint64_t first, size_t count, float *out, struct wf_error *error)
{
    const struct replacement *sorted = *(const struct replacement *const *)tensor->op_data;
    const struct wf_tensor *rows = tensor->inputs[1];
    uint64_t columns = rows->shape[1];
    uint64_t low = 0;
    for (uint64_t high = rows->shape[0]; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (sorted[middle].index < first / columns)
            low = middle + 1;
        else
            high = middle;
    }
    bool ok = wf_input_read_f32(decoder, tensor->inputs[0], first, count, out, error);
    for (; ok && low < rows->shape[0] && sorted[low].index * columns < first + count; low++) {
        uint64_t start = sorted[low].index * columns;
        uint64_t from = wf_max(start, first);
        uint64_t to = wf_min(start + columns, first + count);
        ok = wf_input_read_f32(decoder, rows, sorted[low].row * columns + (from - start),
                               (size_t)(to - from), out + (from - first), error);
    }
    return ok;
}

struct wf_tensor *wf_replace_rows(struct wf_model *model, const struct wf_tensor *base,
                                  const struct wf_tensor *rows, const uint64_t *indices,
                                  struct wf_error *error)
{
    static const struct wf_op op = {.read_raw = wf_computed_read_raw, .read_f32 = read_replaced};
    struct replacement *sorted = wf_model_alloc(model, rows->shape[0], sizeof *sorted, error);
    if (!sorted)
        return NULL;
    for (uint64_t i = 0; i < rows->shape[0]; i++)
        sorted[i] = (struct replacement){indices[i], i};
    qsort(sorted, (size_t)rows->shape[0], sizeof *sorted, compare);
    const struct wf_tensor *inputs[] = {base, rows};
    return wf_computed_new(model, base, &op, &sorted, sizeof(struct replacement *), inputs,
                           WF_COUNT(inputs), error);
}
