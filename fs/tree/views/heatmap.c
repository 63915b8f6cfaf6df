/* views/heatmap/<name>.png: each cell's largest magnitude, relative to that of the median cell. */
#include "core/analysis/heat.h"
#include "core/analysis/results.h"
#include "fs/tree/kind.h"
#include "fs/tree/legend.h"
#include "fs/tree/png.h"

#include <math.h>

#define MIN_PIXELS 64U /* a side with fewer cells is stretched */
#define MARK_RADIUS 4U /* of a cross, in pixels */
#define MAX_MARKED_OUTLIERS 16
#define OUTLIER_OCTAVES 4 /* a cell this far above a typical one is white */
#define DASH_PIXELS 4U
#define DEAD_OCTAVES 4 /* a row or column whose peak is this far below a typical cell is dead */

/* The colors, by octaves above the typical cell. They change fastest where outliers begin. */
static const struct stop {
    double octaves;
    struct wf_color color;
} stops[] = {
    {-4, {12, 12, 36}},
    {-1.5, {24, 36, 84}},
    {0, {40, 84, 140}},
    {0.75, {48, 156, 148}},
    {1.5, {168, 216, 84}},
    {2.25, {255, 228, 64}},
    {OUTLIER_OCTAVES, {255, 255, 255}},
};

#define RAMP_OCTAVES (stops[WF_COUNT(stops) - 1].octaves - stops[0].octaves)

struct painting {
    struct wf_heat_map map;
    unsigned zoom_across; /* in pixels per cell */
    unsigned zoom_down;
    int typical;    /* the median level of the cells that are finite and not zero */
    int min_marked; /* cells from this level up get a cross */
    bool has_marks;
    bool all_zero;
    bool has_ramp; /* some cell is finite and not zero */
    struct wf_legend legend;
};

static uint8_t blend(uint8_t from, uint8_t to, double share)
{
    return (uint8_t)(from + (to - from) * share);
}

static void mix_palette(struct wf_color palette[WF_PNG_COLORS])
{
    palette[WF_COLOR_ZERO] = (struct wf_color){0, 0, 0};
    palette[WF_COLOR_NAN] = (struct wf_color){255, 0, 255};
    palette[WF_COLOR_INFINITY] = (struct wf_color){255, 0, 0};
    palette[WF_COLOR_DEAD] = (struct wf_color){255, 128, 0};
    palette[WF_COLOR_BACKGROUND] = (struct wf_color){56, 56, 60};
    palette[WF_COLOR_TEXT] = (struct wf_color){232, 232, 232};
    const struct stop *from = stops;
    for (int i = 0; i < WF_RAMP_COLORS; i++) {
        double octaves = stops[0].octaves + RAMP_OCTAVES * i / (WF_RAMP_COLORS - 1);
        from += octaves > from[1].octaves;
        const struct stop *to = from + 1;
        double share = (octaves - from->octaves) / (to->octaves - from->octaves);
        palette[WF_COLOR_RAMP + i] = (struct wf_color){
            blend(from->color.red, to->color.red, share),
            blend(from->color.green, to->color.green, share),
            blend(from->color.blue, to->color.blue, share),
        };
    }
}

static size_t count_up_to(const struct wf_heat_map *map, int level)
{
    size_t count = 0;
    for (size_t i = 0; i < (size_t)map->shape.down.cells * map->shape.across.cells; i++)
        count += map->peaks[i] <= level;
    return count;
}

/* Finds the lowest finite, nonzero level that has at least `rank` cells at or below it. */
static int level_of_rank(const struct wf_heat_map *map, size_t rank)
{
    int low = 1;
    int high = WF_LEVEL_INFINITY - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (count_up_to(map, middle) >= rank)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static unsigned zoom_of(struct wf_heat_axis axis)
{
    return (unsigned)wf_divide_up(MIN_PIXELS, axis.cells);
}

static unsigned pixels_of(struct wf_heat_axis axis)
{
    return axis.cells * zoom_of(axis);
}

static unsigned picture_width(struct wf_heat_shape shape)
{
    return (unsigned)wf_max(pixels_of(shape.across), WF_LEGEND_MIN_WIDTH);
}

static unsigned picture_height(struct wf_heat_shape shape)
{
    return pixels_of(shape.down) + WF_LEGEND_HEIGHT;
}

/* Returns 0 outside the map. A negative index has wrapped around, and so is outside too. */
static int level_at(const struct wf_heat_map *map, unsigned column, unsigned row)
{
    bool inside = column < map->shape.across.cells && row < map->shape.down.cells;
    return inside ? map->peaks[row * map->shape.across.cells + column] : 0;
}

/* One pixel is easy to miss, so NaN, infinity and the greatest outliers are drawn as crosses. */
static int marked_level(const struct painting *painting, unsigned x, unsigned y)
{
    const struct wf_heat_map *map = &painting->map;
    unsigned across = painting->zoom_across;
    unsigned down = painting->zoom_down;
    int level = level_at(map, x / across, y / down);
    for (unsigned i = 0; i <= 2 * MARK_RADIUS && level < painting->min_marked; i++) {
        int beside = level_at(map, (x + i - MARK_RADIUS) / across, y / down);
        int above = level_at(map, x / across, (y + i - MARK_RADIUS) / down);
        if (beside >= painting->min_marked || above >= painting->min_marked)
            level = beside > above ? beside : above;
    }
    return level;
}

/* A dead row or column shares its cells with live ones that would hide it, so it gets dashes. */
static bool is_dash(const struct painting *painting, int faintest, uint64_t length, unsigned along)
{
    bool dead = faintest == 0 || faintest < painting->typical - DEAD_OCTAVES * WF_LEVELS_PER_OCTAVE;
    return dead && length > 1 && !painting->all_zero && along / DASH_PIXELS % 3 != 2;
}

static uint8_t color_at(const struct painting *painting, unsigned x, unsigned y)
{
    const struct wf_heat_map *map = &painting->map;
    unsigned column = x / painting->zoom_across;
    unsigned row = y / painting->zoom_down;
    int level = painting->has_marks ? marked_level(painting, x, y) : level_at(map, column, row);
    if (level >= WF_LEVEL_INFINITY)
        return level > WF_LEVEL_INFINITY ? WF_COLOR_NAN : WF_COLOR_INFINITY;

    double octaves = (double)(level - painting->typical) / WF_LEVELS_PER_OCTAVE;
    bool dashed = is_dash(painting, map->faintest_row[row], map->shape.across.lines, x) ||
                  is_dash(painting, map->faintest_column[column], map->shape.down.lines, y);
    if (dashed && (level == 0 || octaves < 1)) /* a dash never hides an outlier */
        return WF_COLOR_DEAD;
    if (level == 0)
        return WF_COLOR_ZERO;
    double share = fmin(fmax((octaves - stops[0].octaves) / RAMP_OCTAVES, 0), 1);
    return (uint8_t)(WF_COLOR_RAMP + share * (WF_RAMP_COLORS - 1));
}

static void paint_row(const void *context, unsigned y, uint8_t *pixels)
{
    const struct painting *painting = context;
    struct wf_heat_shape shape = painting->map.shape;
    memset(pixels, WF_COLOR_BACKGROUND, picture_width(shape));
    if (y >= pixels_of(shape.down))
        wf_legend_paint(&painting->legend, y - pixels_of(shape.down), pixels);
    else
        for (unsigned x = 0, end = pixels_of(shape.across); x < end; x++)
            pixels[x] = color_at(painting, x, y);
}

static void choose_levels(struct painting *painting)
{
    const struct wf_heat_map *map = &painting->map;
    size_t cells = count_up_to(map, UINT16_MAX);
    size_t zeros = count_up_to(map, 0);
    size_t finite = count_up_to(map, WF_LEVEL_INFINITY - 1);
    painting->all_zero = zeros == cells;
    painting->has_ramp = finite > zeros;
    painting->typical = level_of_rank(map, (zeros + finite + 1) / 2);

    int white = painting->typical + OUTLIER_OCTAVES * WF_LEVELS_PER_OCTAVE;
    int rare = level_of_rank(map, finite - (size_t)wf_min(finite, MAX_MARKED_OUTLIERS)) + 1;
    painting->min_marked = (int)wf_min(wf_max((size_t)white, (size_t)rare), WF_LEVEL_INFINITY);
    painting->has_marks = count_up_to(map, painting->min_marked - 1) < cells;
}

static void paint(const struct wf_pass *pass, struct wf_buffer *png)
{
    struct painting painting;
    const struct wf_heat_map *map = &painting.map;
    wf_heat_result(pass, &painting.map);
    painting.zoom_across = zoom_of(map->shape.across);
    painting.zoom_down = zoom_of(map->shape.down);
    choose_levels(&painting);
    double typical = wf_level_magnitude((wf_level)painting.typical);
    double ticks[] = {typical * exp2(stops[0].octaves), typical, typical * exp2(OUTLIER_OCTAVES)};
    painting.legend = wf_legend_of(pass->plan.tensor, picture_width(map->shape),
                                   painting.has_ramp ? ticks : NULL);

    struct wf_color palette[WF_PNG_COLORS];
    mix_palette(palette);
    wf_png_write(png, &(struct wf_picture){
                          .width = picture_width(map->shape),
                          .height = picture_height(map->shape),
                          .palette = palette,
                          .paint_row = paint_row,
                          .context = &painting,
                      });
}

static struct wf_pass *plan(const struct wf_tensor *tensor, const void *earlier)
{
    (void)earlier;
    return wf_heat_pass(tensor);
}

/* A map takes up to 640 KiB and a picture 300 KiB, so these limits keep the total within 8 MiB. */
static const struct wf_analysis analysis = {
    .plan = plan,
    .conclude = paint,
    .most_spare = 8,
    .most_busy = 6,
};

static bool open_state(const struct wf_file *file, struct wf_error *error)
{
    (void)error;
    wf_results_init(file->state, file->model, &file->common->passes, &analysis);
    return true;
}

static void close_state(void *state)
{
    wf_results_destroy(state);
}

static bool size(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    (void)error;
    struct wf_heat_shape shape = wf_heat_shape_of(wf_file_tensor(file));
    *bytes = wf_png_bytes(picture_width(shape), picture_height(shape));
    return true;
}

static bool read_range(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    return wf_results_read(file->state, file->item, read->offset, read->bytes, read->out,
                           read->decoder->cancel, error);
}

static const struct wf_kind picture = {
    .name = ".png",
    .each = WF_EACH_TENSOR,
    .state = &(const struct wf_state){sizeof(struct wf_results), open_state, close_state},
    .exists = wf_file_has_f32,
    .cost = WF_COST_PASS,
    .size = size,
    .read = read_range,
    .check = wf_file_check_pass,
};

const struct wf_kind wf_kind_heatmap = WF_DIRECTORY("heatmap", &picture);
