/* Transposition in memory. */
#ifndef WF_TRANSPOSE_H
#define WF_TRANSPOSE_H

#include "core/base/base.h"

struct wf_transposition {
    size_t item_bytes;
    size_t rows; /* of the input, and so columns of the output */
    size_t columns;
    size_t in_row_bytes; /* from one row to the next */
    size_t out_row_bytes;
};

/*
 * Transposes the top left part that is made of whole squares of 16 bytes a side, and returns that
 * side in items. Returns 0, having done nothing, unless items have 2 or 4 bytes.
 */
size_t wf_transpose_squares(const struct wf_transposition *job, const char *in, char *out);

#endif
