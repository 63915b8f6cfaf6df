#include "core/assemble/onnx/consumers.h"

#include "core/assemble/onnx/edges.h"

#define NONE UINT8_MAX

const char *const wf_onnx_movers[] = {"Gather",    "Transpose", "Reshape", "Squeeze",
                                      "Unsqueeze", "Slice",     NULL};

struct reading {
    const struct wf_onnx_node *node;
    size_t input;                 /* that holds the codes */
    const struct wf_edge *scales; /* the consumer's `read` may replace these */
    struct wf_use *use;
};

static struct wf_tensor *tensor_at(const struct wf_edge *edge)
{
    const struct wf_constant *constant = wf_edge_constant(edge, NULL);
    return constant ? constant->tensor : NULL;
}

static int64_t attribute(const struct reading *reading, const char *name, int64_t otherwise)
{
    return wf_onnx_node_attribute(reading->node, name, otherwise);
}

static void read_dequantize(struct reading *reading)
{
    reading->use->recipe.axis = attribute(reading, "axis", 1);
    reading->use->recipe.block = attribute(reading, "block_size", 0);
}

/* A stack of matrices may have scales for the columns of each, which is one block of all rows. */
static void read_stack(struct reading *reading)
{
    const struct wf_tensor *codes = reading->use->codes->tensor;
    const struct wf_tensor *scales = tensor_at(reading->scales);
    if (scales && codes->rank > 2 && scales->elements > codes->shape[codes->rank - 1]) {
        reading->use->recipe.axis = -2;
        reading->use->recipe.block = (int64_t)codes->shape[codes->rank - 2];
    }
}

/* An LSTM has a scale for each direction, or for each column of each direction. */
static void read_lstm(struct reading *reading)
{
    const struct wf_tensor *scales = tensor_at(reading->scales);
    reading->use->recipe.axis = scales && scales->rank > 1 ? -1 : 0;
    read_stack(reading);
}

/* Of the two scales in `product`, the one that is not the other operand's. */
static const struct wf_edge *choose_scale(const struct reading *reading,
                                          const struct wf_onnx_node *product)
{
    const struct wf_edge *operand = wf_onnx_node_input(reading->node, 1 - reading->input);
    if (wf_edge_constant(operand,
                         wf_onnx_movers)) /* both are stored, and come in the operands' order */
        return wf_onnx_node_input(product, reading->input);

    const struct wf_onnx_node *quantizer = operand ? operand->producer : NULL;
    const struct wf_edge *known =
        wf_onnx_node_is(quantizer, "QuantizeLinear") ? wf_onnx_node_input(quantizer, 1) : NULL;
    for (size_t i = 0; i < 2; i++) {
        const struct wf_edge *other = wf_onnx_node_input(product, 1 - i);
        if (known ? other == known : !tensor_at(other))
            return wf_onnx_node_input(product, i);
    }
    return NULL;
}

/*
 * This node has no scale input. Its result is cast, and multiplied by the product of both scales.
 */
static void read_integer(struct reading *reading)
{
    const struct wf_onnx_node *cast = wf_onnx_node_successor(reading->node);
    if (wf_onnx_node_is(cast, "Add"))
        cast = wf_onnx_node_successor(cast);
    const struct wf_onnx_node *scaling = wf_onnx_node_successor(cast);
    const struct wf_edge *both = wf_onnx_node_other_input(scaling, cast);
    if (!wf_onnx_node_is(cast, "Cast") || !wf_onnx_node_is(scaling, "Mul") || !both ||
        !wf_onnx_node_is(both->producer, "Mul"))
        return;

    reading->scales = choose_scale(reading, both->producer);
    if (wf_onnx_node_is(reading->node, "MatMulInteger") && reading->input == 1)
        read_stack(reading);
}

static void read_gemm(struct reading *reading)
{
    reading->use->recipe.axis = attribute(reading, "transB", 0) ? 0 : 1;
}

/* A bias is scaled as the sums that it is added to: by the weight's scale and the activation's. */
static void read_bias(struct reading *reading)
{
    reading->use->recipe.factor = tensor_at(wf_onnx_node_input(reading->node, 1));
    if (!reading->use->recipe.factor)
        reading->scales = NULL;
}

static void read_matrix(struct reading *reading, enum wf_packing packing)
{
    reading->use->recipe = (struct wf_onnx_recipe){.packing = packing,
                                                   .block = attribute(reading, "block_size", 0),
                                                   .bits = attribute(reading, "bits", 4),
                                                   .rows = attribute(reading, "N", 0),
                                                   .columns = attribute(reading, "K", 0)};
}

static void read_n_bits(struct reading *reading)
{
    read_matrix(reading, WF_PACKING_BLOCKS);
    if (wf_onnx_node_input(reading->node, 4) || attribute(reading, "weight_prepacked", 0))
        reading->use->fault = "MatMulNBits with g_idx or weight_prepacked is not supported";
}

static void read_bnb(struct reading *reading)
{
    read_matrix(reading, WF_PACKING_BNB);
    int64_t type = attribute(reading, "quant_type", -1);
    reading->use->recipe.is_nf4 = type == 1;
    if (type != 0 && type != 1)
        reading->use->fault = "its quant_type is not known";
}

static void read_gather(struct reading *reading)
{
    bool is_packed = strcmp(reading->use->codes->tensor->dtype_name, "U8") == 0;
    reading->use->recipe = (struct wf_onnx_recipe){
        .packing = is_packed ? WF_PACKING_ROWS : WF_PACKING_NONE,
        .axis = attribute(reading, "quantize_axis", 1),
        .block = attribute(reading, "block_size", 128),
        .bits = is_packed ? attribute(reading, "bits", 4) : 0,
    };
    if (reading->use->recipe.block == 0)
        reading->use->fault = "its block_size is 0";
}

/*
 * There is a row for each node input that may hold codes. `axis` applies if there are several
 * scales.
 */
static const struct consumer {
    const char *type;
    uint8_t codes, scales, zeros; /* inputs */
    int8_t axis;
    void (*read)(struct reading *reading); /* may be NULL */
} consumers[] = {
    {"DequantizeLinear", 0, 1, 2, 1, read_dequantize},
    {"MatMulInteger", 0, NONE, 2, -2, read_integer},
    {"MatMulInteger", 1, NONE, 3, -1, read_integer},
    {"ConvInteger", 1, NONE, 3, 0, read_integer},
    {"QLinearMatMul", 0, 1, 2, -2, NULL},
    {"QLinearMatMul", 3, 4, 5, -1, read_stack},
    {"QLinearConv", 3, 4, 5, 0, NULL},
    {"QLinearConv", 8, 4, NONE, 0, read_bias},

    /* onnxruntime's own. */
    {"MatMulNBits", 1, 2, 3, 0, read_n_bits},
    {"MatMulBnb4", 1, 2, NONE, 0, read_bnb},
    {"GatherBlockQuantized", 0, 2, 3, 0, read_gather},
    {"MatMulIntegerToFloat", 1, 3, 5, -1, read_stack},
    {"DynamicQuantizeMatMul", 1, 2, 3, -1, read_stack},
    {"DynamicQuantizeLSTM", 1, 8, 9, 0, read_lstm},
    {"DynamicQuantizeLSTM", 2, 10, 11, 0, read_lstm},
    {"QAttention", 1, 4, 7, -1, NULL},
    {"QGemm", 3, 4, 5, 0, read_gemm},
    {"QGemm", 6, 4, NONE, -1, read_bias},
    {"QLinearAdd", 0, 1, 2, 0, NULL},
    {"QLinearAdd", 3, 4, 5, 0, NULL},
    {"QLinearMul", 0, 1, 2, 0, NULL},
    {"QLinearMul", 3, 4, 5, 0, NULL},
    {"QLinearWhere", 1, 2, 3, 0, NULL},
    {"QLinearWhere", 4, 5, 6, 0, NULL},
    {"QEmbedLayerNormalization", 2, 8, 13, 0, NULL},
    {"QEmbedLayerNormalization", 3, 9, 14, 0, NULL},
    {"QEmbedLayerNormalization", 4, 10, 15, 0, NULL},
    {"QEmbedLayerNormalization", 5, 11, 16, 0, NULL},
    {"QEmbedLayerNormalization", 6, 12, 17, 0, NULL},
};

static const struct wf_edge *input_of(const struct wf_onnx_node *node, size_t index)
{
    return index == NONE ? NULL : wf_onnx_node_input(node, index);
}

/* `inputs` has the codes, the scales and the zeros. */
static bool read_use(const struct wf_onnx_node *node, const struct consumer *consumer,
                     const struct wf_edge *const inputs[3], struct wf_use *use)
{
    *use =
        (struct wf_use){wf_edge_constant(inputs[0], wf_onnx_movers), .recipe.axis = consumer->axis};
    if (!use->codes)
        return false;
    struct reading reading = {node, consumer->codes, inputs[1], use};
    if (consumer->read)
        consumer->read(&reading);

    struct wf_onnx_recipe *recipe = &use->recipe;
    recipe->scales = tensor_at(reading.scales);
    use->zeros = wf_edge_constant(inputs[2], NULL);
    recipe->zeros = tensor_at(inputs[2]);
    if (!recipe->scales || (inputs[2] && !recipe->zeros))
        use->fault = WF_ONNX_COMPUTED;
    else if (!wf_edge_constant(inputs[0], NULL) && !wf_onnx_recipe_is_uniform(recipe))
        use->fault = WF_ONNX_MOVED;
    return true;
}

/* QLinearConcat takes its result's scale and zero, and then any number of codes with their own. */
static bool next_of_concat(const struct wf_onnx_node *node, size_t *position, struct wf_use *use)
{
    while (3 * *position + 2 < node->input_count) {
        size_t first = 3 * (*position)++ + 2;
        const struct wf_edge *inputs[] = {wf_onnx_node_input(node, first),
                                          wf_onnx_node_input(node, first + 1),
                                          wf_onnx_node_input(node, first + 2)};
        if (read_use(node, &(struct consumer){0}, inputs, use))
            return true;
    }
    return false;
}

static bool use_of_packed(const struct wf_onnx_node *node, struct wf_use *use)
{
    *use =
        (struct wf_use){wf_edge_constant(wf_onnx_node_input(node, 0), NULL),
                        .recipe = {WF_PACKING_GGML, .form = node->packed}, .values = node->output};
    return use->codes != NULL;
}

bool wf_use_next(const struct wf_onnx_node *node, size_t *position, struct wf_use *use)
{
    if (wf_onnx_node_is(node, "QLinearConcat"))
        return next_of_concat(node, position, use);
    if (*position == 0 &&
        (wf_onnx_node_is(node, "DequantizePacked") && node->packed ? use_of_packed(node, use)
                                                                   : wf_use_of_cast(node, use))) {
        *position = WF_COUNT(consumers);
        return true;
    }
    while (*position < WF_COUNT(consumers)) {
        const struct consumer *row = &consumers[(*position)++];
        if (!wf_onnx_node_is(node, row->type))
            continue;
        const struct wf_edge *inputs[] = {input_of(node, row->codes), input_of(node, row->scales),
                                          input_of(node, row->zeros)};
        if (read_use(node, row, inputs, use))
            return true;
    }
    return false;
}
