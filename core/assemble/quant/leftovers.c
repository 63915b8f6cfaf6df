#include "core/assemble/quant/leftovers.h"

#include "core/dtypes/dtype.h"

/* The integer matrices of ordinary models: positions, masks and tables for routing. */
static const char index_names[] =
    "*_ids *_index *_idx *_idxs *mask *attn.bias *attention.bias *tid2eid *tid2eid.weight";

/* What may follow the name of a quantized module, and leaves its weight alone. */
static const char harmless_neighbours[] =
    "bias e_score_correction_bias *norm.weight *norm.bias output.weight output.bias "
    /* These quantize or clamp activations. */
    "input_scale input_scale_ub input_global_scale weight.input_global_scale input_zero_point "
    "input_min input_max output_scale output_zero_point output_min output_max activation_scale "
    "scale_input qscale_act q_scale k_scale v_scale prob_scale k_zero_point v_zero_point "
    "_weight_act_quant_scale _weight_act_quant_zero_point";

/* Beside wide floats, these may be left from calibration, or mean that the floats are codes. */
static const char scale_names[] = "*.weight_scale *.weight_scale_inv *.weight_scale_2 "
                                  "*.weight_global_scale *.scale_weight *.qscale_weight";

/* Each look-up hashes the name, so only this many of its last dots and underscores are tried. */
#define MAX_NEIGHBOUR_DEPTH 16

enum topic {
    ROTATION,
    SHARDING,
    QUANTIZATION,
    TOPIC_COUNT
};

static const struct {
    const char *name, *keys, *consequence;
} topics[TOPIC_COUNT] = {
    [ROTATION] = {"rotation", "*hadamard* *rotat* *quarot* *convrot* *spinquant*",
                  "the weights may be in another basis than the original's"},
    [SHARDING] = {"sharding",
                  "*shard* split.* *partition* *tensor_parallel* *model_parallel* "
                  "*expert_parallel* *tp_rank *tp_size *world_size",
                  "a tensor may be only a slice of its weight"},
    [QUANTIZATION] = {"quantization",
                      "*quant* *gptq* *awq* *fp4* *fp8* *swizzl* *packing* *zero_point* "
                      "*weight_scale* *scale_fmt *scale_layout bits group_size",
                      "the values are perhaps not the weights"},
};

/* Keys with such words that are understood, or only say how a model was made. */
static const char harmless_keys[] =
    "general.quantization_version *quantized_by quantize.imatrix.* mradermacher.* split.no "
    "split.count split.tensors.count comfy.gguf.orig_shape.* ss_* *quantizers auto_gptq_version "
    "gptq_bits gptq_group_size gptq_desc_act gptq_damp_percent";

/* Whether the tensor was assembled from pieces, or has one of ggml's block types. */
static bool is_quantized_weight(const struct wf_tensor *tensor)
{
    return !tensor->part_of && (tensor->dtype ? tensor->dtype->number == WF_NUMBER_QUANTIZED
                                              : tensor->has_f32 || tensor->in_gguf);
}

/*
 * The one of `modules` whose name `name` continues, and with what: "a.signs" continues "a" with
 * "signs". So does "experts.up_signs" if the weight itself is named "experts.up".
 */
static const struct wf_tensor *find_module(const struct wf_map *modules, struct wf_str name,
                                           struct wf_str *rest)
{
    size_t tries = 0;
    bool in_last_part = true;
    for (size_t at = name.bytes; modules->count > 0 && at-- > 0 && tries < MAX_NEIGHBOUR_DEPTH;) {
        bool is_dot = name.data[at] == '.';
        if (!is_dot && !(in_last_part && name.data[at] == '_'))
            continue;
        const struct wf_tensor *tensor = wf_map_get(modules, (struct wf_str){name.data, at});
        if (tensor && (is_dot || tensor->name.stored.bytes == at)) {
            *rest = (struct wf_str){name.data + at + 1, name.bytes - at - 1};
            return tensor;
        }
        in_last_part = in_last_part && !is_dot;
        tries++;
    }
    return NULL;
}

static bool lacks_scale(const struct wf_tensor *tensor)
{
    const struct wf_dtype *dtype = tensor->dtype;
    struct wf_str name = tensor->name.stored;
    if (!dtype || tensor->elements == 0)
        return false;
    if (dtype->number == WF_NUMBER_FLOAT)
        return dtype->block_bytes <= dtype->block_elements;
    if ((dtype->number != WF_NUMBER_SIGNED && dtype->number != WF_NUMBER_UNSIGNED) ||
        wf_matches(name, index_names))
        return false;
    size_t long_axes = 0;
    for (uint32_t i = 0; i < tensor->rank; i++)
        long_axes += tensor->shape[i] > 1;
    /* A weight may be packed flat. 64 bits are PyTorch's type for indexes. */
    return wf_matches(name, "*weight *packed") ? long_axes > 0
                                               : long_axes > 1 && dtype->block_bytes < 8;
}

/* Whether it is a model at all, and not a file of loose arrays such as a table or test data. */
static bool has_weights(const struct wf_doubts *doubts)
{
    for (uint32_t i = 0; i < doubts->model->tensor_count; i++)
        if (wf_matches(doubts->model->tensors[i]->name.stored,
                       "*.* *weight* *kernel* *embed* *proj* *scale* *quant* *code* *packed*"))
            return true;
    return wf_quant_settings_declared(doubts->checkpoint->config);
}

static bool is_stray(const struct wf_doubts *doubts, const struct wf_map *modules,
                     const struct wf_tensor *tensor)
{
    struct wf_str rest;
    const struct wf_tensor *weight = find_module(modules, tensor->name.stored, &rest);
    if (wf_matches(tensor->name.stored, scale_names))
        return true;
    if (!weight)
        return false;
    /* In a GGUF of Gemma 4, these are parameters of the router. */
    if (wf_str_is(doubts->model->architecture, "gemma4") &&
        wf_matches(tensor->name.stored, "*.ffn_gate_inp.scale *.ffn_down_exps.scale"))
        return false;
    return is_quantized_weight(weight) ? !wf_matches(rest, harmless_neighbours)
                                       : wf_str_is(rest, "scale");
}

static void warn(const struct wf_doubts *doubts, const struct wf_name_list *names,
                 const char *trouble, const char *consequence)
{
    if (names->count == 0)
        return;
    wf_model_forbid_conversion(doubts->model, "some of its tensors may not be the true weights");
    wf_model_warn(doubts->model, wf_doubts_path(doubts), "%s, so %s: %s", trouble, consequence,
                  names->text);
}

static void check_tensors(const struct wf_doubts *doubts, const struct wf_map *modules)
{
    struct wf_name_list unscaled = {0}, strays = {0};
    if (!has_weights(doubts))
        return;
    for (uint32_t i = 0; i < doubts->model->tensor_count; i++) {
        const struct wf_tensor *tensor = doubts->model->tensors[i];
        struct wf_str name = tensor->name.stored, rest;
        if (tensor->part_of || is_quantized_weight(tensor) || wf_map_get(&doubts->refused, name) ||
            find_module(&doubts->refused, name, &rest))
            continue;
        if (is_stray(doubts, modules, tensor))
            wf_name_list_add(&strays, WF_ESCAPED(name));
        else if (lacks_scale(tensor))
            wf_name_list_add(&unscaled, WF_ESCAPED(name));
    }
    warn(doubts, &unscaled, "no scale was found for tensors of integers or narrow floats",
         "they are shown as stored, and if they are quantized their values are not the weights");
    warn(doubts, &strays, "tensors beside a quantized weight are not understood",
         "its values are perhaps not the weights");
}

static enum topic topic_of(const struct wf_doubts *doubts, const struct wf_map *modules,
                           struct wf_str name)
{
    size_t prefix_bytes = strlen(doubts->checkpoint->prefix);
    struct wf_str own = {name.data + prefix_bytes, name.bytes - prefix_bytes}, rest;
    enum topic topic = 0;
    while (topic < TOPIC_COUNT && !wf_matches(own, topics[topic].keys))
        topic++;
    if (topic == TOPIC_COUNT && find_module(modules, name, &rest) &&
        wf_str_starts_with(rest, "weight"))
        topic = QUANTIZATION;
    if (topic == TOPIC_COUNT || wf_map_get(&doubts->used_keys, name) ||
        wf_matches(own, harmless_keys))
        return TOPIC_COUNT;
    /* torchao has a key for each plain tensor too, whatever words are in its name. */
    const struct wf_tensor *namesake = wf_map_get(doubts->tensors, name);
    return namesake && !is_quantized_weight(namesake) ? TOPIC_COUNT : topic;
}

static void check_keys(const struct wf_doubts *doubts, const struct wf_map *modules)
{
    struct wf_name_list unknown[TOPIC_COUNT] = {0};
    for (uint32_t i = 0; i < doubts->model->key_count; i++) {
        struct wf_str name = doubts->model->keys[i]->name.stored;
        enum topic topic = topic_of(doubts, modules, name);
        if (topic < TOPIC_COUNT)
            wf_name_list_add(&unknown[topic], WF_ESCAPED(name));
    }
    for (size_t i = 0; i < TOPIC_COUNT; i++) {
        struct wf_error trouble;
        wf_error_set(&trouble, "header keys about %s are not understood", topics[i].name);
        warn(doubts, &unknown[i], trouble.text, topics[i].consequence);
    }
}

void wf_leftovers_report(struct wf_doubts *doubts)
{
    const struct wf_model *model = doubts->model;
    struct wf_map modules = {0}; /* the quantized weights, by their names without ".weight" */
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_tensor *tensor = model->tensors[i];
        struct wf_str stem = tensor->name.stored;
        /* llama.cpp multiplies by `.scale` whatever the type of the weight. */
        bool may_be_scaled = wf_str_strip_suffix(&stem, ".weight") && tensor->in_gguf;
        if (may_be_scaled || is_quantized_weight(tensor))
            wf_doubts_put(doubts, &modules, stem, tensor);
    }
    check_tensors(doubts, &modules);
    /*
     * A pickle's keys are whatever a training script saved, so they say nothing about the weights.
     */
    if (wf_matches(wf_str_of(model->format), "gguf safetensors"))
        check_keys(doubts, &modules);
    wf_map_free(&modules);
}
