/* These follow the edges of a graph. Each takes NULL, and ends in bounded time even on a cycle. */
#ifndef WF_ONNX_EDGES_H
#define WF_ONNX_EDGES_H

#include "core/model/graph.h"

bool wf_onnx_node_is(const struct wf_onnx_node *node, const char *type);

/* NULL if it is omitted. */
const struct wf_edge *wf_onnx_node_input(const struct wf_onnx_node *node, size_t index);

/* Of a node on two inputs, the one that `from` does not produce. */
const struct wf_edge *wf_onnx_node_other_input(const struct wf_onnx_node *node,
                                               const struct wf_onnx_node *from);

/* The node that takes its first output, if exactly one does. */
const struct wf_onnx_node *wf_onnx_node_successor(const struct wf_onnx_node *node);

/* An integer attribute. It walks them all. */
int64_t wf_onnx_node_attribute(const struct wf_onnx_node *node, const char *name,
                               int64_t otherwise);

/* Goes back through the first input of Identity and of the nodes in `types`, ended by NULL. */
const struct wf_edge *wf_edge_origin(const struct wf_edge *edge, const char *const *types);

/* The constant at that origin, if it is one with a tensor. */
struct wf_constant *wf_edge_constant(const struct wf_edge *edge, const char *const *types);

#endif
