/*
 * The legend below a heat map:
 *
 *     [576 x 576]
 *     ::::::::::::::::::::::::::::::      the ramp of colors
 *     1.2e-02     1.9e-01    3.0e+00      the magnitudes at its ends and its middle
 *     # 0   # dead   # inf   # nan
 */
#ifndef WF_LEGEND_H
#define WF_LEGEND_H

#include "core/model/tensor.h"

#define WF_LEGEND_MIN_WIDTH 320U
#define WF_LEGEND_HEIGHT 80U

/* The palette of a heat map. */
enum {
    WF_COLOR_ZERO,
    WF_COLOR_DEAD,
    WF_COLOR_INFINITY,
    WF_COLOR_NAN,
    WF_COLOR_BACKGROUND,
    WF_COLOR_TEXT,
    WF_COLOR_RAMP, /* the first of the remaining colors, which go from faint to bright */
    WF_RAMP_COLORS = 256 - WF_COLOR_RAMP,
};

struct wf_legend {
    unsigned width;
    char shape[48];
    char ticks[3][12];
};

/* `magnitudes` is NULL where no value lies on the ramp. */
struct wf_legend wf_legend_of(const struct wf_tensor *tensor, unsigned width,
                              const double *magnitudes);

/* Paints row `y` of the legend over a row of the background color. */
void wf_legend_paint(const struct wf_legend *legend, unsigned y, uint8_t *pixels);

#endif
