/*
 * Tables with a row for each tensor. A row's content needs a pass over the tensor, but its length
 * does not. While a read waits for one row, passes for a limited number of later rows also run.
 */
#ifndef WF_TABLE_H
#define WF_TABLE_H

#include "core/analysis/results.h"
#include "fs/tree/sections.h"

#define WF_MAX_ROWS_AHEAD 128

/* A table keeps this many unread rows, which is enough for a few readers at different places. */
#define WF_MAX_SPARE_ROWS (4 * WF_MAX_ROWS_AHEAD)

struct wf_table {
    const char *header;
    uint64_t (*row_bytes)(const struct wf_file *file, uint32_t item);
    void (*print)(struct wf_buffer *out, const struct wf_tensor *tensor, const void *result);
    struct wf_analysis analysis; /* its `remembered_bytes` must be set */
};

/* The state of a table's kind must begin with this struct. */
struct wf_table_state {
    const struct wf_table *table;
    struct wf_results results;
    struct wf_sections sections;
};

void wf_table_open(const struct wf_file *file, const struct wf_table *table);
void wf_table_close(void *state);

/* The `size`, `read` and `leave` of a table's kind, whose cost is WF_COST_ROWS. */
bool wf_table_size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error);
bool wf_table_read(const struct wf_file *file, struct wf_read *read, struct wf_error *error);
void wf_table_leave(const struct wf_file *file);

#endif
