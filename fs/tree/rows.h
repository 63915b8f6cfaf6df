/*
 * Tables with a row for each tensor, where a row takes a pass but its length does not. A read waits
 * for its first row only, while passes for the rows after it run a bounded way ahead.
 */
#ifndef WF_ROWS_H
#define WF_ROWS_H

#include "fs/tree/views/views.h"

#define WF_MOST_ROWS_AHEAD 128

/* For the analysis of a table: room for a few readers, each at another place. */
#define WF_MOST_SPARE_ROWS (4 * WF_MOST_ROWS_AHEAD)

struct wf_rows {
    const char *header;
    wf_part_bytes *row_bytes;
    void (*print)(struct wf_buffer *out, const struct wf_tensor *tensor, const void *result);

    const struct wf_analysis *analysis; /* one that remembers */
    struct wf_results *results;
    struct wf_parts *parts;
};

bool wf_rows_size(const struct wf_tree *tree, const struct wf_rows *rows, uint64_t *bytes,
                  struct wf_error *error);

/* As for WF_COST_ROWS. */
bool wf_rows_read(const struct wf_tree *tree, const struct wf_rows *rows, struct wf_read *read,
                  struct wf_error *error);

#endif
