/*
 * The inner loops of statistics and comparison. Element i goes to column i % WF_SUM_COLUMNS at
 * every SIMD level, so all levels add in the same order and give the same bits. Sums are doubles,
 * in which no float's square overflows: a sum is finite exactly if all its values are.
 */
#ifndef WF_SUMS_H
#define WF_SUMS_H

#include "core/dtypes/simd.h"

#define WF_SUM_COLUMNS 8

struct wf_value_sums {
    float min;
    float max;
    double sum;
    double squares; /* of the distances from the first value */
    uint64_t zeros;
};

struct wf_pair_sums {
    double max_abs; /* of b - a */
    double error_squares;
    double a_squares;
    double b_squares;
    double products;
};

struct wf_weighted_sums {
    double error_squares; /* each times its weight */
    double a_squares;
};

/* `count` is from 1 to 2^32. */
struct wf_value_sums wf_sum_values(enum wf_simd simd, const float *values, size_t count);

struct wf_pair_sums wf_sum_pairs(enum wf_simd simd, const float *a, const float *b, size_t count);

struct wf_weighted_sums wf_sum_weighted(enum wf_simd simd, const float *a, const float *b,
                                        const float *weights, size_t count);

#endif
