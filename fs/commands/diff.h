/* `weightfs diff`: diff.c pairs and compares, and diff_report.c prints. */
#ifndef WF_DIFF_H
#define WF_DIFF_H

#include "core/analysis/comparison.h"
#include "core/model/model.h"

enum wf_verdict {
    WF_SAME,
    WF_CHANGED,
    WF_OTHER_SHAPE,
    WF_ONLY_A,
    WF_ONLY_B,
    WF_UNREAD, /* the pair could not be compared */
    WF_VERDICT_COUNT,
};

/* The keys, or the tensors, that have one name. One of them may be NULL. */
struct wf_key_pair {
    const struct wf_key *a;
    const struct wf_key *b;
};

struct wf_tensor_pair {
    const struct wf_tensor *a;
    const struct wf_tensor *b;
    enum wf_verdict verdict;
    bool has_figures;
    bool unmeasured; /* something differs that the figures leave out */
    struct wf_figures figures;
};

/* Both lists are in natural order. */
struct wf_diff {
    struct wf_key_pair *changed_keys;
    size_t changed_key_count;
    struct wf_tensor_pair *pairs;
    size_t pair_count;

    size_t verdicts[WF_VERDICT_COUNT]; /* how many pairs have each */
    struct wf_distance total;
    size_t tolerated; /* pairs that are the same only within the tolerance */
};

/* Whether both models have tensors, and no two of them share a name. */
bool wf_diff_has_no_match(const struct wf_diff *diff);

/* Both write to standard output, and log a failure. The report reorders the pairs. */
bool wf_diff_print_table(const struct wf_diff *diff);
bool wf_diff_print_report(struct wf_diff *diff);

#endif
