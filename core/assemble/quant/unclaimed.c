#include "core/assemble/quant/unclaimed.h"

#include "core/assemble/quant/scheme.h"

/* What may follow the name of a quantized module, and leaves its weight alone. */
static const char harmless_companions[] =
    "bias e_score_correction_bias expert_bias tid2eid *norm.weight *norm.bias output.weight "
    "output.bias "
    /* These quantize or clamp activations. */
    "input_scale input_scale_ub input_global_scale weight.input_global_scale input_zero_point "
    "input_min input_max output_scale output_zero_point output_min output_max activation_scale "
    "scale_input qscale_act q_scale k_scale v_scale prob_scale k_zero_point v_zero_point "
    "input_quantizer._amax *act_quant_scale *act_quant_zero_point *act_per_tensor_scale";

/* The last parts of names that mark the integers or narrow floats in their module as codes. */
static const char scale_names[] =
    "scale scales _scale scale_inv scale_and_zero scales_and_zeros weight_scale* w_scale* q_scale "
    "input_scale zero zeros zero_point qzeros codebook* centroids* absmax lut lookup_table suh";

/* The names that mark integers as codes by themselves. */
static const char code_names[] = "*qweight *packed *codes *qdata *int_data *quantized* *trellis";

/* Each look-up hashes the name, so only this many of its last dots and underscores are tried. */
#define MAX_COMPANION_DEPTH 16

static const char rotation_keys[] = "*hadamard* *rotat* *quarot* *convrot* *spinquant*";
static const char sharding_keys[] = "*shard* split.* *partition* *tensor_parallel* "
                                    "*model_parallel* *expert_parallel* *tp_rank *tp_size "
                                    "*world_size";
static const char layout_keys[] =
    "*swizzl* *packing* *zero_point* *weight_scale* *scale_fmt *scale_layout";

/* In a GGUF, the type of a tensor settles all that these could say. */
static const char method_keys[] = "*quant* *gptq* *awq* *fp4* *fp8* bits group_size";

/* Keys with such words that are understood, or only say how a model was made. */
static const char harmless_keys[] =
    "general.quantization_version *quantized_by quantize.imatrix.* mradermacher.* split.no "
    "split.count split.tensors.count comfy.gguf.orig_shape.* ss_* *quantizers auto_gptq_version "
    "gptq_bits gptq_group_size gptq_desc_act gptq_damp_percent *augment* *rope.* *rope_*";

#define INTEGER_WEIGHTS "some weights are integers, and nothing says how a layer would scale them"

struct survey {
    struct wf_assembly *assembly;
    struct wf_map weights; /* those that a companion may bear on, by name without ".weight" */
    struct wf_map scales;  /* tensors with one of `scale_names`, by the name of their module */
    struct wf_name_list integer_weights; /* those that nothing marks as quantized */
    bool is_declared;                    /* the model's files say that it is quantized */
};

/* Whether the tensor was assembled from pieces, or has one of ggml's block types. */
static bool is_quantized_weight(const struct wf_tensor *tensor)
{
    return !tensor->part_of && (tensor->dtype ? tensor->dtype->number == WF_NUMBER_QUANTIZED
                                              : tensor->op == &wf_op_affine);
}

static size_t count_long_axes(const struct wf_tensor *tensor)
{
    size_t count = 0;
    for (uint32_t i = 0; i < tensor->rank; i++)
        count += tensor->shape[i] > 1;
    return count;
}

static bool is_narrow_matrix(const struct wf_tensor *tensor)
{
    return tensor->dtype && tensor->dtype->number == WF_NUMBER_FLOAT &&
           !wf_tensor_is_wide_float(tensor) && count_long_axes(tensor) > 1;
}

static bool may_be_integer_codes(const struct wf_tensor *tensor)
{
    const struct wf_dtype *dtype = tensor->dtype;
    if (!dtype || (dtype->number != WF_NUMBER_SIGNED && dtype->number != WF_NUMBER_UNSIGNED) ||
        wf_is_index_name(tensor->name.stored))
        return false;
    /* A weight may be packed flat. 64 bits are PyTorch's type for indexes. */
    return wf_matches(tensor->name.stored, "*.weight *packed* *qweight *quantized_data")
               ? count_long_axes(tensor) > 0
               : count_long_axes(tensor) > 1 && dtype->block_bytes < 8;
}

static bool may_be_codes(const struct wf_tensor *tensor)
{
    return is_narrow_matrix(tensor) || may_be_integer_codes(tensor);
}

/*
 * The one of `modules` whose name `name` continues, and with what: "a.signs" continues "a" with
 * "signs". So does "experts.up_signs" continue "experts.up", unless that is "experts.up.weight".
 */
static const struct wf_tensor *find_module(const struct wf_map *modules, struct wf_str name,
                                           struct wf_str *rest)
{
    size_t tries = 0;
    bool in_last_part = true;
    for (size_t at = name.bytes; modules->count > 0 && at-- > 0 && tries < MAX_COMPANION_DEPTH;) {
        bool is_dot = name.data[at] == '.';
        if (!is_dot && !(in_last_part && name.data[at] == '_'))
            continue;
        const struct wf_tensor *tensor = wf_map_get(modules, (struct wf_str){name.data, at});
        if (tensor &&
            (is_dot || tensor->name.stored.bytes == at || tensor->name.stored.data[at] == '_')) {
            *rest = (struct wf_str){name.data + at + 1, name.bytes - at - 1};
            return tensor;
        }
        in_last_part = in_last_part && !is_dot;
        tries++;
    }
    return NULL;
}

static void index_tensors(struct survey *survey)
{
    struct wf_assembly *assembly = survey->assembly;
    for (uint32_t i = 0; i < assembly->model->tensor_count; i++) {
        const struct wf_tensor *tensor = assembly->model->tensors[i];
        struct wf_str stem = tensor->name.stored, module = stem;
        if (tensor->part_of)
            continue;
        bool is_weight = wf_str_strip_suffix(&stem, ".weight");
        if ((is_weight && tensor->in_gguf) || is_quantized_weight(tensor) || may_be_codes(tensor))
            wf_assembly_put(assembly, &survey->weights, stem, tensor);
        if (!is_weight && !tensor->in_gguf && wf_matches(wf_take_last_part(&module), scale_names) &&
            module.bytes > 0)
            wf_assembly_put(assembly, &survey->scales, module, tensor);
    }
}

/* Whether `tensor`, whose name continues that of the weight with `rest`, may change the weight. */
static bool bears_on(const struct wf_model *model, const struct wf_tensor *weight,
                     const struct wf_tensor *tensor, struct wf_str rest)
{
    if (tensor == weight || wf_matches(rest, harmless_companions) ||
        wf_is_router_scale(model, tensor->name.stored))
        return false;
    /* The layers of torch.ao keep the scale of their output beside a weight of type QINT8. */
    if (weight->op == &wf_op_affine && wf_matches(wf_str_of(weight->dtype_name), "QINT* QUINT*"))
        return !wf_matches(rest, "scale zero_point");
    if (is_quantized_weight(weight))
        return true;
    if (!may_be_codes(weight))
        return wf_str_is(rest, "scale");
    /* A model that was only cast has its other parameters, and modules within modules. */
    return wf_matches(rest, "*scale*") ||
           (wf_str_ends_with(weight->name.stored, ".weight") && tensor->dtype != weight->dtype &&
            !wf_matches(rest, "*.weight *bias"));
}

static void check_companion(const struct survey *survey, const struct wf_tensor *tensor)
{
    struct wf_str rest;
    const struct wf_tensor *weight = find_module(&survey->weights, tensor->name.stored, &rest);
    if (!weight || !bears_on(survey->assembly->model, weight, tensor, rest) ||
        (wf_str_is(rest, "signs") && survey->assembly->settings.is_rotated))
        return;
    struct wf_error reason;
    wf_error_set(&reason, "the tensor %s beside it is not understood",
                 WF_ESCAPED(tensor->name.stored));
    wf_withhold(&survey->assembly->withheld, weight, reason.text);
}

/* Integers and narrow floats are numbers like any others, unless something marks them as codes. */
static void check_codes(struct survey *survey, const struct wf_tensor *tensor)
{
    if (!may_be_codes(tensor))
        return;
    struct wf_withheld *withheld = &survey->assembly->withheld;
    struct wf_str name = tensor->name.stored, module = name;
    bool is_weight = wf_str_is(wf_take_last_part(&module), "weight");
    bool is_integer = module.bytes > 0 && !is_narrow_matrix(tensor);
    /* A single column is how bitsandbytes packs a matrix. */
    bool is_packed = wf_matches(name, code_names) || (is_weight && count_long_axes(tensor) == 1 &&
                                                      tensor->rank == 2 && tensor->shape[1] == 1);
    const struct wf_tensor *scale = wf_map_get(&survey->scales, module);
    if (scale && scale != tensor) {
        struct wf_error reason;
        wf_error_set(&reason, "no supported scheme joins it with %s",
                     WF_ESCAPED(scale->name.stored));
        wf_withhold(withheld, tensor, reason.text);
    } else if (survey->is_declared || (is_integer && is_packed)) {
        wf_withhold(withheld, tensor, "it is quantized, and no scale was found for it");
    } else if (is_integer && is_weight) {
        wf_name_list_add(&survey->integer_weights, WF_ESCAPED(name));
        wf_warnings_add_obstacle(&withheld->model->warnings, WF_NO_CONVERSION, name,
                                 INTEGER_WEIGHTS);
    }
}

/* Returns false if the tensor is in no refused module. Scales and biases keep their f32. */
static bool check_refused(struct wf_assembly *assembly, const struct wf_tensor *tensor)
{
    struct wf_str name = tensor->name.stored, rest = wf_str_of("weight");
    if (!wf_map_get(&assembly->refused, name) && !find_module(&assembly->refused, name, &rest))
        return false;
    if (wf_matches(rest, "weight W_q") ||
        !(wf_tensor_is_wide_float(tensor) || wf_matches(rest, harmless_companions)))
        wf_withhold(&assembly->withheld, tensor, NULL);
    return true;
}

static void check_tensors(struct survey *survey)
{
    struct wf_assembly *assembly = survey->assembly;
    struct wf_error unknown;
    wf_error_set(&unknown, "settings of its quantization are not understood: %s",
                 assembly->unknown_settings.text);
    for (uint32_t i = 0; i < assembly->model->tensor_count; i++) {
        const struct wf_tensor *tensor = assembly->model->tensors[i];
        if (tensor->part_of || (tensor->op != &wf_op_affine && check_refused(assembly, tensor)))
            continue;
        if (!is_quantized_weight(tensor))
            check_companion(survey, tensor);
        if (assembly->unknown_settings.count > 0 &&
            (is_quantized_weight(tensor) || may_be_codes(tensor)))
            wf_withhold(&assembly->withheld, tensor, unknown.text);
    }
    for (uint32_t i = 0; i < assembly->model->tensor_count; i++) {
        const struct wf_tensor *tensor = assembly->model->tensors[i];
        const struct wf_tensor *weight = tensor->part_of;
        if (!weight && tensor->has_f32)
            check_codes(survey, tensor);
        else if (weight && !weight->has_f32 &&
                 (tensor == weight->inputs[0] || !wf_tensor_is_wide_float(tensor)))
            wf_withhold(&assembly->withheld, tensor, NULL);
    }
}

/* A key that continues the name of a weight bears on that one alone. */
static bool check_key_of_weight(const struct survey *survey, struct wf_str name)
{
    struct wf_str rest;
    const struct wf_tensor *weight = find_module(&survey->weights, name, &rest);
    if (!weight || !wf_str_starts_with(rest, "weight") ||
        !(is_quantized_weight(weight) || may_be_codes(weight)))
        return false;
    struct wf_error reason;
    wf_error_set(&reason, "the header key %s is not understood", WF_ESCAPED(name));
    wf_withhold(&survey->assembly->withheld, weight, reason.text);
    return true;
}

static bool is_unclaimed(const struct wf_assembly *assembly, struct wf_str name,
                         struct wf_str value)
{
    /* torchao has a key for each plain tensor too, whatever words are in its name. */
    return !wf_map_get(&assembly->used_keys, name) && !wf_str_is(value, "{\"_type\": \"Tensor\"}");
}

/* These tensors keep their f32, but they do not make a model that transformers could run. */
static void note_model(struct wf_assembly *assembly, const struct wf_name_list *names,
                       const char *trouble)
{
    struct wf_model *model = assembly->model;
    if (names->count == 0)
        return;
    wf_model_forbid_conversion(model, trouble);
    if (!assembly->checkpoint->stored)
        wf_model_warn(model, model->sources[0]->path, "%s: %s", trouble, names->text);
}

static void check_keys(const struct survey *survey)
{
    struct wf_assembly *assembly = survey->assembly;
    struct wf_model *model = assembly->model;
    struct wf_name_list rotation = {0}, sharding = {0};
    size_t prefix_bytes = strlen(assembly->checkpoint->prefix);
    for (uint32_t i = 0; i < model->key_count; i++) {
        struct wf_str name = model->keys[i]->name.stored;
        struct wf_str own = {name.data + prefix_bytes, name.bytes - prefix_bytes};
        if (!is_unclaimed(assembly, name, wf_setting_text(model->keys[i])) ||
            check_key_of_weight(survey, name))
            continue;
        struct wf_name_list *list = NULL;
        if (wf_matches(own, rotation_keys))
            list = &rotation;
        else if (wf_matches(own, sharding_keys))
            list = assembly->checkpoint->is_joined ? NULL : &sharding;
        else if (wf_matches(own, layout_keys) ||
                 (!wf_model_is_gguf(model) && wf_matches(own, method_keys)))
            list = &assembly->unknown_settings;
        if (list && !wf_matches(own, harmless_keys))
            wf_name_list_add(list, WF_ESCAPED(name));
    }
    note_model(assembly, &rotation, "header keys say that " WF_ROTATED);
    note_model(assembly, &sharding,
               "header keys say that a tensor may be only a slice of its weight");
    model->warnings.is_rotated |= rotation.count > 0 && !assembly->checkpoint->stored;
}

void wf_judge_unclaimed(struct wf_assembly *assembly)
{
    struct survey survey = {
        .assembly = assembly,
        /* GGUF mixes scaled FP8 with FP8 that needs no scale. */
        .is_declared = wf_quant_settings_name_method(&assembly->settings) ||
                       assembly->checkpoint->has_scaled_fp8 ||
                       (assembly->recognized > 0 && !wf_model_is_gguf(assembly->model)),
    };
    if (assembly->tensors.count > 0)
        index_tensors(&survey);
    /* A pickle's keys are whatever a training script saved, and say nothing about the weights. */
    if (wf_matches(wf_str_of(assembly->model->format), "gguf safetensors"))
        check_keys(&survey);
    if (assembly->tensors.count > 0)
        check_tensors(&survey);
    if (survey.integer_weights.count > 0 && !assembly->checkpoint->stored)
        wf_model_warn(assembly->model, assembly->model->sources[0]->path, INTEGER_WEIGHTS ": %s",
                      survey.integer_weights.text);
    wf_map_free(&survey.weights);
    wf_map_free(&survey.scales);
}
