/* views/checksums.txt, in the form that `xxhsum -c` reads. */
#include "core/analysis/checksum.h"
#include "fs/tree/kind.h"
#include "fs/tree/table.h"

#include <inttypes.h>

static struct wf_pass *plan(const struct wf_tensor *tensor, const void *earlier)
{
    (void)earlier;
    return wf_checksum_pass(tensor);
}

static void conclude(const struct wf_pass *pass, struct wf_buffer *result)
{
    wf_buffer_add_uint(result, wf_checksum_result(pass), sizeof(uint64_t));
}

static uint64_t row_bytes(const struct wf_file *file, uint32_t item)
{
    const struct wf_tensor *tensor = file->model->tensors[item];
    if (tensor->unreadable || tensor->oversized)
        return 0;
    return strlen("0123456789abcdef  tensors//raw\n") + strlen(tensor->name.shown);
}

static void print_row(struct wf_buffer *out, const struct wf_tensor *tensor, const void *result)
{
    wf_buffer_printf(out, "%016" PRIx64 "  tensors/%s/raw\n", wf_load_u64(result),
                     tensor->name.shown);
}

static bool open_state(const struct wf_file *file, struct wf_error *error)
{
    static const struct wf_table table = {
        .header = "",
        .row_bytes = row_bytes,
        .print = print_row,
        .analysis = {plan, conclude, sizeof(uint64_t), .most_spare = WF_MAX_SPARE_ROWS},
    };
    (void)error;
    wf_table_open(file, &table);
    return true;
}

const struct wf_kind wf_kind_checksums = {
    .name = "checksums.txt",
    .state = &(const struct wf_state){sizeof(struct wf_table_state), open_state, wf_table_close},
    .cost = WF_COST_ROWS,
    .size = wf_table_size,
    .read = wf_table_read,
    .leave = wf_table_leave,
};
