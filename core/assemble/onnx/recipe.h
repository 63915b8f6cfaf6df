/* How a node turns stored codes into values, and the weight that does the same. */
#ifndef WF_ONNX_RECIPE_H
#define WF_ONNX_RECIPE_H

#include "core/model/graph.h"
#include "core/model/model.h"

enum wf_packing {
    WF_PACKING_NONE,   /* each element of the tensor is a code */
    WF_PACKING_BLOCKS, /* MatMulNBits: `rows` x `columns` codes in bytes, padded to whole blocks */
    WF_PACKING_ROWS,   /* GatherBlockQuantized: bytes of codes along the last axis */
    WF_PACKING_BNB,    /* MatMulBnb4: `rows` x `columns` codes in one run */
    WF_PACKING_GGML,   /* DequantizePacked: the bytes are ggml's blocks, which hold their scales */
};

/* The numbers come from the model, and have not been checked. */
struct wf_onnx_recipe {
    enum wf_packing packing;
    const struct wf_packed_form *form; /* for WF_PACKING_GGML, which uses no other field */
    struct wf_tensor *scales;
    struct wf_tensor *zeros;        /* NULL for the default */
    struct wf_tensor *biases;       /* NULL for none */
    const struct wf_tensor *factor; /* NULL, or one number that multiplies the scales */
    int64_t axis;                   /* along which the scales change; negative from the end */
    /* how many codes along that axis share a scale; 0 if each index has its own */
    int64_t block;
    int64_t bits, rows, columns;
    bool is_nf4;     /* and not FP4 */
    bool broadcasts; /* the shapes of the scales, zeros and biases tell their axes, as in numpy */
    bool divides;
};

bool wf_onnx_recipe_equal(const struct wf_onnx_recipe *a, const struct wf_onnx_recipe *b);

/* Whether it decodes each code alike, wherever that lies. */
bool wf_onnx_recipe_is_uniform(const struct wf_onnx_recipe *recipe);

/* An unlisted weight with the name and `raw` of `codes`. Says why not if something does not fit. */
struct wf_tensor *wf_onnx_recipe_apply(struct wf_model *model, const struct wf_onnx_recipe *recipe,
                                       const struct wf_tensor *codes, struct wf_error *error);

#endif
