/* Passes for the statistics and the histogram of a tensor, which must have `has_f32`. */
#ifndef WF_STATISTICS_H
#define WF_STATISTICS_H

#include "core/analysis/pass.h"

#define WF_HISTOGRAM_BINS 32

struct wf_statistics {
    /* These four cover the finite values, and are NaN if there are none. */
    float min;
    float max;
    double mean;
    double std; /* the population's, which divides by n */

    uint64_t nans;
    uint64_t infinities;
    uint64_t zeros;
};

/* The finite values, in equal bins from min to max. The last bin includes its upper edge. */
struct wf_histogram {
    uint64_t counts[WF_HISTOGRAM_BINS];
};

struct wf_pass *wf_statistics_pass(const struct wf_tensor *tensor);
struct wf_statistics wf_statistics_result(const struct wf_pass *pass);

struct wf_pass *wf_histogram_pass(const struct wf_tensor *tensor,
                                  const struct wf_statistics *statistics);
struct wf_histogram wf_histogram_result(const struct wf_pass *pass);

/* Returns the lower edge of a bin. */
double wf_histogram_edge(const struct wf_statistics *statistics, unsigned bin);

#endif
