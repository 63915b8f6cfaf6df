/*
 * Tensors that are one in memory, such as the embeddings and the head. A checkpoint mostly stores
 * only the first. What is loaded into either reaches both. What is trained for one of them alone
 * unties them, and the other then keeps the values that they shared.
 */
#ifndef WF_LORA_TIES_H
#define WF_LORA_TIES_H

#include "core/combine/lora/fit.h"

#define WF_MAX_TIES 8

struct wf_tie {
    const struct wf_tensor *owner;
    const struct wf_tensor *twin;
    bool is_input; /* the twin is an encoder's or decoder's embeddings, and no head */
    bool is_used;  /* the model's class has the twin */
    enum {
        WF_TIE_UNCHECKED, /* both are stored, and they are tied if their values are equal */
        WF_TIE_HOLDS,
        WF_TIE_ABSENT, /* they were never tied */
        WF_TIE_BROKEN,
    } state;
};

struct wf_ties {
    const struct wf_tensor *embeddings; /* NULL if they are not known */
    struct wf_tie items[WF_MAX_TIES];
    size_t count;
};

/* Adds to the draft the twins that the base does not store. */
bool wf_ties_open(struct wf_ties *ties, struct wf_draft *draft, struct wf_error *error);

/* Whether the tensor has a row for each token. */
bool wf_ties_include(const struct wf_ties *ties, const struct wf_tensor *tensor);

/* Comes before an adapter's other changes. It loads what is shared, and unties what is not. */
bool wf_ties_prepare(struct wf_ties *ties, struct wf_fitting *fitting, struct wf_error *error);

/* Comes after all adapters. It gives the twins their values, and the config its setting. */
bool wf_ties_finish(struct wf_ties *ties, struct wf_draft *draft, struct wf_error *error);

#endif
