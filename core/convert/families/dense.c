/* Llama and its near relatives. */
#include "core/convert/families/common.h"

static const struct wf_config_field llama_fields[] = {
    {"mlp_bias", "has[ffn_gate.bias] + has[ffn_up.bias] + has[ffn_down.bias] > 0"},
    {">attention.key_length", "head_dim"},
    {0},
};

static const struct wf_config_field smollm3_fields[] = {
    {"mlp_bias", "has[ffn_down.bias]"},
    {"no_rope_layers[]", "($attention.rope_pattern | 3 > layer % 4) + 0"},
    {"=no_rope_layers", "@no_rope_layers | (layer + 1) % no_rope_layer_interval > 0"},
    {">attention.rope_pattern[]", "no_rope_layers"},
    {0},
};

static const struct wf_rule phi3_rules[] = {
    {"attn_qkv", "self_attn.qkv_proj"},
    {"ffn_up", "mlp.gate_up_proj"},
    {0},
};

static const struct wf_rule glm4_rules[] = {
    {"ffn_up", "mlp.gate_up_proj"},
    {"post_attention_norm", "post_self_attn_layernorm"},
    {"post_ffw_norm", "post_mlp_layernorm"},
    {0},
};

static const struct wf_rule starcoder2_rules[] = {
    {"ffn_up", "mlp.c_fc"},
    {"ffn_down", "mlp.c_proj"},
    {0},
};

static const struct wf_config_field starcoder2_fields[] = {
    {"norm_epsilon", "$attention.layer_norm_epsilon"},
    {"hidden_act", "'gelu_pytorch_tanh'"},
    {"use_bias", "has[attn_output.bias]"},
    {0},
};

static const struct wf_config_field ministral3_fields[] = {
    {"rope_scaling.rope_type", "_is_scaled ? _rope_type : 'default'"},
    {"rope_scaling.original_max_position_embeddings", "_original_context"},
    {"rope_scaling.llama_4_scaling_beta", "$attention.temperature_scale"},
    {"!takes its rotary scaling only from keys", "has[rope_freqs.weight] == false"},
    {">rope.scaling.original_context_length", "rope_scaling.original_max_position_embeddings"},
    {"=rope_theta", "@rope_theta | " WF_IF_OWN_ROPE("1e4") " | #rope_theta"},
    {0},
};

static const struct wf_config_field mistral_fields[] = {
    {"_log_multiplier", "(_rope_type == 'yarn') * ($rope.scaling.yarn_log_multiplier | 0)"},
    {"rope_scaling.mscale_all_dim", "_log_multiplier ? _log_multiplier : omit"},
    {"rope_scaling.mscale", "_log_multiplier ? 1.0 : omit"},
    {"$attention.temperature_scale", "0"},
    {">rope.scaling.yarn_log_multiplier",
     "(rope_scaling.mscale | 0) ? rope_scaling.mscale_all_dim | omit : omit"},
    {0},
};

/*
 * Without images, their three kinds of position are equal, so they compute what the text model
 * does.
 */
static const struct wf_config_field qwen_vl_fields[] = {
    {"$n_deepstack_layers", "omit"},
    {"$rope.dimension_sections", "omit"},
    {"_kind", "assume('the model is for text alone')"},
    {0},
};

static const struct wf_config_field windowed_fields[] = {
    {"sliding_window", WF_UNLESS_0("attention.sliding_window", "null")},
    {"layer_types[]", WF_LAYER_TYPES("(sliding_window > 0 | false)", "3 > layer % 4")},
    {"is_causal", "omit"},
    {"=layer_types", "(sliding_window | 0) ? @layer_types : 'full_attention'"},
    {">attention.sliding_window_pattern[]",
     "(sliding_window | 0) ? layer_types == 'sliding_attention' : omit"},
    {0},
};

/* The model of 32B has a window whether or not the file says so, and is known by its depth. */
static const struct wf_config_field exaone4_fields[] = {
    {"sliding_window", WF_UNLESS_0("attention.sliding_window", "$block_count == 64 ? 4096 : null")},
    {"=_factors", "'llama3'"},
    WF_WRITE_VOCAB_SIZE,
    {0},
};

static const struct wf_config_field olmo_fields[] = {
    {"clip_qkv", WF_UNLESS_0("attention.clamp_kqv", "null")},
    {"$attention.layer_norm_epsilon", "1e-5"},
    {">attention.layer_norm_epsilon", "1e-5"},
    {0},
};

#define IF_OWN_THETA "_sliding_theta == 5e5 ? omit : "

/* In transformers 5, the layers with a window take the published base rather than rope_theta. */
static const struct wf_config_field olmo3_fields[] = {
    {"_sliding_theta", "$rope.freq_base_swa | rope_theta"},
    {"rope_parameters.full_attention.rope_type",
     IF_OWN_THETA "_is_scaled ? _rope_type : 'default'"},
    {"rope_parameters.sliding_attention.rope_type", IF_OWN_THETA "'default'"},
    {"rope_parameters.sliding_attention.rope_theta", IF_OWN_THETA "_sliding_theta"},
    {">rope.freq_base_swa", "rope_local_base_freq"},
    {0},
};

static const struct wf_config_field cohere_fields[] = {
    {"logit_scale", WF_UNLESS_0("logit_scale", "1.0")},
    {"use_qk_norm", "has[attn_q_norm.weight]"},
    WF_WRITE_NO_SCALING,
    {0},
};

static const struct wf_config_field cohere2_fields[] = {
    {"use_qk_norm", "omit"},
    {"!needs attention.sliding_window", "sliding_window > 0"},
    {">attention.key_length", "head_dim"},
    {">attention.sliding_window_pattern", "omit"},
    {">rope.dimension_count", "head_dim"},
    WF_WRITE_VOCAB_SIZE,
    {0},
};

static const struct wf_config_field ernie_fields[] = {
    {"use_bias", "has[attn_output.bias]"},
    {0},
};

static const struct wf_rule hunyuan_rules[] = {
    {"attn_q_norm", "self_attn.query_layernorm"},
    {"attn_k_norm", "self_attn.key_layernorm"},
    {0},
};

/* One expert is a plain MLP. */
static const struct wf_config_field hunyuan_fields[] = {
    {"$expert_count", "$expert_count ? 1 : 0"},
    {"$expert_used_count", "omit"},
    WF_HUNYUAN_BASE,
    {0},
};

static const struct wf_config_field seed_oss_fields[] = {
    {"attention_bias", "has[attn_q.bias] + has[attn_qkv.bias] > 0"},
    {"attention_out_bias", "has[attn_output.bias]"},
    {"mlp_bias", "has[ffn_down.bias]"},
    {0},
};

static const struct wf_rule nemotron_rules[] = {
    {"/output_norm", "model.norm", {{WF_SUBTRACT_ONE}}},
    {"attn_norm", "input_layernorm", {{WF_SUBTRACT_ONE}}},
    {"ffn_norm", "post_attention_layernorm", {{WF_SUBTRACT_ONE}}},
    {0},
};

static const struct wf_config_field nemotron_fields[] = {
    {"norm_eps", "$attention.layer_norm_epsilon"},
    {"$attention.layer_norm_rms_epsilon", "omit"},
    {"hidden_act", "'relu2'"},
    {"mlp_bias", "has[ffn_down.bias]"},
    {">attention.layer_norm_rms_epsilon", "norm_eps"},
    {">attention.key_length", "head_dim"},
    WF_WRITE_NO_SCALING,
    WF_WRITE_VOCAB_SIZE,
    {">attention.causal", "omit"}, /* the class ignores is_causal, and llama.cpp would not */
    {0},
};

static const struct wf_rule phi2_rules[] = {
    {"/output_norm", "model.final_layernorm"},
    {"attn_output", "self_attn.dense"},
    {"ffn_up", "mlp.fc1"},
    {"ffn_down", "mlp.fc2"},
    {0},
};

static const struct wf_config_field phi2_fields[] = {
    {"hidden_act", "'gelu_new'"},
    {"intermediate_size", "rows[ffn_up.weight] | $feed_forward_length"},
    {">feed_forward_length", "intermediate_size"},
    WF_WRITE_ODD_BASE,
    WF_WRITE_ODD_HEAD_SIZE,
    {0},
};

static const struct wf_config_field stablelm_fields[] = {
    {"use_qkv_bias", "attention_bias"},
    {"use_parallel_residual", "has[ffn_norm.weight] == false"},
    {"$use_parallel_residual", "omit"}, /* the converter writes true by default */
    {">use_parallel_residual", "use_parallel_residual"},
    {"=use_parallel_residual", "@use_parallel_residual | false"},
    WF_WRITE_ODD_BASE,
    WF_WRITE_ODD_HEAD_SIZE,
    {">attention.causal", "omit"}, /* the class ignores is_causal, and llama.cpp would not */
    {0},
};

static const struct wf_tensor_group llama_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_MLP},
    WF_ATTENTION_BIASES,
    {WF_BIAS_OR_ZERO, WF_MLP, "mlp_bias"},
    {0},
};

static const struct wf_tensor_group mistral_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_MLP},
    {0},
};

static const struct wf_tensor_group qwen2_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_MLP},
    {WF_BIAS_OR_ZERO, WF_QKV},
    {0},
};

static const struct wf_tensor_group qwen3_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_QK_NORMS WF_MLP},
    WF_ATTENTION_BIASES,
    {0},
};

#define POST_NORMS "post_attention_norm post_ffw_norm "

static const struct wf_tensor_group olmo2_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, "/output_norm " POST_NORMS WF_ATTENTION WF_QK_NORMS WF_MLP},
    WF_ATTENTION_BIASES,
    {0},
};

static const struct wf_tensor_group exaone4_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, "/output_norm " POST_NORMS WF_ATTENTION WF_QK_NORMS WF_MLP},
    {0},
};

static const struct wf_tensor_group phi3_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS "attn_qkv attn_output ffn_up ffn_down"},
    {0},
};

static const struct wf_tensor_group glm4_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS POST_NORMS WF_ATTENTION "ffn_up ffn_down"},
    {WF_BIAS_OR_ZERO, WF_QKV, "attention_bias"},
    {0},
};

static const struct wf_tensor_group starcoder2_tensors[] = {
    WF_EMBEDDINGS,
    {WF_BOTH, WF_NORMS},
    {WF_WEIGHT, WF_ATTENTION "ffn_up ffn_down"},
    {WF_BIAS, WF_ATTENTION "ffn_up ffn_down", "use_bias"},
    {0},
};

static const struct wf_tensor_group olmo_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_ATTENTION WF_MLP},
    {0},
};

static const struct wf_tensor_group cohere_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, "/output_norm attn_norm " WF_ATTENTION WF_MLP},
    {WF_WEIGHT, WF_QK_NORMS, "use_qk_norm"},
    WF_ATTENTION_BIASES,
    {0},
};

static const struct wf_tensor_group ernie_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_MLP},
    {WF_BIAS_OR_ZERO, WF_ATTENTION WF_MLP, "use_bias"},
    {0},
};

static const struct wf_tensor_group seed_oss_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_RENAMED_NORMS WF_ATTENTION WF_MLP},
    {WF_BIAS_OR_ZERO, WF_QKV, "attention_bias"},
    {WF_BIAS, "attn_output", "attention_out_bias"},
    {WF_BIAS, WF_MLP, "mlp_bias"},
    {0},
};

static const struct wf_tensor_group nemotron_tensors[] = {
    WF_EMBEDDINGS,
    {WF_BOTH, WF_NORMS},
    {WF_WEIGHT, WF_ATTENTION "ffn_up ffn_down"},
    WF_ATTENTION_BIASES,
    {WF_BIAS_OR_ZERO, "ffn_up ffn_down", "mlp_bias"},
    {0},
};

static const struct wf_tensor_group phi2_tensors[] = {
    WF_EMBEDDINGS,
    {WF_BOTH, "/output_norm attn_norm " WF_ATTENTION "ffn_up ffn_down"},
    {WF_BIAS, "/output"},
    {0},
};

static const struct wf_tensor_group stablelm_tensors[] = {
    WF_EMBEDDINGS,
    {WF_BOTH, "/output_norm attn_norm"},
    {WF_BOTH, "ffn_norm", "use_parallel_residual == false"},
    {WF_WEIGHT, WF_ATTENTION WF_MLP},
    {WF_BIAS_OR_ZERO, WF_QKV, "use_qkv_bias"},
    {0},
};

const struct wf_family wf_dense_families[] = {
    {"llama",
     "llama",
     "LlamaForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {llama_fields, wf_llama_key_fields, WF_USUAL_FIELDS},
     llama_tensors},
    /* This row only writes, since nothing in the GGUF tells it from Llama. */
    {"llama",
     "mistral",
     "MistralForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {llama_fields, wf_window_fields, wf_llama_key_fields, WF_USUAL_FIELDS},
     mistral_tensors},
    {"granite",
     "granite",
     "GraniteForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {wf_granite_fields, wf_llama_key_fields, WF_USUAL_FIELDS},
     llama_tensors},
    {"smollm3",
     "smollm3",
     "SmolLM3ForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {smollm3_fields, wf_llama_key_fields, wf_optional_window_fields, WF_USUAL_FIELDS},
     llama_tensors},
    {"qwen2",
     "qwen2",
     "Qwen2ForCausalLM",
     {wf_usual_rules},
     {wf_optional_window_fields, WF_USUAL_FIELDS},
     qwen2_tensors},
    {"qwen3",
     "qwen3",
     "Qwen3ForCausalLM",
     {wf_usual_rules},
     {wf_optional_window_fields, WF_USUAL_FIELDS},
     qwen3_tensors},
    {"olmo2",
     "olmo3",
     "Olmo3ForCausalLM",
     {wf_usual_rules},
     {olmo3_fields, windowed_fields, WF_USUAL_FIELDS},
     olmo2_tensors,
     .when = "sliding_window > 0"},
    {"olmo2", "olmo2", "Olmo2ForCausalLM", {wf_usual_rules}, {WF_USUAL_FIELDS}, olmo2_tensors},
    {"phi3",
     "phi3",
     "Phi3ForCausalLM",
     {phi3_rules, wf_usual_rules},
     {wf_phi3_fields, wf_window_fields, wf_partly_rotary_fields, WF_USUAL_FIELDS},
     phi3_tensors},
    /*
     * A file with rope sections is GLM-4V, which reorders only a part of Q and K, and has no family
     * here.
     */
    {"glm4",
     "glm4",
     "Glm4ForCausalLM",
     {glm4_rules, wf_usual_rules},
     {wf_partly_rotary_fields, WF_USUAL_FIELDS},
     glm4_tensors,
     .when = "(max($rope.dimension_sections) | 0) == 0"},
    {"starcoder2",
     "starcoder2",
     "Starcoder2ForCausalLM",
     {starcoder2_rules, wf_usual_rules},
     {starcoder2_fields, wf_window_fields, wf_rotary_fields, wf_basic_fields},
     starcoder2_tensors},
    {"mistral3",
     "ministral3",
     "Ministral3ForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {ministral3_fields, mistral_fields, wf_window_fields, wf_llama_key_fields, WF_USUAL_FIELDS},
     mistral_tensors,
     .when = "$attention.temperature_scale > 0"},
    {"mistral3",
     "mistral",
     "MistralForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {mistral_fields, wf_window_fields, wf_llama_key_fields, WF_USUAL_FIELDS},
     mistral_tensors},
    {"qwen2vl",
     "qwen2",
     "Qwen2ForCausalLM",
     {wf_usual_rules},
     {qwen_vl_fields, WF_USUAL_FIELDS},
     qwen2_tensors},
    {"qwen3vl",
     "qwen3",
     "Qwen3ForCausalLM",
     {wf_usual_rules},
     {qwen_vl_fields, WF_USUAL_FIELDS},
     qwen3_tensors},
    {"olmo",
     "olmo",
     "OlmoForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {olmo_fields, wf_rotary_fields, wf_basic_fields},
     olmo_tensors},
    {"command-r",
     "cohere",
     "CohereForCausalLM",
     {wf_usual_rules},
     {cohere_fields, wf_layer_norm_fields, wf_rotary_fields, wf_basic_fields},
     cohere_tensors},
    {"cohere2",
     "cohere2",
     "Cohere2ForCausalLM",
     {wf_usual_rules},
     {cohere2_fields, cohere_fields, windowed_fields, wf_layer_norm_fields, wf_rotary_fields,
      wf_basic_fields},
     cohere_tensors},
    {"exaone4",
     "exaone4",
     "Exaone4ForCausalLM",
     {wf_usual_rules},
     {exaone4_fields, windowed_fields, WF_USUAL_FIELDS},
     exaone4_tensors},
    {"ernie4_5",
     "ernie4_5",
     "Ernie4_5ForCausalLM",
     {wf_usual_rules},
     {ernie_fields, WF_USUAL_FIELDS},
     ernie_tensors},
    {"hunyuan-dense",
     "hunyuan_v1_dense",
     "HunYuanDenseV1ForCausalLM",
     {hunyuan_rules, wf_usual_rules},
     {hunyuan_fields, WF_USUAL_FIELDS},
     qwen3_tensors},
    {"seed_oss",
     "seed_oss",
     "SeedOssForCausalLM",
     {wf_usual_rules},
     {seed_oss_fields, WF_USUAL_FIELDS},
     seed_oss_tensors},
    {"nemotron",
     "nemotron",
     "NemotronForCausalLM",
     {nemotron_rules, wf_usual_rules},
     {nemotron_fields, wf_partly_rotary_fields, wf_rotary_fields, wf_basic_fields},
     nemotron_tensors},
    {"phi2",
     "phi",
     "PhiForCausalLM",
     {phi2_rules, wf_usual_rules},
     {phi2_fields, wf_partly_rotary_fields, wf_layer_norm_fields, wf_rotary_fields,
      wf_basic_fields},
     phi2_tensors},
    {"stablelm",
     "stablelm",
     "StableLmForCausalLM",
     {wf_usual_rules},
     {stablelm_fields, wf_partly_rotary_fields, wf_layer_norm_fields, wf_rotary_fields,
      wf_basic_fields},
     stablelm_tensors,
     .when = "has[attn_q_norm.weight] == false"},
    {0},
};
