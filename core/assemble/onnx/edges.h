/* Steps along the edges of a graph. Each takes a bounded time, whatever the graph, and takes NULL.
 */
#ifndef WF_ONNX_EDGES_H
#define WF_ONNX_EDGES_H

#include "core/model/graph.h"

bool wf_operation_is(const struct wf_onnx_node *operation, const char *type);

/* NULL if it is omitted. */
const struct wf_edge *wf_operation_input(const struct wf_onnx_node *operation, size_t index);

/* Of an operation on two inputs, the one that `from` does not produce. */
const struct wf_edge *wf_operation_other_input(const struct wf_onnx_node *operation,
                                               const struct wf_onnx_node *from);

/* The operation that takes its first output, if exactly one does. */
const struct wf_onnx_node *wf_operation_successor(const struct wf_onnx_node *operation);

/* An integer attribute. It walks them all. */
int64_t wf_operation_attribute(const struct wf_onnx_node *operation, const char *name,
                               int64_t otherwise);

/* Goes back through the first input of Identity and of the operations in `types`, ended by NULL. */
const struct wf_edge *wf_edge_origin(const struct wf_edge *edge, const char *const *types);

/* The constant at that origin, if it is one with a tensor. */
struct wf_constant *wf_edge_constant(const struct wf_edge *edge, const char *const *types);

#endif
