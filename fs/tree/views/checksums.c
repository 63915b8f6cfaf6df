/* views/checksums.txt, in the form that `xxhsum -c` reads. */
#include "core/analysis/checksum.h"
#include "fs/tree/rows.h"

#include <inttypes.h>

static struct wf_pass *plan(const struct wf_tree *tree, uint32_t item)
{
    return wf_checksum_pass(tree->model->tensors[item]);
}

static void conclude(const struct wf_pass *pass, struct wf_buffer *result)
{
    wf_buffer_add_uint(result, wf_checksum_result(pass), sizeof(uint64_t));
}

static const struct wf_analysis analysis = {
    .plan = plan,
    .conclude = conclude,
    .remembered_bytes = sizeof(uint64_t),
    .most_spare = WF_MOST_SPARE_ROWS,
};

static uint64_t row_bytes(const struct wf_tree *tree, uint32_t item)
{
    const struct wf_tensor *tensor = tree->model->tensors[item];
    if (tensor->unreadable)
        return 0;
    return strlen("0123456789abcdef  tensors//raw\n") + strlen(tensor->name.shown);
}

static void print_row(struct wf_buffer *out, const struct wf_tensor *tensor, const void *result)
{
    wf_buffer_printf(out, "%016" PRIx64 "  tensors/%s/raw\n", wf_load_u64(result),
                     tensor->name.shown);
}

static struct wf_rows rows_of(struct wf_views *views)
{
    return (struct wf_rows){
        .header = "",
        .row_bytes = row_bytes,
        .print = print_row,
        .analysis = &analysis,
        .results = &views->checksums,
        .parts = &views->checksum_rows,
    };
}

static bool size(struct wf_tree *tree, uint32_t item, uint64_t *bytes, struct wf_error *error)
{
    (void)item;
    struct wf_rows rows = rows_of(tree->views);
    return wf_rows_size(tree, &rows, bytes, error);
}

static bool read_range(struct wf_tree *tree, uint32_t item, struct wf_read *read,
                       struct wf_error *error)
{
    (void)item;
    struct wf_rows rows = rows_of(tree->views);
    return wf_rows_read(tree, &rows, read, error);
}

static void leave(struct wf_tree *tree)
{
    wf_results_cancel_prepared(&tree->views->checksums);
}

const struct wf_kind wf_kind_checksums = {
    .name = "checksums.txt",
    .cost = WF_COST_ROWS,
    .size = size,
    .read = read_range,
    .leave = leave,
};
