/* The importance of each value of a weight, from an imatrix, under any names and in any layout. */
#ifndef WF_IMPORTANCE_H
#define WF_IMPORTANCE_H

#include "core/compare/result.h"

/* Both models have a tensor for each weight that the imatrix covers, with that weight's shape. */
struct wf_importances {
    struct wf_model *stored;  /* under GGUF's names */
    struct wf_model *renamed; /* under Hugging Face's; NULL where no family is known */
};

/* For a diff with an imatrix. Close them even if this fails. */
bool wf_importances_open(struct wf_importances *importances, const struct wf_diff *diff,
                         struct wf_error *error);

/* NULL if the imatrix does not cover the pair, or there is none. */
const struct wf_tensor *wf_importances_find(const struct wf_importances *importances,
                                            struct wf_pair pair);

void wf_importances_close(struct wf_importances *importances);

#endif
