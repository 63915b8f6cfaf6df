/*
 * The names of one graph or function. A subgraph may use those of the graphs around it, whose
 * initializers come later in the file, so a name is bound only when its scope ends.
 */
#ifndef WF_ONNX_SCOPE_H
#define WF_ONNX_SCOPE_H

#include "core/base/map.h"
#include "core/formats/onnx/parser.h"

struct wf_onnx_scope {
    struct wf_onnx_scope *outer;
    uint32_t depth;
    struct wf_map by_name;
    struct wf_binding *bindings;
};

/* The edge of that name, or NULL if the name is empty or the wire fails. */
struct wf_edge *wf_onnx_scope_use(struct wf_onnx *onnx, struct wf_onnx_scope *scope,
                                  struct wf_str name);

/* The same for a name that this scope gives a value, and so hides from outer ones. */
struct wf_edge *wf_onnx_scope_define(struct wf_onnx *onnx, struct wf_onnx_scope *scope,
                                     struct wf_str name);

/* Hands the names that it did not define to the outer scope. */
void wf_onnx_scope_end(struct wf_onnx *onnx, struct wf_onnx_scope *scope);

/* Once all scopes have ended: makes each input the edge that it means, and notes the consumers. */
void wf_onnx_scope_connect(struct wf_graph *graph);

#endif
