/* What a diff is asked, and what it finds. */
#ifndef WF_DIFF_RESULT_H
#define WF_DIFF_RESULT_H

#include "core/analysis/comparison.h"
#include "core/combine/pairing.h"
#include "core/compare/changes.h"
#include "core/model/totals.h"
#include "core/open/open.h"

/* What can make two models different. */
enum wf_strictness {
    WF_COUNT_ALL,
    WF_COUNT_SETTINGS, /* tensors and settings; keys are only listed */
    WF_COUNT_TENSORS,  /* neither settings nor keys are looked at */
};

/* The diff borrows all of it. */
struct wf_diff_request {
    const char *a;
    const char *const *b;
    size_t b_count; /* With 0, B is A after the steps. */

    /* The steps change each B. Those of --only and --exclude choose among the pairs instead. */
    const struct wf_open_options *options;
    double tolerance; /* the rel_l2 up to which a tensor is the same */
    enum wf_strictness strictness;
    bool measures_common_rows; /* of tensors whose shapes differ only in the first extent */

    /* Either may be NULL. Only the calling thread calls them, several times a second. */
    const struct wf_cancel *cancel;
    void (*progress)(void *context, double share);
    void *progress_context;
};

enum wf_status {
    WF_SAME,
    WF_CHANGED,
    WF_OTHER_SHAPE,
    WF_ONLY_A,
    WF_ONLY_B,
    WF_RENAMED,
    WF_UNREAD, /* the pair could not be compared */
    WF_STATUS_COUNT,
};

/* What was found for one pair of tensors. */
struct wf_finding {
    struct wf_distance distance;
    struct wf_figures figures;
    struct wf_pair pair;
    enum wf_status status;
    bool has_figures; /* if the shapes differ, they cover the rows that both have */
};

enum wf_verdict {
    WF_VERDICT_SAME,
    WF_VERDICT_DIFFERENT,
    WF_VERDICT_UNKNOWN,
};

struct wf_operand {
    const char *name;       /* its path or URL, without secrets */
    struct wf_model *model; /* after its steps */
    struct wf_totals totals;
};

/* A against one B. */
struct wf_comparison {
    struct wf_operand b;
    bool b_is_adapter; /* its model is then A plus that adapter */
    struct wf_pairing pairing;

    struct wf_finding *findings; /* in natural order */
    size_t count;
    size_t statuses[WF_STATUS_COUNT]; /* how many findings have each */
    size_t tolerated;                 /* how many are the same only within the tolerance */
    size_t exempt;                    /* how many are not the same, but do not count */
    struct wf_distance overall;       /* of the findings for which wf_is_in_overall holds */

    struct wf_changes settings;
    struct wf_changes keys;

    enum wf_verdict verdict;
    struct wf_buffer caveats;  /* a line for each reason why the figures may mislead */
    struct wf_buffer failures; /* a line for each tensor that could not be read */
    struct wf_buffer doubts;   /* a line for each reason why the models may differ unseen */
};

struct wf_diff {
    struct wf_context *context;
    const struct wf_diff_request *request;
    struct wf_operand a;
    struct wf_model *renamed_a; /* NULL, or A under Hugging Face's names */
    struct wf_model *imatrix;   /* or NULL */
    struct wf_comparison *comparisons;
    size_t count;
    struct wf_arena arena;
};

const char *wf_verdict_name(enum wf_verdict verdict);

/* As --tsv and --json write it. NULL for WF_UNREAD. */
const char *wf_status_name(enum wf_status status);

static inline const char *wf_finding_name(const struct wf_finding *finding)
{
    return wf_pair_either(finding->pair)->name.shown;
}

/* Whether the pair holds integers or bools. They are no weights, and have no tolerance. */
bool wf_is_integer_pair(struct wf_pair pair);

bool wf_is_in_overall(const struct wf_finding *finding);

/* All are NaN if no weights were compared. */
struct wf_figures wf_overall_figures(const struct wf_comparison *comparison);

#endif
