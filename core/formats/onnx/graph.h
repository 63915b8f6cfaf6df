/* Graphs and functions: their nodes, their constants, and the graphs inside their nodes. */
#ifndef WF_ONNX_GRAPH_H
#define WF_ONNX_GRAPH_H

#include "core/formats/onnx/parser.h"

/* The model's own graph, whose name, inputs and outputs become keys. */
void wf_onnx_read_graph(struct wf_onnx *onnx, const struct wf_field *message);

void wf_onnx_read_function(struct wf_onnx *onnx, const struct wf_field *message);

#endif
