#include "core/analysis/statistics.h"

#include <math.h>

/* Neighbouring values often share a bin. With separate tallies, their increments can overlap. */
#define TALLIES 4

struct histogram {
    struct wf_pass pass;
    double min;
    double range;
    struct wf_histogram lanes[];
};

static bool visit(struct wf_pass *pass, const struct wf_piece *piece, struct wf_error *error)
{
    struct histogram *histogram = (struct histogram *)pass;
    const float *values = wf_piece_read_f32(piece, pass->plan.tensor, 0, error);
    if (!values)
        return false;

    uint32_t tallies[TALLIES][WF_HISTOGRAM_BINS + 1] = {0}; /* The extra bin is for the maximum. */
    for (size_t i = 0; i < piece->count; i++) {
        double place = (values[i] - histogram->min) / histogram->range;
        if (place >= 0 && place <= 1)
            tallies[i % TALLIES][(int)(place * WF_HISTOGRAM_BINS)]++;
    }
    uint64_t *counts = histogram->lanes[piece->lane].counts;
    for (size_t tally = 0; tally < TALLIES; tally++)
        for (size_t bin = 0; bin <= WF_HISTOGRAM_BINS; bin++)
            counts[wf_min(bin, WF_HISTOGRAM_BINS - 1)] += tallies[tally][bin];
    return true;
}

struct wf_pass *wf_histogram_pass(const struct wf_tensor *tensor,
                                  const struct wf_statistics *statistics)
{
    struct histogram *histogram = wf_pass_new(&(struct wf_pass_plan){
        .tensor = tensor,
        .visit = visit,
        .units = isnan(statistics->min) ? 0 : tensor->elements,
        .piece_units = WF_PIECE_ELEMENTS,
        .state_bytes = sizeof *histogram,
        .lane_bytes = sizeof histogram->lanes[0],
    });
    if (histogram) {
        histogram->min = statistics->min;
        histogram->range = statistics->max > statistics->min ? statistics->max - histogram->min : 1;
    }
    return (struct wf_pass *)histogram;
}

struct wf_histogram wf_histogram_result(const struct wf_pass *pass)
{
    struct wf_histogram total = {0};
    for (unsigned lane = 0; lane < pass->lanes; lane++)
        for (size_t bin = 0; bin < WF_HISTOGRAM_BINS; bin++)
            total.counts[bin] += ((const struct histogram *)pass)->lanes[lane].counts[bin];
    return total;
}

double wf_histogram_edge(const struct wf_statistics *statistics, unsigned bin)
{
    double min = statistics->min;
    return min + (statistics->max - min) * bin / WF_HISTOGRAM_BINS;
}
