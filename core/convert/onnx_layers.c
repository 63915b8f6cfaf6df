#include "core/convert/onnx_layers.h"

#include "core/assemble/onnx/edges.h"
#include "core/base/text.h"
#include "core/ops/read.h"

#define NONE UINT8_MAX
#define BY_TRANS_B WF_AXES_COUNT

static const struct {
    const char *type;
    uint8_t weight, bias; /* inputs */
    uint8_t axes;
    bool is_attention;
} layers[] = {
    {"MatMul", 1, NONE, WF_AXES_IN_OUT, false},
    {"MatMulInteger", 1, NONE, WF_AXES_IN_OUT, false},
    {"MatMulIntegerToFloat", 1, NONE, WF_AXES_IN_OUT, false},
    {"DynamicQuantizeMatMul", 1, NONE, WF_AXES_IN_OUT, false},
    {"QLinearMatMul", 3, NONE, WF_AXES_IN_OUT, false},
    {"MatMulNBits", 1, NONE, WF_AXES_PACKED, false},
    {"MatMulBnb4", 1, NONE, WF_AXES_PACKED, false},
    {"Gemm", 1, 2, BY_TRANS_B, false},
    {"QGemm", 3, 6, BY_TRANS_B, false},
    {"Conv", 1, 2, WF_AXES_OTHER, false},
    {"FusedConv", 1, 2, WF_AXES_OTHER, false},
    {"ConvTranspose", 1, 2, WF_AXES_OTHER, false},
    {"ConvInteger", 1, NONE, WF_AXES_OTHER, false},
    {"QLinearConv", 3, 8, WF_AXES_OTHER, false},
    {"Attention", 1, 2, WF_AXES_IN_OUT, true},
    {"PackedAttention", 1, 2, WF_AXES_IN_OUT, true},
    {"QAttention", 1, 2, WF_AXES_IN_OUT, true},
    {"MultiHeadAttention", NONE, 3, WF_AXES_OTHER, true},
};

const char *const wf_onnx_conversions[] = {"DequantizeLinear", "QuantizeLinear",
                                           "DynamicQuantizeLinear", "Cast", NULL};

static const struct wf_edge *input_of(const struct wf_onnx_node *node, size_t index)
{
    return index == NONE ? NULL : wf_onnx_node_input(node, index);
}

bool wf_onnx_layer_of(const struct wf_onnx_node *node, struct wf_onnx_layer *layer)
{
    for (size_t i = 0; i < WF_COUNT(layers); i++) {
        if (!wf_onnx_node_is(node, layers[i].type))
            continue;
        enum wf_axes axes = layers[i].axes;
        if (axes == BY_TRANS_B)
            axes = wf_onnx_node_attribute(node, "transB", 0) ? WF_AXES_OUT_IN : WF_AXES_IN_OUT;
        *layer =
            (struct wf_onnx_layer){input_of(node, layers[i].weight), input_of(node, layers[i].bias),
                                   axes, layers[i].is_attention};
        return true;
    }
    return false;
}

const struct wf_tensor *wf_onnx_tensor_at(const struct wf_edge *edge)
{
    const struct wf_edge *origin = wf_edge_origin(edge, wf_onnx_conversions);
    if (origin && origin->weight)
        return origin->weight;
    const struct wf_constant *constant = wf_edge_constant(edge, wf_onnx_conversions);
    if (!constant || constant->weight)
        return constant ? constant->weight : NULL;
    const struct wf_dtype *dtype = wf_tensor_plain_dtype(constant->tensor);
    bool holds_values = dtype && dtype->number == WF_NUMBER_FLOAT && dtype->block_bytes > 1;
    return holds_values && constant->tensor->has_f32 ? constant->tensor : NULL;
}

bool wf_onnx_is_original(struct wf_str name)
{
    if (name.bytes == 0 || name.bytes > WF_ONNX_MAX_NAME_BYTES || wf_str_contains(name, "/") ||
        wf_str_contains(name, "::") || wf_str_contains(name, "Fusion_"))
        return false;
    return wf_str_contains(name, ".") || !wf_is_digit(name.data[name.bytes - 1]);
}

/* In a quantized graph, the result is converted before the next layer takes it. */
static const struct wf_tensor *next_weight(const struct wf_onnx_node *node)
{
    struct wf_onnx_layer layer;
    for (int steps = 0; steps < 3; steps++)
        if (wf_onnx_layer_of(node = wf_onnx_node_successor(node), &layer))
            return wf_onnx_tensor_at(layer.weight);
    return NULL;
}

static void assign(struct wf_onnx_role *roles, const struct wf_tensor *tensor,
                   struct wf_onnx_role role)
{
    if (!tensor || roles[tensor->sequence].is_in_layer)
        return;
    role.is_in_layer = true;
    role.axes = tensor->rank == 2 ? role.axes : WF_AXES_OTHER;
    roles[tensor->sequence] = role;
}

const struct wf_onnx_role *wf_onnx_roles(const struct wf_model *model, struct wf_arena *arena)
{
    struct wf_onnx_role *roles = wf_arena_alloc(arena, model->tensor_count + 1, sizeof *roles);
    uint32_t attentions = 0;
    for (const struct wf_graph *graph = model->graph; roles && graph; graph = graph->next)
        for (const struct wf_onnx_node *node = graph->nodes; node; node = node->next) {
            struct wf_onnx_layer layer;
            if (!wf_onnx_layer_of(node, &layer))
                continue;
            struct wf_onnx_role role = {0};
            if (layer.is_attention) {
                role.attention = ++attentions;
                role.projection = next_weight(node);
            }
            const struct wf_tensor *bias = wf_onnx_tensor_at(layer.bias);
            assign(roles, bias, role);
            role.axes = layer.axes;
            role.bias = bias;
            assign(roles, wf_onnx_tensor_at(layer.weight), role);
        }
    return roles;
}
