/*
 * The nodes of an ONNX model and the edges between them, as far as they tell what a stored
 * tensor means. Subgraphs are flattened into it. It is untrusted: edges may run in circles.
 */
#ifndef WF_GRAPH_H
#define WF_GRAPH_H

#include "core/base/limits.h"
#include "core/model/tensor.h"

/* An initializer, or the value of a Constant node. */
struct wf_constant {
    struct wf_constant *next;
    size_t index;             /* in that list */
    struct wf_tensor *tensor; /* NULL if it is left out */
    struct wf_tensor *weight; /* NULL, or the quantized weight whose codes it holds */
    /* For external data, its file as the model names it. The tensor has no source at first. */
    struct wf_str location;
};

/* A named value that flows between nodes. */
struct wf_edge {
    struct wf_str name;
    struct wf_constant *constant;
    const struct wf_onnx_node *producer;
    const struct wf_onnx_node *consumer; /* the first */
    size_t consumer_count;
    const struct wf_tensor *weight; /* NULL, or the quantized weight whose values it holds */
};

/* Only those that are one integer are kept. */
struct wf_attribute {
    const struct wf_attribute *next;
    struct wf_str name;
    int64_t value;
};

/* The attributes `format` and `shape`. */
struct wf_packed_form {
    struct wf_str format;
    uint64_t rank; /* it may pass WF_MAX_RANK */
    uint64_t shape[WF_MAX_RANK];
};

struct wf_onnx_node {
    struct wf_onnx_node *next;
    struct wf_str type; /* empty in a domain other than ONNX's and onnxruntime's */
    struct wf_str name;
    struct wf_str scopes; /* the modules around it, as a Python list, if PyTorch wrote them */
    const struct wf_attribute *attributes;
    struct wf_packed_form *packed; /* NULL unless it is a DequantizePacked */
    struct wf_edge **inputs;       /* an omitted input is NULL */
    size_t input_count;
    struct wf_edge *output; /* the first, or NULL */
};

struct wf_graph {
    struct wf_graph *next; /* a pipeline has one for each component */
    const char *prefix;    /* "" or "unet.", which the names of its listed tensors have got */
    struct wf_constant *constants;
    size_t constant_count;
    struct wf_onnx_node *nodes;
};

#endif
