#include "core/assemble/onnx/edges.h"

#define MAX_STEPS 8

bool wf_operation_is(const struct wf_onnx_node *operation, const char *type)
{
    return operation && wf_str_is(operation->type, type);
}

const struct wf_edge *wf_operation_input(const struct wf_onnx_node *operation, size_t index)
{
    return operation && index < operation->input_count ? operation->inputs[index] : NULL;
}

const struct wf_edge *wf_operation_other_input(const struct wf_onnx_node *operation,
                                               const struct wf_onnx_node *from)
{
    const struct wf_edge *first = wf_operation_input(operation, 0);
    return first && first->producer == from ? wf_operation_input(operation, 1) : first;
}

const struct wf_onnx_node *wf_operation_successor(const struct wf_onnx_node *operation)
{
    const struct wf_edge *output = operation ? operation->output : NULL;
    return output && output->consumer_count == 1 ? output->consumer : NULL;
}

int64_t wf_operation_attribute(const struct wf_onnx_node *operation, const char *name,
                               int64_t otherwise)
{
    for (const struct wf_attribute *each = operation ? operation->attributes : NULL; each;
         each = each->next)
        if (wf_str_is(each->name, name))
            return each->value;
    return otherwise;
}

static bool passes_on(const struct wf_onnx_node *operation, const char *const *types)
{
    for (; types && *types; types++)
        if (wf_operation_is(operation, *types))
            return true;
    return wf_operation_is(operation, "Identity");
}

const struct wf_edge *wf_edge_origin(const struct wf_edge *edge, const char *const *types)
{
    for (int step = 0; step < MAX_STEPS && edge && passes_on(edge->producer, types); step++)
        edge = wf_operation_input(edge->producer, 0);
    return edge;
}

struct wf_constant *wf_edge_constant(const struct wf_edge *edge, const char *const *types)
{
    edge = wf_edge_origin(edge, types);
    return edge && edge->constant && edge->constant->tensor ? edge->constant : NULL;
}
