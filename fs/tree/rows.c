#include "fs/tree/rows.h"

/* Enough to keep a thread busy while a reply travels, and little to waste if the reader leaves. */
#define BYTES_AHEAD_PER_THREAD (32 * WF_MIB)

bool wf_rows_size(const struct wf_tree *tree, const struct wf_rows *rows, uint64_t *bytes,
                  struct wf_error *error)
{
    if (!wf_parts_measure(rows->parts, tree, rows->row_bytes, tree->model->tensor_count, bytes,
                          error))
        return false;
    *bytes += strlen(rows->header);
    return true;
}

/* Starts the passes for the first rows of a range. A serial pass needs a row for each thread. */
static void work_ahead(const struct wf_tree *tree, const struct wf_rows *rows, struct wf_read range)
{
    unsigned threads = tree->decoder->threads;
    unsigned unfinished = 0;
    uint64_t bytes = 0;
    for (unsigned row = 0; row < WF_MOST_ROWS_AHEAD && range.bytes > 0; row++) {
        uint32_t item;
        wf_parts_take(rows->parts, &range, &item);
        if (!wf_results_prepare(rows->results, rows->analysis, item)) {
            unfinished++;
            bytes += tree->model->tensors[item]->raw_bytes;
        }
        if (unfinished > threads && bytes >= threads * BYTES_AHEAD_PER_THREAD)
            break;
    }
}

static bool read_row(const struct wf_tree *tree, const struct wf_rows *rows, uint32_t item,
                     struct wf_read *read, struct wf_error *error)
{
    struct wf_read nothing = {.out = read->out, .cancel = read->cancel};
    if (!wf_results_read(rows->results, rows->analysis, item, &nothing, error))
        return false;
    struct wf_buffer row = {0};
    rows->print(&row, tree->model->tensors[item],
                wf_results_recall(rows->results, rows->analysis, item));
    return wf_read_take_rendered(read, &row, error);
}

bool wf_rows_read(const struct wf_tree *tree, const struct wf_rows *rows, struct wf_read *read,
                  struct wf_error *error)
{
    uint64_t file_bytes;
    if (!wf_rows_size(tree, rows, &file_bytes, error))
        return false;
    struct wf_read rest = *read;
    wf_read_take_from(&rest, rows->header, strlen(rows->header));
    work_ahead(tree, rows, rest);

    while (rest.bytes > 0) {
        uint32_t item;
        struct wf_read row = wf_parts_take(rows->parts, &rest, &item);
        size_t done = (size_t)(row.out - read->out);
        bool due = done == 0 || wf_results_prepare(rows->results, rows->analysis, item);
        if (!due || !read_row(tree, rows, item, &row, error)) {
            read->bytes = done; /* the next read meets a failure again, and reports it */
            return done > 0;
        }
    }
    return true;
}
