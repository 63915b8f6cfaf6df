/* The ops that merge one tensor of several models. docs/reference/merges.md has the formulas. */
#ifndef WF_MERGED_H
#define WF_MERGED_H

#include "core/model/model.h"

enum wf_merge_method {
    WF_MERGE_LINEAR,
    WF_MERGE_SLERP,
    WF_MERGE_TIES,
};

struct wf_merge_recipe {
    enum wf_merge_method method;
    double density;        /* for TIES: above 0, and up to 1 */
    size_t count;          /* of the models besides the first; 1 for slerp */
    const double *weights; /* one for each of those; none is negative for TIES */
};

/*
 * An unlisted F32 tensor like inputs[0], merged with the recipe's count of further inputs, which
 * all have `has_f32`. Past the end of the shortest, it has the values of the first. The recipe is
 * borrowed.
 */
struct wf_tensor *wf_merged_new(struct wf_model *model, const struct wf_merge_recipe *recipe,
                                const struct wf_tensor *const *inputs, struct wf_error *error);

#endif
