/* What `weightfs diff` prints. Each function that returns a bool logs its failure. */
#ifndef WF_DIFF_REPORT_H
#define WF_DIFF_REPORT_H

#include "core/compare/result.h"

/* --tsv. */
bool wf_diff_print_table(const struct wf_comparison *comparison);

/* The report on one B. */
bool wf_diff_print_report(const struct wf_diff *diff, const struct wf_comparison *comparison,
                          bool in_full);

/* A row for each B. */
bool wf_diff_print_overview(const struct wf_diff *diff);

/* Appends the report's grid, if any layer changed. `darkest` is the rel_l2 of the darkest shade. */
void wf_diff_print_grid(struct wf_buffer *out, const struct wf_comparison *comparison,
                        double darkest, bool in_full);

/* These two write their parts of the report through `out`. */
bool wf_diff_print_settings(struct wf_buffer *out, const struct wf_changes *settings, bool in_full);
bool wf_diff_print_keys(struct wf_buffer *out, const struct wf_changes *keys, bool in_full);

/* Negative if the first change matters more. This is the order of the report's lists. */
int wf_diff_rank(const struct wf_finding *a, const struct wf_finding *b);

/* Whether both models have tensors, and no two of them pair. */
static inline bool wf_diff_has_no_match(const struct wf_comparison *comparison)
{
    size_t only_a = comparison->statuses[WF_ONLY_A];
    size_t only_b = comparison->statuses[WF_ONLY_B];
    return only_a > 0 && only_b > 0 && only_a + only_b == comparison->count;
}

#endif
