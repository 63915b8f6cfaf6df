/* Gemma's norms multiply by 1 + weight, and GGUF stores that sum. */
#include "core/convert/families/common.h"

static const struct wf_rule gemma_rules[] = {
    {"/output_norm", "model.norm", {{WF_SUBTRACT_ONE}}},
    {"attn_norm", "input_layernorm", {{WF_SUBTRACT_ONE}}},
    {"attn_q_norm", "self_attn.q_norm", {{WF_SUBTRACT_ONE}}},
    {"attn_k_norm", "self_attn.k_norm", {{WF_SUBTRACT_ONE}}},
    {"ffn_norm", "post_attention_layernorm", {{WF_SUBTRACT_ONE}}},
    {"post_attention_norm", "post_attention_layernorm", {{WF_SUBTRACT_ONE}}},
    {"post_ffw_norm", "post_feedforward_layernorm", {{WF_SUBTRACT_ONE}}},
    {0},
};

#define IS_CAUSAL "(use_bidirectional_attention | false) ? false : " WF_MEMBER("is_causal")

static const struct wf_config_field gemma_fields[] = {
    {"hidden_act", "'gelu_pytorch_tanh'"},
    {"=is_causal", IS_CAUSAL},
    WF_WRITE_ODD_BASE,
    {0},
};

static const struct wf_rule gemma2_rules[] = {
    {"ffn_norm", "pre_feedforward_layernorm", {{WF_SUBTRACT_ONE}}},
    {0},
};

/* The models of 27B scale their queries differently, and are known by their depth. */
static const struct wf_config_field gemma2_fields[] = {
    {"hidden_act", "omit"},
    {"hidden_activation", "'gelu_pytorch_tanh'"},
    {"is_causal", "omit"},
    {"attn_logit_softcapping", "$attn_logit_softcapping | 50.0"},
    {"final_logit_softcapping", "$final_logit_softcapping | 30.0"},
    {"sliding_window", "$attention.sliding_window | 4096"},
    {"layer_types[]", WF_LAYER_TYPES("true", "layer % 2 == 0")},
    {"query_pre_attn_scalar",
     "num_hidden_layers == 46 ? hidden_size / num_attention_heads : head_dim"},
    {"=is_causal", IS_CAUSAL},
    WF_WRITE_ODD_BASE,
    {0},
};

/*
 * Ollama's files have other keys for the two bases, or none. They also lack the epsilon, and the
 * scaling that gives the larger models their context of 131072.
 */
static const struct wf_config_field gemma3_fields[] = {
    {"rms_norm_eps", "$attention.layer_norm_rms_epsilon | 1e-6"},
    {"attn_logit_softcapping", "null"},
    {"$attn_logit_softcapping", "omit"},
    {"final_logit_softcapping", WF_UNLESS_0("final_logit_softcapping", "null")},
    {"sliding_window", WF_UNLESS_0("attention.sliding_window", "max_position_embeddings")},
    {"layer_types[]", WF_LAYER_TYPES("($attention.sliding_window | 0)", "5 > layer % 6")},
    {"query_pre_attn_scalar",
     "num_hidden_layers == 62 ? hidden_size / num_attention_heads : head_dim"},
    {"rope_theta", "$rope.freq_base | $rope.global.freq_base | 1e6"},
    {"rope_local_base_freq", "$rope.freq_base_swa | $rope.local.freq_base | 1e4"},
    {"_stated_factor", "$rope.scaling.factor | $rope.scale_linear | $rope.freq_base * 0 | "
                       "(max_position_embeddings > 131071 ? 8.0 : 0)"},
    {">attention.sliding_window",
     "(@layer_types == 'full_attention' | false) ? omit : sliding_window"},
    {"<sliding_window", "omit"},
    {0},
};

/* Unlike the earlier Gemmas, Gemma 4 stores its norms without an added 1. */
static const struct wf_rule gemma4_rules[] = {
    {"/per_layer_token_embd", "model.embed_tokens_per_layer"},
    {"/per_layer_model_proj", "model.per_layer_model_projection"},
    {"/per_layer_proj_norm", "model.per_layer_projection_norm"},
    {"inp_gate", "per_layer_input_gate"},
    {"proj", "per_layer_projection"},
    {"post_norm", "post_per_layer_input_norm"},
    {"layer_output_scale.weight", "layer_scalar"},
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
    {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
    {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
    {"ffn_gate_inp", "router.proj"},
    {"ffn_gate_inp.scale", "router.scale"},
    {"ffn_down_exps.scale", "router.per_expert_scale"},
    {"ffn_gate_up_exps.weight", "experts.gate_up_proj"},
    {"ffn_gate_exps.weight ffn_up_exps.weight", "experts.gate_up_proj", {{WF_JOIN, "1"}}},
    {"ffn_down_exps.weight", "experts.down_proj"},
    {0},
};

/* In Gemma 4, the first layer always has a sliding window, and the last has full attention. */
static const struct wf_config_field gemma4_fields[] = {
    {"hidden_activation", "'gelu_pytorch_tanh'"},
    {"intermediate_size", "at($feed_forward_length, 0)"},
    {"use_double_wide_mlp", "max($feed_forward_length) > intermediate_size"},
    {"head_dim", "$attention.key_length_swa"},
    {"global_head_dim", "$attention.key_length"},
    {"num_key_value_heads", "at($attention.head_count_kv, 0)"},
    {"num_global_key_value_heads", "at($attention.head_count_kv, num_hidden_layers - 1)"},
    {"attention_k_eq_v", "count[attn_k.weight] > count[attn_v.weight]"},
    {"num_kv_shared_layers", "$attention.shared_kv_layers | 0"},
    {"_layers_with_kv", "num_hidden_layers - num_kv_shared_layers"},
    {"sliding_window", "$attention.sliding_window"},
    {"layer_types[]", "$attention.sliding_window_pattern ? 'sliding_attention' : 'full_attention'"},
    {"final_logit_softcapping",
     "($final_logit_softcapping | 30) ? $final_logit_softcapping | 30.0 : null"},
    {"hidden_size_per_layer_input", "$embedding_length_per_layer_input | 0"},
    {"vocab_size_per_layer_input", "rows[per_layer_token_embd.weight] | vocab_size"},
    {"enable_moe_block", "has[ffn_gate_inp.weight]"},
    {"num_experts", "$expert_count | null"},
    {"top_k_experts", "$expert_used_count | null"},
    {"moe_intermediate_size", "$expert_feed_forward_length | null"},
    {"rope_parameters.full_attention.rope_type", "'proportional'"},
    {"rope_parameters.full_attention.rope_theta", "$rope.freq_base | 1e4"},
    {"rope_parameters.full_attention.partial_rotary_factor", "share_of_ones[rope_freqs.weight]"},
    {"rope_parameters.sliding_attention.rope_type", "'default'"},
    {"rope_parameters.sliding_attention.rope_theta", "$rope.freq_base_swa | 1e4"},
    {"$attention.value_length_swa", "head_dim"},
    {"$rope.dimension_count_swa", "head_dim"},
    {"=_factors", "'proportional'"},
    {"=global_head_dim", "@global_head_dim | 512"},
    {"=num_kv_shared_layers", "@num_kv_shared_layers | 0"},
    {"=attention_k_eq_v", "@attention_k_eq_v | false"},
    {"=layer_types", "@layer_types | ((layer % 6 == 5) + (layer + 1 == num_hidden_layers) ? "
                     "'full_attention' : 'sliding_attention')"},
    {"=_is_wide", "(use_double_wide_mlp | false) * (layer + 1 > _layers_with_kv)"},
    {"=_is_global", "attention_k_eq_v * (layer_types == 'full_attention')"},
    {">feed_forward_length[]", "(1 + _is_wide) * intermediate_size"},
    {">attention.head_count_kv[]",
     "(_is_global ? num_global_key_value_heads : num_key_value_heads) | num_key_value_heads"},
    {">attention.sliding_window_pattern[]", "layer_types == 'sliding_attention'"},
    {">attention.value_length", "global_head_dim"},
    {">attention.value_length_swa", "head_dim"},
    {">rope.dimension_count", "global_head_dim"},
    {">rope.dimension_count_swa", "head_dim"},
    {">final_logit_softcapping", "final_logit_softcapping | 0"},
    {"<use_double_wide_mlp", "omit"},
    {"<attention_k_eq_v", "omit"},
    {"<rope_scaling.factor", "rope_scaling.factor ? 1 : null"},
    {"<use_bidirectional_attention", "use_bidirectional_attention == 'vision' ? omit : null"},
    {"=partial_rotary_factor",
     "@partial_rotary_factor | " WF_IF_OWN_ROPE("1") " | #partial_rotary_factor"},
    {0},
};

static const struct wf_tensor_group gemma_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_MLP},
    WF_ATTENTION_BIASES,
    {0},
};

#define FOUR_NORMS WF_NORMS "post_attention_norm post_ffw_norm "

static const struct wf_tensor_group gemma2_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, FOUR_NORMS WF_ATTENTION WF_MLP},
    WF_ATTENTION_BIASES,
    {0},
};

static const struct wf_tensor_group gemma3_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, FOUR_NORMS WF_ATTENTION WF_QK_NORMS WF_MLP},
    WF_ATTENTION_BIASES,
    {0},
};

/* Published files also have K and V in the layers that share those of another. */
static const struct wf_tensor_group gemma4_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, FOUR_NORMS WF_MLP "attn_q attn_q_norm attn_output layer_output_scale"},
    {WF_WEIGHT, "attn_k attn_k_norm", "_layers_with_kv > layer ? true : has[attn_k.weight]"},
    {WF_WEIGHT, "attn_v",
     "_layers_with_kv > layer ? (attention_k_eq_v ? $attention.sliding_window_pattern : true) : "
     "has[attn_v.weight]"},
    {WF_WEIGHT,
     "/per_layer_token_embd /per_layer_model_proj /per_layer_proj_norm inp_gate proj post_norm",
     "hidden_size_per_layer_input"},
    {WF_WEIGHT,
     "ffn_gate_inp ffn_gate_up_exps ffn_down_exps pre_ffw_norm_2 post_ffw_norm_1 post_ffw_norm_2",
     "enable_moe_block"},
    {WF_BARE, "ffn_gate_inp.scale ffn_down_exps.scale", "enable_moe_block"},
    {0},
};

const struct wf_family wf_gemma_families[] = {
    {"gemma",
     "gemma",
     "GemmaForCausalLM",
     {gemma_rules, wf_usual_rules},
     {gemma_fields, WF_USUAL_FIELDS},
     gemma_tensors},
    {"gemma2",
     "gemma2",
     "Gemma2ForCausalLM",
     {gemma2_rules, gemma_rules, wf_usual_rules},
     {gemma2_fields, WF_USUAL_FIELDS},
     gemma2_tensors},
    {"gemma3",
     "gemma3_text",
     "Gemma3ForCausalLM",
     {gemma2_rules, gemma_rules, wf_usual_rules},
     {gemma3_fields, gemma2_fields, WF_USUAL_FIELDS},
     gemma3_tensors},
    {"gemma4",
     "gemma4_text",
     "Gemma4ForCausalLM",
     {gemma4_rules, wf_usual_rules},
     {gemma4_fields, wf_rms_fields, wf_basic_fields},
     gemma4_tensors},
    {0},
};
