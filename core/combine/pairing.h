/* Which tensor of one model corresponds to which of another. See docs/diff.md. */
#ifndef WF_PAIRING_H
#define WF_PAIRING_H

#include "core/model/model.h"

/* One of them may be NULL. */
struct wf_pair {
    const struct wf_tensor *a;
    const struct wf_tensor *b;
};

/* How the names of one model are read. */
struct wf_side {
    const struct wf_model *model; /* the one that was given, or `renamed` */
    struct wf_model *renamed;     /* NULL, or that one under Hugging Face names */
    struct wf_str prefix;         /* left off the escaped names that have it; may be empty */
};

struct wf_pairing {
    struct wf_side sides[2];
    struct wf_pair *pairs; /* in natural order, without the pieces of quantized weights */
    size_t count;
};

/*
 * Pairs by the names as they are. Where none match, and unless `as_stored`, it tries Hugging Face
 * names and leading prefixes, and takes what pairs most. It borrows the models. Free it either way.
 */
bool wf_pairing_find(struct wf_pairing *pairing, const struct wf_model *a, const struct wf_model *b,
                     bool as_stored, struct wf_error *error);

void wf_pairing_free(struct wf_pairing *pairing);

/* The tensor whose name the pair goes by. */
static inline const struct wf_tensor *wf_pair_either(struct wf_pair pair)
{
    return pair.a ? pair.a : pair.b;
}

enum wf_fit {
    WF_FIT_NONE,
    WF_FIT_ROWS, /* only the first extent differs, as when an embedding gains tokens */
    WF_FIT_WHOLE,
};

/* How the shapes of its two tensors agree. */
enum wf_fit wf_pair_fit(struct wf_pair pair);

#endif
