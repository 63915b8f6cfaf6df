#include "core/convert/trace.h"

#include "core/ops/rows.h"

const struct wf_tensor *wf_names_trace(const struct wf_tensor *tensor, uint64_t *element)
{
    /* What lies between a renamed tensor and the base is unlisted, and so has no shown name. */
    do {
        struct wf_run run = {tensor->inputs[0], *element, 1};
        bool is_transposed =
            !wf_rows_locate(tensor, *element, &run) && tensor->layout && !tensor->layout->read_f32;
        if (is_transposed) {
            uint64_t rows = tensor->shape[tensor->rank - 2];
            uint64_t columns = tensor->shape[tensor->rank - 1];
            uint64_t within = *element % (rows * columns);
            run.first = *element - within + within % columns * rows + within / columns;
        }
        tensor = run.tensor;
        *element = run.first;
    } while (!tensor->name.shown);
    return tensor;
}
