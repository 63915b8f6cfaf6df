/*
 * These lists follow the config classes of each library, and of transformers and diffusers. Most
 * settings say how the codes were searched for, which modules were skipped, or what happens to
 * activations. Settings that change what the codes mean are left out on purpose: GPTQModel's
 * `rotation` and `adapter`, AutoRound's `rotation_config` and compressed-tensors'
 * `transform_config`.
 */
#include "core/assemble/quant/known.h"

static const struct wf_known common = {
    .names = "quant_method modules_to_not_convert modules_to_convert ignore ignored_layers "
             "exclude_modules dequantize",
};

static const struct wf_known bitnet = {
    .names = "linear_class use_rms_norm rms_norm_eps",
    .values = "quantization_mode=offline",
    .also = &common,
};

static const struct wf_known bitsandbytes = {
    .names = "load_in_4bit load_in_8bit _load_in_4bit _load_in_8bit llm_int8_threshold "
             "llm_int8_skip_modules llm_int8_enable_fp32_cpu_offload llm_int8_has_fp16_weight "
             "bnb_4bit_quant_type bnb_4bit_use_double_quant bnb_4bit_compute_dtype "
             "bnb_4bit_quant_storage",
    .also = &common,
};

const struct wf_known wf_known_bnb_state = {
    .names = "quant_type blocksize dtype shape nested_blocksize nested_dtype nested_offset",
};

/* GPTQModel, AutoGPTQ, AutoAWQ and optimum share most of their names. */

#define GPTQ_MODULE_NAMES                                                                          \
    "bits group_size desc_act sym damp_percent damp_auto_increment static_groups mse "             \
    "act_group_aware true_sequential "

static const struct wf_known gptq_module = {
    .names = GPTQ_MODULE_NAMES
    "format checkpoint_format gptaq foem hessian fallback activation weight_scale_method",
    .values = "pack_dtype=int32 quant_method=gptq",
};

static const struct wf_known gptq_modules = {.objects = {{"*", &gptq_module}}};

static const struct wf_known gptq = {
    .names = GPTQ_MODULE_NAMES
    "method format checkpoint_format is_marlin_format wbits w_bit q_group_size version zero_point "
    "lm_head meta activation backend pack_impl tokenizer dataset batch_size pad_token_id "
    "model_seqlen max_input_length cache_block_outputs block_name_to_quantize "
    "module_name_preceding_first_block modules_in_block_to_quantize model_name_or_path "
    "model_file_base_name use_cuda_fp16 use_exllama disable_exllama exllama_config do_fuse "
    "fuse_max_seq_len modules_to_fuse",
    .values = "pack_dtype=int32",
    .objects = {{"dynamic", &gptq_modules}},
    .also = &common,
};

static const struct wf_known fp8 = {
    .names = "activation_scheme activation_scale_ub kv_cache_scheme weight_block_size "
             "weight_scale_method weight_scale_semantics method bits group_size desc_act sym "
             "lm_head meta activation pack_dtype",
    .values = "fmt=e4m3 fmt=e5m2 scale_fmt=float scale_fmt=ue8m0 expert_dtype=fp4 expert_dtype=fp8 "
              "format=float8_* format=fp8 checkpoint_format=float8_* checkpoint_format=fp8",
    .objects = {{"dynamic", &gptq_modules}},
    .also = &common,
};

static const struct wf_known mistral = {
    .names = "qscheme_act qdynamic_act block_size_out block_size_in use_ue8m0_for_qscales "
             "quantize_kv_a",
    .values = "qformat_weight=fp8_e4m3 qscheme_weight=TENSOR qscheme_weight=BLOCK",
};

#define AUTOROUND_MODULE_NAMES                                                                     \
    "bits group_size sym act_bits act_group_size act_sym act_data_type act_dynamic "
#define AUTOROUND_TYPES "data_type=int data_type=int_sym data_type=int_asym "

static const struct wf_known autoround_module = {
    .names = AUTOROUND_MODULE_NAMES,
    .values = AUTOROUND_TYPES "data_type=float* data_type=fp data_type=fp16 data_type=bf16",
};

static const struct wf_known autoround_modules = {.objects = {{"*", &autoround_module}}};

const struct wf_known wf_known_autoround = {
    .names = AUTOROUND_MODULE_NAMES
    "provider autoround_version packing_format backend amp batch_size dataset iters lr minmax_lr "
    "nsamples seqlen enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input "
    "gradient_accumulate_steps low_gpu_mem_usage scale_dtype block_name_to_quantize "
    "to_quant_block_names quant_block_list supported_types static_kv_* static_attention_*",
    .values = AUTOROUND_TYPES "data_type=fp data_type=fp8* data_type=mx_fp* data_type=nv_fp*",
    .objects = {{"extra_config", &autoround_modules}},
    .also = &common,
};

/* ModelOpt writes the config groups of compressed-tensors too. */

#define NO_MODELOPT_EXTRAS "has_zero_point=false pre_quant_scale=false "

static const struct wf_known group_weights = {
    .names = "num_bits symmetric group_size block_structure dynamic scale_dtype zp_dtype observer "
             "observer_kwargs",
    .values = "type=int type=float strategy=tensor strategy=channel strategy=group strategy=block "
              "strategy=tensor_group actorder=true actorder=false actorder=group actorder=weight "
              "actorder=static",
};

#define COMPRESSED_FORMATS                                                                         \
    "format=dense format=fakequant format=naive-quantized format=int-quantized "                   \
    "format=float-quantized "                                                                      \
    "format=pack-quantized format=nvfp4-pack-quantized format=mxfp4-pack-quantized "               \
    "format=mxfp6-pack-quantized format=mxfp8-quantized format=mixed-precision "

static const struct wf_known group = {
    .names = "targets input_activations output_activations",
    .values = COMPRESSED_FORMATS NO_MODELOPT_EXTRAS,
    .objects = {{"weights", &group_weights}},
};

static const struct wf_known groups = {.objects = {{"*", &group}}};

static const struct wf_known sparsity = {
    .names = "global_sparsity sparsity_structure targets ignore registry_requires_subclass",
    .values = "format=dense",
};

static const struct wf_known compressed_tensors = {
    .names = "version kv_cache_scheme quantization_status global_compression_ratio run_compressed "
             "use_optimized_inference moe_sparsity_config",
    .values = COMPRESSED_FORMATS,
    .objects = {{"config_groups", &groups}, {"sparsity_config", &sparsity}},
    .also = &common,
};

#define MODELOPT_ALGORITHMS                                                                        \
    "quant_algo=FP8* quant_algo=MXFP8 quant_algo=NVFP4 quant_algo=W4A16_NVFP4 "

static const struct wf_known modelopt_layer = {
    .names = "group_size",
    .values = NO_MODELOPT_EXTRAS MODELOPT_ALGORITHMS,
};

static const struct wf_known modelopt_layers = {.objects = {{"*", &modelopt_layer}}};

static const struct wf_known modelopt = {
    .names = "producer group_size kv_cache_* quant_type weight_only calib_cfg "
             "disable_conv_quantization",
    .values = NO_MODELOPT_EXTRAS MODELOPT_ALGORITHMS "quant_algo=MIXED_PRECISION",
    .objects = {{"config_groups", &groups}, {"quantized_layers", &modelopt_layers}},
    .also = &common,
};

const struct wf_known wf_known_mlx = {.names = "bits group_size mode skip_vision"};

const struct wf_known wf_known_comfy_layer = {
    .names = "full_precision_matrix_mult orig_dtype convrot_groupsize",
    .values = "format=float8_e4m3fn format=float8_e5m2 format=int8_tensorwise format=mxfp8 "
              "format=nvfp4 convrot=false",
};

const struct wf_known wf_known_comfy_file = {.names = "layers", .values = "format_version=1.0"};

/* Each module of HQQ states its own settings, and the shapes of Quanto's tell theirs. */
static const struct wf_known hqq = {.names = "quant_config skip_modules", .also = &common};

static const struct wf_known quanto = {
    .names = "weights weights_dtype activations",
    .also = &common,
};

/* The layout is in the header, so `quant_type` adds nothing. */
static const struct wf_known torchao = {
    .names = "quant_type quant_type_kwargs include_input_output_embeddings untie_embedding_weights",
    .also = &common,
};

static const struct wf_known torchao_attributes = {
    .names = "block_size dtype target_dtype reduce_range mm_config kernel_preference "
             "act_quant_kwargs activation_quantization shape activation_dtype orig_dtype "
             "elem_dtype is_swizzled_scales use_triton_kernel n_blocks scaler_block_size",
};

const struct wf_known wf_known_torchao_key = {
    .names = "_type _tensor_data_names",
    .objects = {{"_data", &torchao_attributes}},
};

static const struct {
    const char *methods;
    const struct wf_known *known;
} by_method[] = {
    {"auto-round", &wf_known_autoround},
    {"awq gptq marlin", &gptq},
    {"bitnet", &bitnet},
    {"bitsandbytes", &bitsandbytes},
    {"compressed-tensors", &compressed_tensors},
    {"fp8 fbgemm_fp8 mxfp8", &fp8},
    {"hqq", &hqq},
    {"mistral", &mistral},
    {"modelopt", &modelopt},
    {"mxfp4", &common},
    {"quanto", &quanto},
    {"torchao", &torchao},
};

const struct wf_known *wf_known_of_method(struct wf_str method)
{
    for (size_t i = 0; i < WF_COUNT(by_method); i++)
        if (wf_matches(method, by_method[i].methods))
            return by_method[i].known;
    /*
     * mlx-lm copies its settings here without naming a method. No setting of an unknown method is
     * known.
     */
    return method.bytes == 0 ? &wf_known_mlx : NULL;
}
