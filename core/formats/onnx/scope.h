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

/* Returns the edge of that name, or NULL if the name is empty or parsing has failed. */
struct wf_edge *wf_onnx_scope_use(struct wf_onnx *onnx, struct wf_onnx_scope *scope,
                                  struct wf_str name);

/* Like wf_onnx_scope_use, and marks the name as defined here, which hides it in outer scopes. */
struct wf_edge *wf_onnx_scope_define(struct wf_onnx *onnx, struct wf_onnx_scope *scope,
                                     struct wf_str name);

/* Looks up the names that the scope did not define in its outer scope. */
void wf_onnx_scope_end(struct wf_onnx *onnx, struct wf_onnx_scope *scope);

/* After all scopes have ended, this resolves each node's inputs and notes their consumers. */
void wf_onnx_scope_connect(struct wf_graph *graph);

#endif
