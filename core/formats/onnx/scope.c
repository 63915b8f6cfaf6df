#include "core/formats/onnx/scope.h"

/* The most memory that one name takes in the map, which is just after the map has grown. */
#define SLOT_BYTES 128

struct wf_binding {
    struct wf_edge edge;
    struct wf_binding *next;
    /* the edge of the outer scope that the name means, if it is undefined here */
    struct wf_edge *outer;
    bool is_defined;
};

struct wf_edge *wf_onnx_scope_use(struct wf_onnx *onnx, struct wf_onnx_scope *scope,
                                  struct wf_str name)
{
    struct wf_binding *binding = wf_map_get(&scope->by_name, name);
    if (binding)
        return &binding->edge;
    if (name.bytes == 0 || !wf_onnx_charge(onnx, SLOT_BYTES))
        return NULL;
    binding = wf_onnx_alloc(onnx, sizeof *binding);
    if (!binding || !wf_wire_require(&onnx->wire, wf_map_put(&scope->by_name, name, binding) ||
                                                      wf_fail_memory(onnx->wire.error)))
        return NULL;
    binding->edge.name = name;
    binding->next = scope->bindings;
    scope->bindings = binding;
    return &binding->edge;
}

struct wf_edge *wf_onnx_scope_define(struct wf_onnx *onnx, struct wf_onnx_scope *scope,
                                     struct wf_str name)
{
    struct wf_edge *edge = wf_onnx_scope_use(onnx, scope, name);
    if (edge)
        ((struct wf_binding *)edge)->is_defined = true;
    return edge;
}

void wf_onnx_scope_end(struct wf_onnx *onnx, struct wf_onnx_scope *scope)
{
    wf_map_free(&scope->by_name);
    for (struct wf_binding *binding = scope->bindings; binding; binding = binding->next)
        if (scope->outer && !binding->is_defined && !onnx->wire.failed)
            binding->outer = wf_onnx_scope_use(onnx, scope->outer, binding->edge.name);
}

void wf_onnx_scope_connect(struct wf_graph *graph)
{
    for (struct wf_onnx_node *each = graph->nodes; each; each = each->next) {
        for (size_t i = 0; i < each->input_count; i++) {
            struct wf_edge *edge = each->inputs[i];
            while (edge && ((struct wf_binding *)edge)->outer)
                edge = ((struct wf_binding *)edge)->outer;
            if (edge && edge->consumer_count++ == 0)
                edge->consumer = each;
            each->inputs[i] = edge;
        }
    }
}
