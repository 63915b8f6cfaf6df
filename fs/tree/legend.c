#include "fs/tree/legend.h"

#include "core/base/text.h"
#include "fs/tree/font.h"

#include <inttypes.h>
#include <stdio.h>

#define MARGIN 6U
#define LINE_HEIGHT 18U

enum line {
    LINE_SHAPE,
    LINE_RAMP,
    LINE_TICKS,
    LINE_SWATCHES,
};

struct wf_legend wf_legend_of(const struct wf_tensor *tensor, unsigned width,
                              const double *magnitudes)
{
    struct wf_legend legend = {.width = width - 2 * MARGIN, .shape = "["};
    size_t room = (size_t)wf_min(legend.width / WF_LETTER_WIDTH, sizeof legend.shape - 1);
    size_t used = 1;
    for (uint32_t axis = 0; axis < tensor->rank && used < room; axis++)
        used += (size_t)snprintf(legend.shape + used, room - used, "%s%" PRIu64, axis ? " x " : "",
                                 tensor->shape[axis]);
    if (used < room)
        stpcpy(legend.shape + used, "]");
    else
        stpcpy(legend.shape + room - strlen("...]"), "...]");

    for (size_t i = 0; magnitudes && i < WF_COUNT(legend.ticks); i++)
        wf_snprintf(legend.ticks[i], sizeof legend.ticks[i], "%.1e", magnitudes[i]);
    return legend;
}

/* The first label is flush left, and the last is flush right. */
static void paint_ticks(const struct wf_legend *legend, unsigned y, uint8_t *pixels)
{
    for (unsigned i = 0; i < WF_COUNT(legend->ticks); i++) {
        size_t spare = legend->width - strlen(legend->ticks[i]) * WF_LETTER_WIDTH;
        wf_font_paint(legend->ticks[i], y, WF_COLOR_TEXT, pixels + spare * i / 2);
    }
}

static void paint_swatches(unsigned y, uint8_t *pixels)
{
    static const char *const names[] = {[WF_COLOR_ZERO] = "0",
                                        [WF_COLOR_DEAD] = "dead",
                                        [WF_COLOR_INFINITY] = "inf",
                                        [WF_COLOR_NAN] = "nan"};
    for (unsigned color = 0; color < WF_COUNT(names); color++) {
        memset(pixels, (int)color, WF_LETTER_HEIGHT);
        wf_font_paint(names[color], y, WF_COLOR_TEXT, pixels + WF_LETTER_HEIGHT + MARGIN);
        pixels += (strlen(names[color]) + 3) * WF_LETTER_WIDTH;
    }
}

void wf_legend_paint(const struct wf_legend *legend, unsigned y, uint8_t *pixels)
{
    if (y < MARGIN || (y - MARGIN) % LINE_HEIGHT >= WF_LETTER_HEIGHT)
        return;
    unsigned line = (y - MARGIN) / LINE_HEIGHT;
    y = (y - MARGIN) % LINE_HEIGHT;
    pixels += MARGIN;
    if (line == LINE_SHAPE)
        wf_font_paint(legend->shape, y, WF_COLOR_TEXT, pixels);
    else if (line == LINE_TICKS)
        paint_ticks(legend, y, pixels);
    else if (line == LINE_SWATCHES)
        paint_swatches(y, pixels);
    else if (line == LINE_RAMP)
        for (unsigned x = 0; x < legend->width; x++)
            pixels[x] = (uint8_t)(WF_COLOR_RAMP + x * WF_RAMP_COLORS / legend->width);
}
