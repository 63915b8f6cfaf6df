/* views/text/<name>.txt: the f32 values as text. All have one width, so seeking is cheap. */
#include "core/base/decimal.h"
#include "fs/tree/kind.h"

#define CELL_BYTES (WF_FIGURE_BYTES + 1) /* with a tab or a newline */
#define BATCH_VALUES 4096

static bool size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    (void)error;
    *bytes = wf_file_tensor(file)->elements * CELL_BYTES;
    return true;
}

static bool read_range(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    const struct wf_tensor *tensor = wf_file_tensor(file);
    uint64_t columns = tensor->rank > 1 ? tensor->shape[tensor->rank - 1] : 1;
    uint64_t first = read->offset / CELL_BYTES;
    read->offset %= CELL_BYTES;

    while (read->bytes > 0) {
        float values[BATCH_VALUES];
        char cells[BATCH_VALUES][CELL_BYTES];
        size_t count =
            (size_t)wf_min(wf_divide_up(read->offset + read->bytes, CELL_BYTES), BATCH_VALUES);
        if (!wf_tensor_read_f32(read->decoder, tensor, first, count, values, error))
            return false;
        for (size_t i = 0; i < count; i++) {
            wf_format_figure(cells[i], values[i]);
            cells[i][WF_FIGURE_BYTES] = '\t';
        }
        for (uint64_t last = columns - 1 - first % columns; last < count; last += columns)
            cells[last][WF_FIGURE_BYTES] = '\n';
        wf_read_take_from(read, cells, count * CELL_BYTES);
        first += count;
    }
    return true;
}

static const struct wf_kind page = {
    .name = ".txt",
    .each = WF_EACH_TENSOR,
    .exists = wf_file_has_f32,
    .cost = WF_COST_BULK,
    .size = size,
    .read = read_range,
    .check = wf_file_check_f32,
};

const struct wf_kind wf_kind_text = WF_DIRECTORY("text", &page);
