#include "fs/tree/table.h"

/* This keeps a thread busy while a reply is sent, and wastes little if the reader stops. */
#define BYTES_AHEAD_PER_THREAD (32 * WF_MIB)

/* Starting a pass makes a remote file prefetch, and this much keeps all connections busy. */
#define MIN_BYTES_AHEAD (128 * WF_MIB)

void wf_table_open(const struct wf_file *file, const struct wf_table *table)
{
    struct wf_table_state *rows = file->state;
    rows->table = table;
    rows->sections =
        (struct wf_sections){*file, table->row_bytes, .count = file->model->tensor_count};
    wf_results_init(&rows->results, file->model, &file->common->passes, &table->analysis);
}

void wf_table_close(void *state)
{
    struct wf_table_state *rows = state;
    wf_results_destroy(&rows->results);
    wf_sections_free(&rows->sections);
}

void wf_table_leave(const struct wf_file *file)
{
    struct wf_table_state *rows = file->state;
    wf_results_cancel_prepared(&rows->results);
}

bool wf_table_size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    struct wf_table_state *rows = file->state;
    if (!wf_sections_measure(&rows->sections, bytes, error))
        return false;
    *bytes += strlen(rows->table->header);
    return true;
}

/* Starts the passes for the first rows of a range. Some passes use one thread, so start enough
 * rows. */
static void work_ahead(const struct wf_file *file, struct wf_read range)
{
    struct wf_table_state *rows = file->state;
    unsigned threads = range.decoder->threads;
    unsigned unfinished = 0;
    uint64_t bytes = 0;
    for (unsigned row = 0; row < WF_MAX_ROWS_AHEAD && range.bytes > 0; row++) {
        uint32_t item;
        wf_sections_take(&rows->sections, &range, &item);
        if (wf_results_prepare(&rows->results, item)) {
            if (row == 0) /* A finished table then costs one check for each row. */
                return;
        } else {
            unfinished++;
            bytes += file->model->tensors[item]->raw_bytes;
        }
        if (unfinished > threads &&
            bytes >= wf_max(threads * BYTES_AHEAD_PER_THREAD, MIN_BYTES_AHEAD))
            break;
    }
}

static bool read_row(const struct wf_file *file, uint32_t item, struct wf_read *read,
                     struct wf_error *error)
{
    struct wf_table_state *rows = file->state;
    if (!wf_results_read(&rows->results, item, 0, 0, read->out, read->decoder->cancel, error))
        return false;
    struct wf_buffer row = {0};
    rows->table->print(&row, file->model->tensors[item], wf_results_recall(&rows->results, item));
    return wf_read_take_rendered(read, &row, error);
}

bool wf_table_read(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    struct wf_table_state *rows = file->state;
    wf_read_take_from(read, rows->table->header, strlen(rows->table->header));
    while (read->bytes > 0) {
        uint32_t item;
        work_ahead(file, *read);
        struct wf_read row = wf_sections_take(&rows->sections, read, &item);
        if (!read_row(file, item, &row, error))
            return false;
    }
    return true;
}
