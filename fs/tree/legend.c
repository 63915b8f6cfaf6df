#include "fs/tree/legend.h"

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
        (void)snprintf(legend.ticks[i], sizeof legend.ticks[i], "%.1e", magnitudes[i]);
    return legend;
}

/* The first is flush left, the last flush right. */
static bool ticks_have_ink(const struct wf_legend *legend, unsigned x, unsigned y)
{
    for (unsigned i = 0; i < WF_COUNT(legend->ticks); i++) {
        struct wf_str text = wf_str_of(legend->ticks[i]);
        unsigned start = (legend->width - (unsigned)text.bytes * WF_LETTER_WIDTH) * i / 2;
        if (wf_font_has_ink(text, x - start, y))
            return true;
    }
    return false;
}

static uint8_t swatch_color(unsigned x, unsigned y)
{
    static const char *const names[] = {[WF_COLOR_ZERO] = "0",
                                        [WF_COLOR_DEAD] = "dead",
                                        [WF_COLOR_INFINITY] = "inf",
                                        [WF_COLOR_NAN] = "nan"};
    for (unsigned color = 0; color < WF_COUNT(names); color++) {
        if (x < WF_LETTER_HEIGHT)
            return (uint8_t)color;
        struct wf_str name = wf_str_of(names[color]);
        if (wf_font_has_ink(name, x - WF_LETTER_HEIGHT - MARGIN, y))
            return WF_COLOR_INK;
        x -= ((unsigned)name.bytes + 3) * WF_LETTER_WIDTH;
    }
    return WF_COLOR_PAPER;
}

/* Coordinates that pass below zero wrap, and so lie outside whatever they are compared with. */
uint8_t wf_legend_color(const struct wf_legend *legend, unsigned x, unsigned y)
{
    x -= MARGIN;
    unsigned line = (y - MARGIN) / LINE_HEIGHT;
    y = (y - MARGIN) % LINE_HEIGHT;
    if (x >= legend->width || y >= WF_LETTER_HEIGHT || line > LINE_SWATCHES)
        return WF_COLOR_PAPER;
    if (line == LINE_RAMP)
        return (uint8_t)(WF_COLOR_RAMP + x * WF_RAMP_COLORS / legend->width);
    if (line == LINE_SWATCHES)
        return swatch_color(x, y);
    bool has_ink = line == LINE_SHAPE ? wf_font_has_ink(wf_str_of(legend->shape), x, y)
                                      : ticks_have_ink(legend, x, y);
    return has_ink ? WF_COLOR_INK : WF_COLOR_PAPER;
}
