/* What an ONNX graph tells of its tensors: which are the weights of layers, and how they lie. */
#ifndef WF_ONNX_LAYERS_H
#define WF_ONNX_LAYERS_H

#include "core/model/graph.h"
#include "core/model/model.h"

enum wf_axes {
    WF_AXES_OTHER,  /* not a matrix that a layer multiplies by */
    WF_AXES_IN_OUT, /* as MatMul takes it */
    WF_AXES_OUT_IN, /* as a torch Linear holds it */
    WF_AXES_PACKED, /* [out, in] too, but made by a quantizer from a MatMul's [in, out] */
    WF_AXES_COUNT,
};

struct wf_onnx_layer {
    const struct wf_edge *weight, *bias; /* either may be NULL */
    enum wf_axes axes;
    bool is_attention; /* the weight and the bias each hold Q, K and V, one after the other */
};

/* Returns false for a node that is no such layer. */
bool wf_onnx_layer_of(const struct wf_onnx_node *node, struct wf_onnx_layer *layer);

/* The nodes that may lie between a weight and its layer, since they move no element. */
extern const char *const wf_onnx_conversions[];

/* The listed tensor whose values are on an edge. NULL for codes that are not decoded. */
const struct wf_tensor *wf_onnx_tensor_at(const struct wf_edge *edge);

/* A longer name is not taken for a parameter's, since any number of nodes may ask for it. */
#define WF_ONNX_MAX_NAME_BYTES 1024

/* Whether it may be a parameter's name, unlike onnx::MatMul_7, val_0 or ConvBnFusion_W_c.weight. */
bool wf_onnx_is_original(struct wf_str name);

/* The first use of a tensor by a layer. All tensors here are those of the stored model. */
struct wf_onnx_role {
    bool is_in_layer;
    enum wf_axes axes;
    const struct wf_tensor *bias; /* for a weight: its layer's, or NULL */

    /* For the weight and the bias of an attention. */
    uint32_t attention;                 /* which one of the graph it is, from 1; or 0 */
    const struct wf_tensor *projection; /* the weight of the layer that follows it, or NULL */
};

/* A role for each tensor of a model with a graph, by `sequence`. NULL if memory runs out. */
const struct wf_onnx_role *wf_onnx_roles(const struct wf_model *model, struct wf_arena *arena);

#endif
