/* Codes that are decoded by plain arithmetic: (Cast(codes) - zeros) * scales + biases. */
#include "core/assemble/onnx/consumers.h"

#include "core/assemble/onnx/edges.h"
#include "core/assemble/withheld.h"
#include "core/dtypes/dtype.h"

static const char *const casts[] = {"Cast", "CastLike", NULL};

static const struct wf_onnx_node *producer_of(const struct wf_edge *edge)
{
    edge = wf_edge_origin(edge, NULL);
    return edge ? edge->producer : NULL;
}

static struct wf_tensor *tensor_at(const struct wf_edge *edge)
{
    const struct wf_constant *constant = wf_edge_constant(edge, casts);
    return constant ? constant->tensor : NULL;
}

bool wf_casts_to_float(const struct wf_onnx_node *node)
{
    const struct wf_dtype *to = wf_dtype_of_onnx((uint64_t)wf_onnx_node_attribute(node, "to", 0));
    return wf_onnx_node_is(node, "CastLike") ||
           (wf_onnx_node_is(node, "Cast") && to && to->number == WF_NUMBER_FLOAT &&
            to->block_bytes > 1);
}

/* Ordinary graphs also cast and multiply their shapes, positions, masks and norms. */
static bool may_be_codes(const struct wf_tensor *tensor)
{
    const struct wf_dtype *dtype = tensor->dtype;
    if (!dtype || dtype->number == WF_NUMBER_BOOL || tensor->elements < WF_ONNX_MIN_CODES ||
        wf_is_index_name(tensor->name.stored))
        return false;
    return dtype->number == WF_NUMBER_FLOAT ? dtype->block_bytes == 1 && tensor->rank > 1
                                            : dtype->block_bytes <= 2;
}

/* The constant that the node's successor adds, subtracts, multiplies by or divides by, if any. */
static struct wf_tensor *next_operand(const struct wf_onnx_node *node)
{
    const struct wf_onnx_node *next = wf_onnx_node_successor(node);
    bool is_arithmetic = wf_onnx_node_is(next, "Add") || wf_onnx_node_is(next, "Sub") ||
                         wf_onnx_node_is(next, "Mul") || wf_onnx_node_is(next, "Div");
    return is_arithmetic ? tensor_at(wf_onnx_node_other_input(next, node)) : NULL;
}

static bool read_operands(const struct wf_onnx_node *product, size_t side, struct wf_use *use)
{
    const struct wf_onnx_node *cast = producer_of(wf_onnx_node_input(product, side));
    const struct wf_edge *zeros = NULL;
    if (wf_onnx_node_is(cast, "Sub")) {
        zeros = wf_onnx_node_input(cast, 1);
        cast = producer_of(wf_onnx_node_input(cast, 0));
    }
    const struct wf_edge *codes = wf_onnx_node_input(cast, 0);
    *use = (struct wf_use){wf_edge_constant(codes, wf_onnx_movers),
                           .zeros = wf_edge_constant(zeros, casts)};
    if (!wf_casts_to_float(cast) || !use->codes || !may_be_codes(use->codes->tensor))
        return false;

    struct wf_onnx_recipe *recipe = &use->recipe;
    *recipe = (struct wf_onnx_recipe){.scales = tensor_at(wf_onnx_node_input(product, 1 - side)),
                                      .zeros = tensor_at(zeros),
                                      .broadcasts = true,
                                      .divides = wf_onnx_node_is(product, "Div")};
    bool is_moved = !wf_edge_constant(codes, NULL);
    const struct wf_onnx_node *last = product;
    if (!is_moved && !recipe->divides && wf_onnx_node_is(wf_onnx_node_successor(product), "Add") &&
        (recipe->biases = next_operand(product)))
        last = wf_onnx_node_successor(product);
    if (!recipe->scales || (zeros && !recipe->zeros))
        use->fault = WF_ONNX_COMPUTED;
    else if (is_moved && !wf_onnx_recipe_is_uniform(recipe))
        use->fault = WF_ONNX_MOVED;
    else if (next_operand(last))
        use->fault = "further arithmetic follows its scales";
    use->values = is_moved ? NULL : last->output;
    return true;
}

bool wf_use_of_cast(const struct wf_onnx_node *node, struct wf_use *use)
{
    if (wf_onnx_node_is(node, "Div"))
        return read_operands(node, 0, use);
    return wf_onnx_node_is(node, "Mul") &&
           (read_operands(node, 0, use) || read_operands(node, 1, use));
}

bool wf_is_scaled_after_use(const struct wf_onnx_node *cast)
{
    const struct wf_onnx_node *user = wf_onnx_node_successor(cast);
    if (wf_onnx_node_is(user, "Transpose") || wf_onnx_node_is(user, "Reshape"))
        user = wf_onnx_node_successor(user);
    return next_operand(cast) || wf_onnx_node_is(user, "Mul") || wf_onnx_node_is(user, "Div") ||
           (next_operand(user) && !wf_onnx_node_is(wf_onnx_node_successor(user), "Add"));
}
