/* `weightfs diff`: diff.c compares the tensors, and diff_keys.c the keys. The others print. */
#ifndef WF_DIFF_H
#define WF_DIFF_H

#include "core/analysis/comparison.h"
#include "core/combine/pairing.h"
#include "fs/commands/diff_keys.h"

enum wf_verdict {
    WF_SAME,
    WF_CHANGED,
    WF_OTHER_SHAPE,
    WF_ONLY_A,
    WF_ONLY_B,
    WF_UNREAD, /* the pair could not be compared */
    WF_VERDICT_COUNT,
};

/* What was found for one pair of tensors. */
struct wf_finding {
    struct wf_pair pair;
    const char *name;
    enum wf_verdict verdict;
    bool has_figures; /* if the shapes differ, they cover the rows that both have */
    struct wf_distance distance;
    struct wf_figures figures;
};

struct wf_diff {
    struct wf_pairing pairing;
    bool b_is_adapter; /* A is then compared with A plus B */
    struct wf_key_changes keys;
    struct wf_finding *findings; /* in natural order */
    size_t count;

    size_t verdicts[WF_VERDICT_COUNT]; /* how many findings have each */
    size_t tolerated;                  /* how many are the same only within the tolerance */
};

/* Whether both models have tensors, and no two of them pair. */
static inline bool wf_diff_has_no_match(const struct wf_diff *diff)
{
    size_t only_a = diff->verdicts[WF_ONLY_A];
    size_t only_b = diff->verdicts[WF_ONLY_B];
    return only_a > 0 && only_b > 0 && only_a + only_b == diff->count;
}

/* These write to standard output, and log any failure. The report reorders the findings. */
bool wf_diff_print_table(const struct wf_diff *diff);
bool wf_diff_print_report(struct wf_diff *diff, bool in_full);

/* Appends the report's grid, if any layer changed. `darkest` is the rel_l2 of the darkest shade. */
void wf_diff_print_grid(struct wf_buffer *out, const struct wf_diff *diff, double darkest,
                        bool in_full);

#endif
