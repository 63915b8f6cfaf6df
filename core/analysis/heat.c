#include "core/analysis/heat.h"

/* A narrower row, as in a convolution's kernel, is merged with the axis before it. */
#define MIN_COLUMNS 16

/* Each column's own peak is tracked only up to this many columns, which bounds memory. */
#define MAX_TRACKED_COLUMNS 65536

/* A lane covers whole rows of cells, so threads share only the peaks of the columns. */
struct heat {
    struct wf_pass pass;
    struct wf_heat_shape shape;
    wf_level row_peak[WF_MAX_LANES]; /* the peak so far of the row that each lane is in */
    wf_level faintest_row[WF_HEAT_MAX_CELLS];
    size_t tracked_columns;
    wf_level *peaks; /* It follows `column_peaks` in the same allocation. */
    _Atomic wf_level column_peaks[];
};

static struct wf_heat_axis axis_of(uint64_t lines)
{
    uint64_t per_cell = wf_max(1, wf_divide_up(lines, WF_HEAT_MAX_CELLS));
    return (struct wf_heat_axis){lines, per_cell,
                                 (unsigned)wf_max(1, wf_divide_up(lines, per_cell))};
}

struct wf_heat_shape wf_heat_shape_of(const struct wf_tensor *tensor)
{
    if (tensor->elements == 0)
        return (struct wf_heat_shape){axis_of(0), axis_of(0)};
    uint32_t axis = tensor->rank;
    uint64_t columns = axis > 0 ? tensor->shape[--axis] : 1;
    while (axis > 1 && columns < MIN_COLUMNS)
        columns *= tensor->shape[--axis];
    return (struct wf_heat_shape){axis_of(tensor->elements / columns), axis_of(columns)};
}

static wf_level level_of(const float *value)
{
    uint32_t bits = wf_load_u32(value);
    /* Dropped bits set the lowest bit, so a NaN stays a NaN and a tiny value stays nonzero. */
    return (wf_level)(bits >> 15 | ((bits & 0x7fff) != 0));
}

static wf_level higher(wf_level a, wf_level b)
{
    return a > b ? a : b;
}

static void raise_shared(_Atomic wf_level *peak, wf_level level)
{
    wf_level seen = atomic_load_explicit(peak, memory_order_relaxed);
    while (level > seen && !atomic_compare_exchange_weak(peak, &seen, level))
        continue;
}

/* Adds the columns from `first` to `end` of one row to their cells, and returns their peak. */
static wf_level add_run(struct heat *map, wf_level *band, const float *values, uint64_t first,
                        uint64_t end)
{
    uint64_t per_cell = map->shape.across.lines_per_cell;
    bool is_tracking = map->tracked_columns > 0;
    wf_level run_peak = 0;
    for (uint64_t column = first, cell = first / per_cell; column < end; cell++) {
        wf_level peak = 0;
        for (uint64_t stop = wf_min(end, (cell + 1) * per_cell); column < stop; column++) {
            wf_level level = level_of(values++);
            peak = higher(peak, level);
            if (is_tracking)
                raise_shared(&map->column_peaks[column], level);
        }
        band[cell] = higher(band[cell], peak);
        run_peak = higher(run_peak, peak);
    }
    return run_peak;
}

static bool visit(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    struct heat *map = (struct heat *)pass;
    const float *values = wf_piece_read_f32(piece, pass->plan.tensor, 0, error);
    if (!values)
        return false;

    uint64_t columns = map->shape.across.lines;
    wf_level row_peak = map->row_peak[piece->lane];
    for (size_t done = 0; done < piece->count;) {
        uint64_t band = (piece->first + done) / columns / map->shape.down.lines_per_cell;
        uint64_t first = (piece->first + done) % columns;
        uint64_t end = wf_min(columns, first + piece->count - done);
        wf_level *cells = map->peaks + band * map->shape.across.cells;
        row_peak = higher(row_peak, add_run(map, cells, values + done, first, end));
        if (end == columns) {
            map->faintest_row[band] = (wf_level)wf_min(map->faintest_row[band], row_peak);
            row_peak = 0;
        }
        done += (size_t)(end - first);
    }
    map->row_peak[piece->lane] = row_peak;
    return true;
}

struct wf_pass *wf_heat_pass(const struct wf_tensor *tensor)
{
    struct wf_heat_shape shape = wf_heat_shape_of(tensor);
    size_t tracked = shape.across.lines <= MAX_TRACKED_COLUMNS ? (size_t)shape.across.lines : 0;
    size_t cells = (size_t)shape.down.cells * shape.across.cells;
    struct heat *map = wf_pass_new(&(struct wf_pass_plan){
        .tensor = tensor,
        .visit = visit,
        .units = tensor->elements,
        .piece_units = WF_PIECE_ELEMENTS,
        .grain = shape.down.lines_per_cell * shape.across.lines,
        .state_bytes = sizeof *map + (tracked + cells) * sizeof(wf_level),
    });
    if (!map)
        return NULL;
    map->shape = shape;
    map->tracked_columns = tracked;
    map->peaks = (void *)(map->column_peaks + tracked);
    memset(map->faintest_row, 0xff, sizeof map->faintest_row);
    return &map->pass;
}

void wf_heat_result(const struct wf_pass *pass, struct wf_heat_map *map)
{
    const struct heat *state = (const struct heat *)pass;
    map->shape = state->shape;
    map->peaks = state->peaks;
    memcpy(map->faintest_row, state->faintest_row, sizeof map->faintest_row);
    memset(map->faintest_column, 0xff, sizeof map->faintest_column);
    for (size_t column = 0; column < state->tracked_columns; column++) {
        wf_level *faintest = &map->faintest_column[column / state->shape.across.lines_per_cell];
        *faintest = (wf_level)wf_min(*faintest, state->column_peaks[column]);
    }
}
