/* Mixtures of experts. */
#include "core/convert/families/common.h"

static const struct wf_rule mixtral_rules[] = {
    {"ffn_gate_inp", "block_sparse_moe.gate"},
    {"exp_probs_b.bias", "block_sparse_moe.e_score_correction_bias"},
    {"ffn_gate_exps", "@ffn_gate", {{WF_UNSTACK}}},
    {"ffn_down_exps", "@ffn_down", {{WF_UNSTACK}}},
    {"ffn_up_exps", "@ffn_up", {{WF_UNSTACK}}},
    {"ffn_gate.#", "block_sparse_moe.experts.#.w1"},
    {"ffn_down.#", "block_sparse_moe.experts.#.w2"},
    {"ffn_up.#", "block_sparse_moe.experts.#.w3"},
    {0},
};

static const struct wf_config_field qwen2moe_fields[] = {
    {"norm_topk_prob", "false"},
    {"qkv_bias", "attention_bias"},
    {0},
};

static const struct wf_rule deepseek_rules[] = {
    {"attn_q_a", "self_attn.q_a_proj"},
    {"attn_q_a_norm", "self_attn.q_a_layernorm"},
    {"attn_q_b", "self_attn.q_b_proj"},
    {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
    {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
    {"attn_kv_b", "self_attn.kv_b_proj"},
    {"attn_k_b", "@_k_b_rows", {{WF_TRANSPOSE}}},
    {"_k_b_rows attn_v_b",
     "self_attn.kv_b_proj",
     {{WF_JOIN, "1", "*, v_head_dim"},
      {WF_RESHAPE, "*, kv_lora_rank", "num_attention_heads, *, kv_lora_rank"}}},
    {"exp_probs_b.bias", "mlp.gate.e_score_correction_bias"},
    {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
    {"ffn_down_shexp", "mlp.shared_experts.down_proj"},
    {"nextn.eh_proj", "eh_proj"},
    {"nextn.embed_tokens", "embed_tokens"},
    {"nextn.enorm", "enorm"},
    {"nextn.hnorm", "hnorm"},
    {"nextn.shared_head_head", "shared_head.head"},
    {"nextn.shared_head_norm", "shared_head.norm"},
    {0},
};

static const struct wf_config_field deepseek_routing_fields[] = {
    {"first_k_dense_replace", "$leading_dense_block_count | 0"},
    {"n_routed_experts", "$expert_count"},
    {"n_shared_experts", "$expert_shared_count"},
    {"num_experts_per_tok", "$expert_used_count"},
    {"moe_intermediate_size", "$expert_feed_forward_length"},
    {"routed_scaling_factor", WF_UNLESS_0("expert_weights_scale", "1.0")},
    {"norm_topk_prob", "$expert_weights_norm | false"},
    {"n_group", WF_UNLESS_0("expert_group_count", "1")},
    {"topk_group", "n_group > 1 ? $expert_group_used_count : 1"},
    {"$expert_gating_func", "2"}, /* the sigmoid */
    {"=first_k_dense_replace", WF_MEMBER("first_k_dense_replace") " | 0"},
    {"=n_group", WF_MEMBER("n_group") " | 1"},
    {">expert_group_used_count", "topk_group | omit"},
    {">expert_gating_func", "2"},
    {"<topk_group", "omit"},
    {0},
};

/* Newer files describe the attention as llama.cpp runs it, with one wide head of K and V. */
static const struct wf_config_field deepseek_fields[] = {
    {"$attention.head_count_kv", "has[attn_k_b.weight] ? 1 : num_attention_heads"},
    {"is_causal", "omit"},
    {"_has_router_bias", "has[exp_probs_b.bias]"},
    {"num_key_value_heads", "num_attention_heads"},
    {"head_dim", "qk_rope_head_dim"},
    {"qk_rope_head_dim", "$rope.dimension_count"},
    {"qk_nope_head_dim", "($attention.key_length_mla | $attention.key_length) - qk_rope_head_dim"},
    {"v_head_dim", "$attention.value_length_mla | $attention.value_length"},
    {"q_lora_rank", "has[attn_q_a.weight] ? $attention.q_lora_rank : null"},
    {"kv_lora_rank", "$attention.kv_lora_rank"},
    {"attention_bias", "has[attn_output.bias]"},
    {"_mscale", "_rope_type == 'yarn' ? 10 * ($rope.scaling.yarn_log_multiplier | 0) : 0"},
    {"rope_scaling.mscale_all_dim", "_mscale ? _mscale : omit"},
    {"rope_scaling.mscale", "_mscale ? _mscale : omit"},
    {"=head_dim", "qk_rope_head_dim"},
    {">attention.head_count_kv", "1"},
    {">attention.key_length", "kv_lora_rank + qk_rope_head_dim"},
    {">attention.value_length", "kv_lora_rank"},
    {">attention.key_length_mla", "qk_nope_head_dim + qk_rope_head_dim"},
    {">attention.q_lora_rank", "q_lora_rank | omit"},
    {">expert_weights_norm", "(norm_topk_prob | false) ? true : omit"},
    {">rope.scaling.yarn_log_multiplier", "0.1 * rope_scaling.mscale_all_dim | omit"},
    WF_WRITE_VOCAB_SIZE,
    /* llama.cpp sharpens the attention for any factor, and transformers only with this member. */
    {"<rope_scaling.rope_type",
     "(_type == 'yarn') * (rope_scaling.mscale_all_dim | 0) ? omit : 'default'"},
    {0},
};

/* The converter leaves the key out if config.json does, and llama.cpp then takes the softmax. */
static const struct wf_config_field deepseek_v3_fields[] = {
    {"_gating", "($expert_gating_func | 0) ? omit : assume('experts are chosen by the sigmoid, as "
                "in every model with exp_probs_b')"},
    {"!chooses experts only by the sigmoid", "(" WF_UNLESS_0("expert_gating_func", "2") ") == 2"},
    {"<rope_interleave", "true"},
    {"<scoring_func", "'sigmoid'"},
    {"<topk_method", "'noaux_tc'"},
    {0},
};

/* llama.cpp ranks groups of experts as DeepSeek-V3 does, which this class cannot. */
static const struct wf_config_field deepseek_v2_fields[] = {
    {"topk_method", "n_group > 1 ? assume('group_limited_greedy') : 'greedy'"},
    {"norm_topk_prob", "false"},
    {"$expert_weights_norm", "false"},
    {"$expert_gating_func", "1"},
    {"=n_group", "topk_method == 'greedy' ? 1 : @n_group | 1"},
    {">expert_gating_func", "@scoring_func == 'softmax' | false ? 1 : omit"},
    {"<scoring_func", "'softmax'"},
    {"<topk_method", "topk_method == 'group_limited_greedy' ? omit : 'greedy'"},
    {0},
};

static const struct wf_rule gpt_oss_rules[] = {
    {"attn_sinks.weight", "self_attn.sinks"},
    {"ffn_gate_inp", "mlp.router"},
    {"ffn_down_exps.weight", "mlp.experts.down_proj", {{WF_TRANSPOSE}}},
    {"ffn_down_exps.bias", "mlp.experts.down_proj_bias"},
    {"ffn_gate_exps.weight ffn_up_exps.weight",
     "mlp.experts.gate_up_proj",
     {{WF_JOIN, "*"}, {WF_TRANSPOSE}}},
    {"ffn_gate_exps.bias ffn_up_exps.bias", "mlp.experts.gate_up_proj_bias", {{WF_JOIN, "*"}}},
    {0},
};

static const struct wf_config_field gpt_oss_fields[] = {
    {"intermediate_size", "$expert_feed_forward_length | $feed_forward_length"},
    {"layer_types[]", WF_LAYER_TYPES("true", "layer % 2 == 0")},
    {"is_causal", "omit"},
    {"sliding_window", "$attention.sliding_window"},
    {"swiglu_limit", "7.0"},
    {"rope_scaling.rope_type", "_is_scaled ? _rope_type : 'default'"}, /* or the class takes YaRN */
    {"rope_scaling.truncate",
     "_rope_type == 'yarn' ? $rope.scaling.yarn_truncate | assume(false) : omit"},
    {">feed_forward_length", "intermediate_size"},
    {">rope.scaling.yarn_truncate",
     "rope_scaling.rope_type == 'yarn' ? rope_scaling.truncate : omit"},
    {"<swiglu_alpha", "1.702"},
    {0},
};

static const struct wf_config_field olmoe_fields[] = {
    {"num_experts", "$expert_count"},
    {"num_experts_per_tok", "$expert_used_count"},
    {"norm_topk_prob", "false"},
    {"<clip_qkv", "null"},
    {0},
};

static const struct wf_config_field phimoe_fields[] = {
    {"lm_head_bias", "has[output.bias]"},
    {"rope_scaling.long_mscale", "_is_scaled ? $rope.scaling.attn_factor | 1.0 : omit"},
    {"rope_scaling.short_mscale", "_is_scaled ? $rope.scaling.attn_factor | 1.0 : omit"},
    {0},
};

static const struct wf_config_field granite_shared_fields[] = {
    {"shared_intermediate_size", "$expert_shared_feed_forward_length"},
    {0},
};

static const struct wf_config_field minimax_fields[] = {
    {"rotary_dim", "$rope.dimension_count | head_dim"},
    {"intermediate_size", "$expert_feed_forward_length | $feed_forward_length"},
    {"$expert_gating_func", "2"}, /* the sigmoid */
    {"=partial_rotary_factor", "@partial_rotary_factor | @rotary_dim / head_dim | 1"},
    {">rope.dimension_count", WF_ROTATED_SIZE("head_dim")},
    {">feed_forward_length", "intermediate_size"},
    {">expert_gating_func", "2"},
    {0},
};

static const struct wf_config_field glm4moe_fields[] = {
    {"use_qk_norm", "has[attn_q_norm.weight]"},
    {"$rope.dimension_sections", "omit"}, /* for images */
    {">nextn_predict_layers", "has[nextn.eh_proj.weight] ? 1 : omit"},
    {0},
};

static const struct wf_rule ernie_rules[] = {
    {"exp_probs_b.bias", "mlp.moe_statics.e_score_correction_bias", {{WF_RESHAPE, "1, *"}}},
    {0},
};

static const struct wf_config_field ernie_fields[] = {
    {"use_bias", "has[attn_output.bias]"},
    {"moe_num_experts", "$expert_count"},
    {"moe_k", "$expert_used_count"},
    {"moe_intermediate_size", "$expert_feed_forward_length"},
    {"moe_num_shared_experts", "rows[ffn_up_shexp.weight] / moe_intermediate_size | 0"},
    {"moe_layer_start_index", "$leading_dense_block_count | 0"},
    {"moe_layer_interval", "$interleave_moe_layer_step"},
    {"$expert_shared_count", "omit"},
    {"$expert_shared_feed_forward_length", "omit"},
    {">expert_shared_count", "moe_num_shared_experts"},
    {">expert_shared_feed_forward_length",
     "moe_num_shared_experts ? moe_num_shared_experts * moe_intermediate_size : omit"},
    {0},
};

static const struct wf_rule llama4_rules[] = {
    {"ffn_gate", "feed_forward.gate_proj"},
    {"ffn_up", "feed_forward.up_proj"},
    {"ffn_down", "feed_forward.down_proj"},
    {"ffn_gate_inp", "feed_forward.router"},
    {"ffn_gate_exps.weight ffn_up_exps.weight",
     "feed_forward.experts.gate_up_proj",
     {{WF_JOIN, "1"}, {WF_TRANSPOSE}}},
    {"ffn_down_exps.weight", "feed_forward.experts.down_proj", {{WF_TRANSPOSE}}},
    {"ffn_gate_shexp", "feed_forward.shared_expert.gate_proj"},
    {"ffn_up_shexp", "feed_forward.shared_expert.up_proj"},
    {"ffn_down_shexp", "feed_forward.shared_expert.down_proj"},
    {0},
};

#define LLAMA4_HAS_ROPE "($attention.rope_pattern | (_is_chunked ? 3 > layer % 4 : true))"

/* Maverick, with its 128 experts, is the one that does not normalize Q and K. */
static const struct wf_config_field llama4_fields[] = {
    {"intermediate_size", "$expert_feed_forward_length"},
    {"intermediate_size_mlp", "$feed_forward_length"},
    {"num_local_experts", "$expert_count | 0"},
    {"num_experts_per_tok", "$expert_used_count | 0"},
    {"interleave_moe_layer_step", "$interleave_moe_layer_step"},
    {"moe_layers", "interleave_moe_layer_step ? omit : head(0, 0)"},
    {"_is_chunked", "($attention.sliding_window | 1) > 0"},
    {"no_rope_layers[]", "0 + " LLAMA4_HAS_ROPE},
    {"layer_types[]", "_is_chunked * " LLAMA4_HAS_ROPE " ? 'chunked_attention' : 'full_attention'"},
    {"attention_chunk_size", "8192"},
    {"attn_temperature_tuning", "_is_chunked"},
    {"use_qk_norm", "num_local_experts == 128 == false"},
    {"is_causal", "omit"},
    {"$expert_gating_func", "2"},
    {"!has the chunks of llama.cpp only with an attention.sliding_window of 8192",
     "_is_chunked ? ($attention.sliding_window | 8192) == 8192 : true"},
    {"=no_rope_layers", "@no_rope_layers | (layer + 1) % no_rope_layer_interval > 0"},
    {"=layer_types", "@layer_types | (no_rope_layers ? 'chunked_attention' : 'full_attention')"},
    {">attention.rope_pattern[]", "no_rope_layers"},
    {">attention.sliding_window", "(@layer_types == 'full_attention' | false) ? 0 : omit"},
    {"<attention_chunk_size", "($attention.sliding_window | 1) ? 8192 : omit"},
    {"<attn_scale", "0.1"},
    {"<floor_scale", "8192"},
    {0},
};

static const struct wf_rule hunyuan_moe_rules[] = {
    {"attn_q_norm", "self_attn.query_layernorm"},
    {"attn_k_norm", "self_attn.key_layernorm"},
    {"ffn_gate_inp", "mlp.gate.wg"},
    {"ffn_gate_shexp", "mlp.shared_mlp.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_mlp.up_proj"},
    {"ffn_down_shexp", "mlp.shared_mlp.down_proj"},
    {0},
};

static const struct wf_config_field hunyuan_moe_fields[] = {
    {"intermediate_size", "$expert_shared_feed_forward_length"},
    {"$feed_forward_length", "omit"},
    {"!has one width for all experts", "$expert_feed_forward_length == intermediate_size"},
    {"num_experts", "$expert_count"},
    {"moe_topk[]", "$expert_used_count"},
    {"moe_intermediate_size[]", "$expert_feed_forward_length"},
    {"num_shared_expert[]", "$expert_shared_count"},
    WF_HUNYUAN_BASE,
    {"=moe_intermediate_size", "@moe_intermediate_size | intermediate_size"},
    {"=num_shared_expert", "@num_shared_expert | 1"},
    {">feed_forward_length", "intermediate_size"},
    {0},
};

static const struct wf_tensor_group mixtral_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_EXPERTS},
    {0},
};

static const struct wf_tensor_group qwen2moe_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_EXPERTS WF_SHARED_EXPERT "ffn_gate_inp_shexp"},
    {WF_BIAS_OR_ZERO, WF_QKV, "qkv_bias"},
    {0},
};

static const struct wf_tensor_group qwen3moe_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_QK_NORMS WF_EXPERTS},
    WF_ATTENTION_BIASES,
    {0},
};

#define IS_DENSE "first_k_dense_replace > layer"
#define IS_SPARSE IS_DENSE " == false"

static const struct wf_tensor_group deepseek_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS "attn_kv_a_mqa attn_kv_a_norm attn_k_b attn_v_b attn_output"},
    {WF_WEIGHT, "attn_q_a attn_q_a_norm attn_q_b", "q_lora_rank > 0"},
    {WF_WEIGHT, "attn_q", "q_lora_rank == 0 | true"},
    {WF_BIAS, "attn_kv_a_mqa attn_output", "attention_bias"},
    {WF_BIAS, "attn_q_a", "attention_bias * q_lora_rank"},
    {WF_WEIGHT, WF_MLP, IS_DENSE},
    {WF_WEIGHT, WF_EXPERTS WF_SHARED_EXPERT, IS_SPARSE},
    {WF_BIAS, "exp_probs_b", "_has_router_bias * (" IS_SPARSE ")"},
    {0},
};

static const struct wf_tensor_group glm4moe_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_RENAMED_NORMS WF_ATTENTION},
    {WF_WEIGHT, WF_QK_NORMS, "use_qk_norm"},
    {WF_BIAS_OR_ZERO, WF_QKV, "attention_bias"},
    {WF_WEIGHT, WF_MLP, IS_DENSE},
    {WF_WEIGHT, WF_EXPERTS WF_SHARED_EXPERT, IS_SPARSE},
    {WF_BIAS, "exp_probs_b", IS_SPARSE},
    WF_NEXT_TOKEN_LAYER("nextn.eh_proj nextn.enorm nextn.hnorm nextn.shared_head_norm"),
    {WF_WEIGHT, "nextn.embed_tokens", "has[nextn.embed_tokens.weight]"},
    {WF_WEIGHT, "nextn.shared_head_head", "has[nextn.shared_head_head.weight]"},
    {0},
};

static const struct wf_tensor_group gpt_oss_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_RENAMED_NORMS WF_ATTENTION "attn_sinks"},
    {WF_BOTH, WF_EXPERTS},
    WF_ATTENTION_BIASES,
    {0},
};

static const struct wf_tensor_group phimoe_tensors[] = {
    WF_EMBEDDINGS,
    {WF_BOTH, WF_NORMS},
    {WF_WEIGHT, WF_ATTENTION WF_EXPERTS},
    {WF_BIAS, "/output", "lm_head_bias"},
    WF_ATTENTION_BIASES,
    {0},
};

static const struct wf_tensor_group granitemoe_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_EXPERTS},
    WF_ATTENTION_BIASES,
    {0},
};

static const struct wf_tensor_group granite_shared_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_EXPERTS WF_SHARED_EXPERT},
    WF_ATTENTION_BIASES,
    {0},
};

static const struct wf_tensor_group minimax_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_QK_NORMS WF_EXPERTS},
    {WF_BIAS, "exp_probs_b"},
    {0},
};

#define ERNIE_IS_SPARSE                                                                            \
    "((layer + 1) % moe_layer_interval == 0) * (layer + 1 > moe_layer_start_index)"

static const struct wf_tensor_group ernie_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION},
    {WF_WEIGHT, WF_MLP, ERNIE_IS_SPARSE " == false"},
    {WF_WEIGHT, WF_EXPERTS, ERNIE_IS_SPARSE},
    {WF_WEIGHT, WF_SHARED_EXPERT, ERNIE_IS_SPARSE " * moe_num_shared_experts"},
    {WF_BIAS_OR_ZERO, "exp_probs_b", ERNIE_IS_SPARSE},
    {0},
};

static const struct wf_tensor_group hunyuan_moe_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION WF_QK_NORMS WF_EXPERTS WF_SHARED_EXPERT},
    WF_ATTENTION_BIASES,
    {0},
};

#define LLAMA4_IS_SPARSE "((layer + 1) % interleave_moe_layer_step == 0 | false)"

static const struct wf_tensor_group llama4_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS WF_ATTENTION},
    {WF_WEIGHT, WF_MLP, LLAMA4_IS_SPARSE " == false"},
    {WF_WEIGHT, WF_EXPERTS WF_SHARED_EXPERT, LLAMA4_IS_SPARSE},
    WF_ATTENTION_BIASES,
    {0},
};

const struct wf_family wf_expert_families[] = {
    {"llama",
     "mixtral",
     "MixtralForCausalLM",
     {mixtral_rules, wf_permuted_rules, wf_usual_rules},
     {wf_window_fields, wf_local_expert_fields, wf_llama_key_fields, WF_USUAL_FIELDS},
     mixtral_tensors,
     .when = "num_local_experts > 0"},
    {"qwen2moe",
     "qwen2_moe",
     "Qwen2MoeForCausalLM",
     {wf_usual_rules},
     {qwen2moe_fields, wf_expert_fields, wf_optional_window_fields, WF_USUAL_FIELDS},
     qwen2moe_tensors},
    {"qwen3moe",
     "qwen3_moe",
     "Qwen3MoeForCausalLM",
     {wf_usual_rules},
     {wf_expert_fields, wf_optional_window_fields, WF_USUAL_FIELDS},
     qwen3moe_tensors},
    {"deepseek2",
     "deepseek_v3",
     "DeepseekV3ForCausalLM",
     {deepseek_rules, wf_usual_rules},
     {deepseek_v3_fields, deepseek_fields, deepseek_routing_fields, WF_USUAL_FIELDS},
     deepseek_tensors,
     .when = "_has_router_bias"},
    {"deepseek2",
     "deepseek_v2",
     "DeepseekV2ForCausalLM",
     {deepseek_rules, wf_usual_rules},
     {deepseek_v2_fields, deepseek_fields, deepseek_routing_fields, WF_USUAL_FIELDS},
     deepseek_tensors},
    {"gpt-oss",
     "gpt_oss",
     "GptOssForCausalLM",
     {gpt_oss_rules, wf_usual_rules},
     {gpt_oss_fields, wf_local_expert_fields, WF_USUAL_FIELDS},
     gpt_oss_tensors},
    {"glm4moe",
     "glm4_moe",
     "Glm4MoeForCausalLM",
     {deepseek_rules, wf_usual_rules},
     {glm4moe_fields, deepseek_routing_fields, wf_partly_rotary_fields, WF_USUAL_FIELDS},
     glm4moe_tensors},
    {"olmoe",
     "olmoe",
     "OlmoeForCausalLM",
     {wf_usual_rules},
     {olmoe_fields, WF_USUAL_FIELDS},
     qwen3moe_tensors},
    {"phimoe",
     "phimoe",
     "PhimoeForCausalLM",
     {mixtral_rules, wf_usual_rules},
     {phimoe_fields, wf_phi3_fields, wf_window_fields, wf_local_expert_fields, WF_USUAL_FIELDS},
     phimoe_tensors},
    {"granitemoe",
     "granitemoe",
     "GraniteMoeForCausalLM",
     {wf_granite_expert_rules, wf_permuted_rules, wf_usual_rules},
     {wf_granite_fields, wf_local_expert_fields, wf_llama_key_fields, WF_USUAL_FIELDS},
     granitemoe_tensors,
     .when = "has[ffn_up_shexp.weight] == false"},
    {"granitemoe",
     "granitemoeshared",
     "GraniteMoeSharedForCausalLM",
     {wf_granite_expert_rules, wf_permuted_rules, wf_usual_rules},
     {granite_shared_fields, wf_granite_fields, wf_local_expert_fields, wf_llama_key_fields,
      WF_USUAL_FIELDS},
     granite_shared_tensors},
    {"minimax-m2",
     "minimax_m2",
     "MiniMaxM2ForCausalLM",
     {mixtral_rules, wf_usual_rules},
     {minimax_fields, wf_local_expert_fields, wf_partly_rotary_fields, WF_USUAL_FIELDS},
     minimax_tensors},
    {"ernie4_5-moe",
     "ernie4_5_moe",
     "Ernie4_5_MoeForCausalLM",
     {ernie_rules, deepseek_rules, wf_usual_rules},
     {ernie_fields, WF_USUAL_FIELDS},
     ernie_tensors},
    {"hunyuan-moe",
     "hunyuan_v1_moe",
     "HunYuanMoEV1ForCausalLM",
     {hunyuan_moe_rules, wf_usual_rules},
     {hunyuan_moe_fields, WF_USUAL_FIELDS},
     hunyuan_moe_tensors},
    {"llama4",
     "llama4_text",
     "Llama4ForCausalLM",
     {llama4_rules, wf_usual_rules},
     {llama4_fields, wf_local_expert_fields, wf_llama_key_fields, WF_USUAL_FIELDS},
     llama4_tensors},
    {0},
};
