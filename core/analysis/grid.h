/* A tensor seen as a matrix and shrunk to a small grid, in a way that loses no extreme. */
#ifndef WF_GRID_H
#define WF_GRID_H

#include "core/analysis/pass.h"

#define WF_GRID_MAX_CELLS 512

/*
 * A magnitude in 16 bits: a float's exponent and the top of its fraction. Levels are in the order
 * of the magnitudes, and close to their logarithm. Only zero has level 0; NaN is above infinity.
 */
typedef uint16_t wf_level;

#define WF_LEVELS_PER_OCTAVE 256
#define WF_LEVEL_INFINITY 0xff00

struct wf_axis {
    uint64_t lines;          /* rows or columns of the matrix */
    uint64_t lines_per_cell; /* the last cell may have fewer */
    unsigned cells;          /* at least 1 */
};

struct wf_grid_shape {
    struct wf_axis down;
    struct wf_axis across;
};

struct wf_grid {
    struct wf_grid_shape shape;
    const wf_level *peaks; /* the largest magnitude in each cell, row by row */

    /* For each band of cells: of the peaks of the whole rows, or columns, in it, the lowest. */
    wf_level faintest_row[WF_GRID_MAX_CELLS];
    wf_level faintest_column[WF_GRID_MAX_CELLS];
};

struct wf_grid_shape wf_grid_shape_of(const struct wf_tensor *tensor);

/* Needs `has_f32`. */
struct wf_pass *wf_grid_pass(const struct wf_tensor *tensor);

/* The grid borrows from the pass. */
void wf_grid_result(const struct wf_pass *pass, struct wf_grid *grid);

#endif
