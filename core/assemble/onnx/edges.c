#include "core/assemble/onnx/edges.h"

#define MAX_STEPS 8

bool wf_onnx_node_is(const struct wf_onnx_node *node, const char *type)
{
    return node && wf_str_is(node->type, type);
}

const struct wf_edge *wf_onnx_node_input(const struct wf_onnx_node *node, size_t index)
{
    return node && index < node->input_count ? node->inputs[index] : NULL;
}

const struct wf_edge *wf_onnx_node_other_input(const struct wf_onnx_node *node,
                                               const struct wf_onnx_node *from)
{
    const struct wf_edge *first = wf_onnx_node_input(node, 0);
    return first && first->producer == from ? wf_onnx_node_input(node, 1) : first;
}

const struct wf_onnx_node *wf_onnx_node_successor(const struct wf_onnx_node *node)
{
    const struct wf_edge *output = node ? node->output : NULL;
    return output && output->consumer_count == 1 ? output->consumer : NULL;
}

int64_t wf_onnx_node_attribute(const struct wf_onnx_node *node, const char *name, int64_t otherwise)
{
    for (const struct wf_attribute *each = node ? node->attributes : NULL; each; each = each->next)
        if (wf_str_is(each->name, name))
            return each->value;
    return otherwise;
}

static bool passes_on(const struct wf_onnx_node *node, const char *const *types)
{
    for (; types && *types; types++)
        if (wf_onnx_node_is(node, *types))
            return true;
    return wf_onnx_node_is(node, "Identity");
}

const struct wf_edge *wf_edge_origin(const struct wf_edge *edge, const char *const *types)
{
    for (int step = 0; step < MAX_STEPS && edge && passes_on(edge->producer, types); step++)
        edge = wf_onnx_node_input(edge->producer, 0);
    return edge;
}

struct wf_constant *wf_edge_constant(const struct wf_edge *edge, const char *const *types)
{
    edge = wf_edge_origin(edge, types);
    return edge && edge->constant && edge->constant->tensor ? edge->constant : NULL;
}
