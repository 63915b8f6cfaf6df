/* A pass that shrinks a tensor, seen as a matrix, to a grid of the largest magnitudes. */
#ifndef WF_HEAT_H
#define WF_HEAT_H

#include "core/analysis/pass.h"

#define WF_HEAT_MAX_CELLS 512

/*
 * A magnitude in 16 bits: a float's exponent and the top of its fraction. Levels are in the order
 * of the magnitudes, and close to their logarithm. Only zero has level 0; NaN is above infinity.
 */
typedef uint16_t wf_level;

#define WF_LEVELS_PER_OCTAVE 256
#define WF_LEVEL_INFINITY 0xff00

static inline float wf_level_magnitude(wf_level level)
{
    return wf_load_f32(&(uint32_t){(uint32_t)level << 15});
}

struct wf_heat_axis {
    uint64_t lines;          /* rows or columns of the matrix */
    uint64_t lines_per_cell; /* the last cell may have fewer */
    unsigned cells;          /* at least 1 */
};

struct wf_heat_shape {
    struct wf_heat_axis down;
    struct wf_heat_axis across;
};

struct wf_heat_map {
    struct wf_heat_shape shape;
    const wf_level *peaks; /* the largest magnitude in each cell, row by row */

    /* For each row of cells, the lowest peak of any matrix row in it; likewise for columns. */
    wf_level faintest_row[WF_HEAT_MAX_CELLS];
    wf_level faintest_column[WF_HEAT_MAX_CELLS];
};

struct wf_heat_shape wf_heat_shape_of(const struct wf_tensor *tensor);

/* The tensor must have `has_f32`. */
struct wf_pass *wf_heat_pass(const struct wf_tensor *tensor);

/* The map points into the pass, so it is valid until the pass is freed. */
void wf_heat_result(const struct wf_pass *pass, struct wf_heat_map *map);

#endif
