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

static const struct wf_config_field mixtral_fields[] = {
    {"sliding_window", "$attention.sliding_window | assume(null)"},
    {0},
};

static const struct wf_config_field qwen2moe_fields[] = {
    {"norm_topk_prob", "assume(false)"},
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
    {"routed_scaling_factor", "$expert_weights_scale | 1.0"},
    {"norm_topk_prob", "$expert_weights_norm | false"},
    {"n_group", "$expert_group_count | assume(1)"},
    {"topk_group", "$expert_group_used_count | assume(1)"},
    {"_gating", "$expert_gating_func | omit"},
    {0},
};

/* Newer files describe the attention as llama.cpp runs it, with one wide head of K and V. */
static const struct wf_config_field deepseek_fields[] = {
    {"_folded_heads", "$attention.head_count_kv | omit"},
    {"num_key_value_heads", "num_attention_heads"},
    {"head_dim", "qk_rope_head_dim"},
    {"qk_rope_head_dim", "$rope.dimension_count"},
    {"qk_nope_head_dim", "($attention.key_length_mla | $attention.key_length) - qk_rope_head_dim"},
    {"v_head_dim", "$attention.value_length_mla | $attention.value_length"},
    {"q_lora_rank", "has[attn_q_a.weight] ? $attention.q_lora_rank : null"},
    {"kv_lora_rank", "$attention.kv_lora_rank"},
    {"attention_bias", "has[attn_output.bias]"},
    {"rope_scaling.mscale_all_dim",
     "_is_scaled ? 10 * $rope.scaling.yarn_log_multiplier | omit : omit"},
    {"rope_scaling.mscale",
     "_is_scaled ? assume(10 * $rope.scaling.yarn_log_multiplier) | omit : omit"},
    {0},
};

static const struct wf_config_field deepseek_v2_fields[] = {
    {"topk_method", "assume(n_group > 1 ? 'group_limited_greedy' : 'greedy')"},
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
    {"layer_types[]", "assume(layer % 2 == 0" WF_SLIDING_OR_FULL ")"},
    {"sliding_window", "$attention.sliding_window"},
    {"swiglu_limit", "assume(7.0)"},
    {"rope_scaling.truncate", "_is_scaled ? $rope.scaling.yarn_truncate | assume(false) : omit"},
    {0},
};

static const struct wf_config_field olmoe_fields[] = {
    {"num_experts", "$expert_count"},
    {"num_experts_per_tok", "$expert_used_count"},
    {"norm_topk_prob", "assume(false)"},
    {0},
};

static const struct wf_config_field phimoe_fields[] = {
    {"lm_head_bias", "has[output.bias]"},
    {"rope_scaling.long_mscale", "_is_scaled ? assume($rope.scaling.attn_factor) : omit"},
    {"rope_scaling.short_mscale", "_is_scaled ? assume($rope.scaling.attn_factor) : omit"},
    {0},
};

static const struct wf_config_field minimax_fields[] = {
    {"rotary_dim", "$rope.dimension_count"},
    {"intermediate_size", "$expert_feed_forward_length | $feed_forward_length"},
    {"_gating", "$expert_gating_func | omit"},
    {0},
};

static const struct wf_config_field glm4moe_fields[] = {
    {"use_qk_norm", "has[attn_q_norm.weight]"},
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
    {"moe_num_shared_experts", "$expert_shared_count | 0"},
    {"moe_layer_start_index", "$leading_dense_block_count"},
    {"moe_layer_interval", "$interleave_moe_layer_step"},
    {"_shared_width", "$expert_shared_feed_forward_length | omit"},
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

/* Maverick, with its 128 experts, is the one that does not normalize Q and K. */
static const struct wf_config_field llama4_fields[] = {
    {"intermediate_size", "$expert_feed_forward_length"},
    {"intermediate_size_mlp", "$feed_forward_length"},
    {"interleave_moe_layer_step", "$interleave_moe_layer_step"},
    {"no_rope_layers[]", "$attention.rope_pattern + 0 | assume(layer % 4 == 3 ? 0 : 1)"},
    {"attention_chunk_size",
     "($attention.sliding_window ? $attention.sliding_window : null) | assume(8192)"},
    {"use_qk_norm", "assume(num_local_experts == 128 == false)"},
    {"attn_temperature_tuning", "assume(true)"},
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
    {"_same_as_that", "$feed_forward_length | omit"},
    {"num_experts", "$expert_count"},
    {"moe_topk[]", "$expert_used_count"},
    {"moe_intermediate_size[]", "$expert_feed_forward_length"},
    {"num_shared_expert[]", "$expert_shared_count"},
    {0},
};

const struct wf_family wf_expert_families[] = {
    {"llama",
     "mixtral",
     "MixtralForCausalLM",
     {mixtral_rules, wf_permuted_rules, wf_usual_rules},
     {mixtral_fields, wf_local_expert_fields, WF_USUAL_FIELDS},
     .when = "num_local_experts > 0"},
    {"qwen2moe",
     "qwen2_moe",
     "Qwen2MoeForCausalLM",
     {wf_usual_rules},
     {qwen2moe_fields, wf_expert_fields, WF_USUAL_FIELDS}},
    {"qwen3moe",
     "qwen3_moe",
     "Qwen3MoeForCausalLM",
     {wf_usual_rules},
     {wf_expert_fields, WF_USUAL_FIELDS}},
    {"deepseek2",
     "deepseek_v3",
     "DeepseekV3ForCausalLM",
     {deepseek_rules, wf_usual_rules},
     {deepseek_fields, deepseek_routing_fields, WF_USUAL_FIELDS},
     .when = "has[exp_probs_b.bias]"},
    {"deepseek2",
     "deepseek_v2",
     "DeepseekV2ForCausalLM",
     {deepseek_rules, wf_usual_rules},
     {deepseek_v2_fields, deepseek_fields, deepseek_routing_fields, WF_USUAL_FIELDS}},
    {"gpt-oss",
     "gpt_oss",
     "GptOssForCausalLM",
     {gpt_oss_rules, wf_usual_rules},
     {gpt_oss_fields, wf_local_expert_fields, WF_USUAL_FIELDS}},
    {"glm4moe",
     "glm4_moe",
     "Glm4MoeForCausalLM",
     {deepseek_rules, wf_usual_rules},
     {glm4moe_fields, deepseek_routing_fields, wf_partly_rotary_fields, WF_USUAL_FIELDS}},
    {"olmoe", "olmoe", "OlmoeForCausalLM", {wf_usual_rules}, {olmoe_fields, WF_USUAL_FIELDS}},
    {"phimoe",
     "phimoe",
     "PhimoeForCausalLM",
     {mixtral_rules, wf_usual_rules},
     {phimoe_fields, wf_phi3_fields, wf_local_expert_fields, WF_USUAL_FIELDS}},
    {"granitemoe",
     "granitemoe",
     "GraniteMoeForCausalLM",
     {wf_granite_expert_rules, wf_permuted_rules, wf_usual_rules},
     {wf_granite_fields, wf_local_expert_fields, WF_USUAL_FIELDS},
     .when = "has[ffn_up_shexp.weight] == false"},
    {"minimax-m2",
     "minimax_m2",
     "MiniMaxM2ForCausalLM",
     {mixtral_rules, wf_usual_rules},
     {minimax_fields, wf_local_expert_fields, wf_partly_rotary_fields, WF_USUAL_FIELDS}},
    {"ernie4_5-moe",
     "ernie4_5_moe",
     "Ernie4_5_MoeForCausalLM",
     {ernie_rules, deepseek_rules, wf_usual_rules},
     {ernie_fields, WF_USUAL_FIELDS}},
    {"hunyuan-moe",
     "hunyuan_v1_moe",
     "HunYuanMoEV1ForCausalLM",
     {hunyuan_moe_rules, wf_usual_rules},
     {hunyuan_moe_fields, WF_USUAL_FIELDS}},
    {"llama4",
     "llama4_text",
     "Llama4ForCausalLM",
     {llama4_rules, wf_usual_rules},
     {llama4_fields, wf_local_expert_fields, WF_USUAL_FIELDS}},
    {0},
};
