/* Passes that measure how far tensors are from each other. */
#ifndef WF_COMPARISON_H
#define WF_COMPARISON_H

#include "core/analysis/pass.h"

#include <math.h>

/* Sums over the pairs of finite values. They use long double, so that F64 can be squared. */
struct wf_distance {
    long double max_abs; /* the largest |b - a| */
    long double error_squares;
    long double a_squares;
    long double b_squares;
    long double products;
    double weighted_errors, weighted_squares; /* of b - a and of a, times each value's importance */
    uint64_t pairs;

    /* What the sums leave out. */
    uint64_t skipped;   /* pairs with a NaN or an infinity in them */
    uint64_t nonfinite; /* skipped pairs whose values are unequal */
    bool bytes_differ;  /* for tensors that have no f32, which are compared by their bytes */
    bool is_weighted;
};

/* Returns whether the tensors differ in a way that none of the figures shows. */
static inline bool wf_distance_is_unmeasured(const struct wf_distance *distance)
{
    return distance->nonfinite > 0 || distance->bytes_differ;
}

/* If this returns false, a comparison only tells whether the dtypes and bytes are equal. */
bool wf_comparison_is_numeric(const struct wf_tensor *a, const struct wf_tensor *b);

/* Whether both are compared as f32, and have as many elements. Only such a `b` can share a pass. */
bool wf_comparison_is_plain(const struct wf_tensor *a, const struct wf_tensor *b);

#define WF_MAX_COMPARED 32

/*
 * Compares `a` with each of `count` others, and reads it once. Integers and F64 are compared as
 * stored, the rest as f32. NaN equals NaN. A numeric comparison ends with the shorter tensor.
 *
 * `importance` is NULL, or has a number for each element. Only plain comparisons use it.
 */
struct wf_pass *wf_comparison_pass(const struct wf_tensor *a, const struct wf_tensor *const *others,
                                   size_t count, const struct wf_tensor *importance);
struct wf_distance wf_comparison_result(const struct wf_pass *pass, size_t index);

/* A hash of the first `count` values, which is the same for all tensors that compare as equal. */
struct wf_pass *wf_digest_pass(const struct wf_tensor *tensor, uint64_t count);
uint64_t wf_digest_result(const struct wf_pass *pass);

void wf_distance_add(struct wf_distance *total, const struct wf_distance *part);

/* All figures are NaN if the tensors have values, but no pair of them is finite. */
struct wf_figures {
    double max_abs;
    double rmse;
    double rel_l2;      /* |b - a| / |a|, with 0/0 as 0 */
    double cosine;      /* 1 if both are zero, and NaN if just one is */
    double weighted_l2; /* as rel_l2; NaN without importances */
};

#define WF_NO_FIGURES ((struct wf_figures){NAN, NAN, NAN, NAN, NAN})

struct wf_figures wf_distance_figures(const struct wf_distance *distance);

#endif
