/* Reads ONNX graphs and functions: their nodes, their constants, and nested graphs. */
#ifndef WF_ONNX_GRAPH_H
#define WF_ONNX_GRAPH_H

#include "core/formats/onnx/parser.h"

/* Reads the main graph, whose name, inputs and outputs become keys. */
void wf_onnx_read_graph(struct wf_onnx *onnx, const struct wf_field *message);

void wf_onnx_read_function(struct wf_onnx *onnx, const struct wf_field *message);

#endif
