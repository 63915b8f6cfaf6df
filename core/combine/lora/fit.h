/* One change of an adapter, fitted to the weight that it is for. */
#ifndef WF_LORA_FIT_H
#define WF_LORA_FIT_H

#include "core/combine/lora/draft.h"

/* An adapter, with the target of each of its changes. */
struct wf_fitting {
    struct wf_draft *draft;
    const struct wf_adapter *adapter;
    double weight; /* of products and addends */
    struct wf_fitted {
        const struct wf_change *change;
        struct wf_target target;
        bool is_new;     /* the base has no such weight */
        bool is_loaded;  /* its whole tensor is in place */
        bool is_skipped; /* it repeats the change to a tensor that it is tied to */
    } * changes;
    size_t count;
    bool are_experts_transposed; /* set by wf_fit_orient */
};

/* Finds out which way round PEFT has the products for stacked experts. */
bool wf_fit_orient(struct wf_fitting *fitting, struct wf_error *error);

/*
 * Puts the change's whole tensor in the place of the target. If `may_resize`, it may have another
 * number of rows. A copy of the base does not undo an earlier adapter.
 */
bool wf_fit_whole(const struct wf_fitting *fitting, const struct wf_change *change,
                  const struct wf_target *target, bool may_resize, struct wf_error *error);

/* Applies the rest of the change. Fails, with both shapes, if it does not fit. */
bool wf_fit_change(const struct wf_fitting *fitting, const struct wf_fitted *fitted,
                   struct wf_error *error);

/* The product of a GGUF adapter's change alone, under the name of its target. */
struct wf_tensor *wf_fit_alone(struct wf_model *model, const struct wf_change *change,
                               double weight, struct wf_error *error);

#endif
