/* A pass that measures how far one tensor is from another. */
#ifndef WF_COMPARISON_H
#define WF_COMPARISON_H

#include "core/analysis/pass.h"

/* Sums over the pairs of finite values. They use long double, so that F64 can be squared. */
struct wf_distance {
    uint64_t pairs;
    long double max_abs; /* the largest |b - a| */
    long double error_squares;
    long double a_squares;
    long double b_squares;
    long double products;

    /* What the sums leave out. */
    uint64_t skipped;   /* pairs with a NaN or an infinity in them */
    uint64_t nonfinite; /* skipped pairs whose values are unequal */
    bool bytes_differ;  /* for tensors that have no f32, which are compared by their bytes */
};

/* Returns whether the tensors differ in a way that none of the figures shows. */
static inline bool wf_distance_is_unmeasured(const struct wf_distance *distance)
{
    return distance->nonfinite > 0 || distance->bytes_differ;
}

/* If this returns false, a comparison only tells whether the dtypes and bytes are equal. */
bool wf_comparison_is_numeric(const struct wf_tensor *a, const struct wf_tensor *b);

/*
 * Integers and F64 are compared as stored, the rest as f32. NaN equals NaN. A numeric comparison
 * ends with the shorter tensor.
 */
struct wf_pass *wf_comparison_pass(const struct wf_tensor *a, const struct wf_tensor *b);
struct wf_distance wf_comparison_result(const struct wf_pass *pass);

void wf_distance_add(struct wf_distance *total, const struct wf_distance *part);

/* All figures are NaN if the tensors have values, but no pair of them is finite. */
struct wf_figures {
    double max_abs;
    double rmse;
    double rel_l2; /* |b - a| / |a|, with 0/0 as 0 */
    double cosine; /* 1 if both are zero, and NaN if just one is */
};

struct wf_figures wf_distance_figures(const struct wf_distance *distance);

#endif
