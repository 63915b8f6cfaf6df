/*
 * Which tensor of one model corresponds to which of another, by their headers. pairing/ has a file
 * for each rule, and docs/reference/diff.md describes them.
 *
 * A new spelling, fused weight or tie is a row in its rule's file. Any other rule is a function on
 * the tensors that are left over, which pairing/find.c calls.
 */
#ifndef WF_PAIRING_H
#define WF_PAIRING_H

#include "core/model/model.h"
#include "core/ops/read.h"

/*
 * One of the tensors may be NULL. Each is a tensor of its side's model, or else is made from those
 * to fit its partner: a part of a fused weight, a transposition, a weight with a BatchNorm folded
 * in.
 */
struct wf_pair {
    const struct wf_tensor *a;
    const struct wf_tensor *b;

    /* It is no difference: a lone tensor is no parameter, or one of the two names means nothing. */
    bool is_exempt;
    bool is_folded;     /* one tensor was computed here, and need not be rounded as the other was */
    bool is_nameless;   /* an exporter made up the name of a tensor without a partner */
    bool is_by_content; /* only the values made this pair, which pairing by headers never does */
    uint8_t part;       /* 0, or which part of a fused tensor of A this is, counting from 1 */
};

#define WF_MAX_FUSED_PARTS 3

struct wf_side {
    const struct wf_model *model; /* the one that was given, or that under Hugging Face's names */

    /* For ONNX, the model that was opened, and the role of each of its tensors. Otherwise NULL. */
    const struct wf_model *onnx;
    const struct wf_onnx_role *roles;
};

struct wf_pairing {
    struct wf_side sides[2];
    struct wf_pair *pairs; /* in natural order, without the pieces of decoded weights */
    size_t count;
    struct wf_buffer notes; /* a line for each rule that made pairs, but for equal names */
    struct wf_model *owner; /* it holds every tensor of the pairs, and lists none */
};

struct wf_pairing_options {
    bool as_stored; /* only equal names pair */

    /* If not NULL, a few values are read to tell the epsilon of a folded BatchNorm. */
    const struct wf_decoder *decoder;

    /* If not NULL, A under Hugging Face's names is kept there for the next call. Close it. */
    struct wf_model **renamed_a;
};

/* Free the pairing even if this fails. */
bool wf_pairing_find(struct wf_pairing *pairing, const struct wf_model *a, const struct wf_model *b,
                     struct wf_pairing_options options, struct wf_error *error);

void wf_pairing_free(struct wf_pairing *pairing);

/* A tensor of that side as [out, in], if an ONNX MatMul takes it as [in, out]. Otherwise itself. */
const struct wf_tensor *wf_pairing_as_linear(struct wf_pairing *pairing, unsigned side,
                                             const struct wf_tensor *tensor,
                                             struct wf_error *error);

/* The tensor of `model` that a tensor of a pair was made from, or NULL if there is none. */
const struct wf_tensor *wf_pairing_origin(const struct wf_model *model,
                                          const struct wf_tensor *tensor);

/* Whether it is a buffer that a module makes for itself, and that only some ways of saving store.
 */
bool wf_tensor_is_bookkeeping(const struct wf_tensor *tensor);

/* The tensor whose name the pair goes by. */
static inline const struct wf_tensor *wf_pair_either(struct wf_pair pair)
{
    return pair.a ? pair.a : pair.b;
}

/* A pair's tensor of side 0 or 1. */
static inline const struct wf_tensor **wf_pair_side(struct wf_pair *pair, unsigned side)
{
    return side == 0 ? &pair->a : &pair->b;
}

enum wf_fit {
    WF_FIT_NONE,
    WF_FIT_ROWS, /* only the first extent differs, as when an embedding gains tokens */
    WF_FIT_WHOLE,
};

/* How two shapes agree. */
static inline enum wf_fit wf_shapes_fit(const struct wf_tensor *a, const struct wf_tensor *b)
{
    if (a->rank != b->rank)
        return WF_FIT_NONE;
    for (uint32_t axis = a->rank; axis-- > 0;)
        if (a->shape[axis] != b->shape[axis])
            return axis == 0 ? WF_FIT_ROWS : WF_FIT_NONE;
    return WF_FIT_WHOLE;
}

static inline enum wf_fit wf_pair_fit(struct wf_pair pair)
{
    return wf_shapes_fit(pair.a, pair.b);
}

#endif
