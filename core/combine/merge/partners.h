/* For each float tensor of a model, the values of another model that are merged into it. */
#ifndef WF_MERGE_PARTNERS_H
#define WF_MERGE_PARTNERS_H

#include "core/combine/pairing.h"

struct wf_partners {
    const struct wf_model *model;
    const struct wf_model *other;
    struct wf_model *owner; /* of the tensors that are made to fit */

    /*
     * By `sequence` in the model, and zeroed at first. A partner has its tensor's layout and shape,
     * but embeddings may differ in their rows. Integers, pieces and lone buffers get none.
     */
    const struct wf_tensor **of;

    bool needs_hf_names; /* Nothing was found, because the model must be renamed first. */
};

/* Fails with the cause if a weight of either model cannot be merged. */
bool wf_partners_find(struct wf_partners *partners, struct wf_pairing_options options,
                      struct wf_error *error);

#endif
