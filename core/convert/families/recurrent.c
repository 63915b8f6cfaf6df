/* Models with a recurrent state, in all layers or in some. */
#include "core/convert/families/common.h"

static const struct wf_rule mamba_rules[] = {
    {"/token_embd", "backbone.embeddings"},
    {"/output_norm", "backbone.norm_f"},
    {"/output", "lm_head"},
    {"attn_norm", "norm"},
    {"ssm_in", "mixer.in_proj"},
    {"ssm_x", "mixer.x_proj"},
    {"ssm_dt", "mixer.dt_proj"},
    {"ssm_out", "mixer.out_proj"},
    {"ssm_d", "mixer.D"},
    {"ssm_a", "mixer.A_log", {{WF_LOG_OF_NEGATIVE}}},
    {"ssm_conv1d.weight", "mixer.conv1d.weight", {{WF_RESHAPE, "*, 1, conv_kernel"}}},
    {"ssm_conv1d", "mixer.conv1d"},
    {0},
};

static const struct wf_config_field mamba_fields[] = {
    {"conv_kernel", "$ssm.conv_kernel"},
    {"state_size", "$ssm.state_size"},
    {"time_step_rank", "$ssm.time_step_rank"},
    {"intermediate_size", "$ssm.inner_size"},
    {"expand", "intermediate_size / hidden_size"},
    {"layer_norm_epsilon", "$attention.layer_norm_rms_epsilon"},
    {"hidden_act", "assume('silu')"},
    {"use_bias", "has[ssm_in.bias]"},
    {"use_conv_bias", "has[ssm_conv1d.bias]"},
    {"max_position_embeddings", "omit"},
    {"num_attention_heads", "omit"},
    {"_for_llama_cpp",
     "$context_length | $feed_forward_length | $attention.head_count | $ssm.dt_b_c_rms | omit"},
    {0},
};

static const struct wf_config_field falcon_mamba_fields[] = {
    {"mixer_rms_eps", "assume(1e-6)"},
    {0},
};

static const struct wf_rule mamba2_rules[] = {
    {"ssm_a", "mixer.A_log", {{WF_RESHAPE, "*"}, {WF_LOG_OF_NEGATIVE}}},
    {"ssm_d", "mixer.D", {{WF_RESHAPE, "*"}}},
    {"ssm_dt.bias", "mixer.dt_bias"},
    {"ssm_norm", "mixer.norm", {{WF_RESHAPE, "*"}}},
    {0},
};

static const struct wf_config_field mamba2_fields[] = {
    {"num_heads", "$ssm.time_step_rank"},
    {"head_dim", "intermediate_size / num_heads"},
    {"n_groups", "$ssm.group_count"},
    {"time_step_rank", "omit"},
    {0},
};

#define KEY_ROWS "linear_num_key_heads * linear_key_head_dim"
#define VALUE_ROWS "linear_num_value_heads * linear_value_head_dim"

static const struct wf_rule qwen3next_rules[] = {
    {"/output_norm", "model.norm", {{WF_SUBTRACT_ONE}}},
    {"attn_norm", "input_layernorm", {{WF_SUBTRACT_ONE}}},
    {"post_attention_norm", "post_attention_layernorm", {{WF_SUBTRACT_ONE}}},
    {"attn_q_norm", "self_attn.q_norm", {{WF_SUBTRACT_ONE}}},
    {"attn_k_norm", "self_attn.k_norm", {{WF_SUBTRACT_ONE}}},
    {"attn_qkv_gate", "@attn_qkv @attn_gate", {{WF_SPLIT, "*, " VALUE_ROWS}}},
    {"attn_qkv",
     "@_q @_k @_v",
     {{WF_SPLIT, KEY_ROWS ", " KEY_ROWS ", " VALUE_ROWS}},
     "has[attn_output.weight] == false"},
    {"_q _k _v attn_gate", "linear_attn.in_proj_qkvz", {{WF_JOIN, "linear_num_key_heads"}}},
    {"ssm_in", "linear_attn.in_proj_qkvz"},
    {"ssm_ba", "linear_attn.in_proj_ba"},
    {"ssm_a", "linear_attn.A_log", {{WF_LOG_OF_NEGATIVE}}},
    {"ssm_conv1d", "linear_attn.conv1d", {{WF_RESHAPE, "*, 1, linear_conv_kernel_dim"}}},
    {"ssm_dt.bias", "linear_attn.dt_bias"},
    {"ssm_norm", "linear_attn.norm"},
    {"ssm_out", "linear_attn.out_proj"},
    {"nextn.eh_proj", "/mtp.fc"},
    {"nextn.enorm", "/mtp.pre_fc_norm_embedding", {{WF_SUBTRACT_ONE}}},
    {"nextn.hnorm", "/mtp.pre_fc_norm_hidden", {{WF_SUBTRACT_ONE}}},
    {"nextn.shared_head_norm", "/mtp.norm", {{WF_SUBTRACT_ONE}}},
    {0},
};

static const struct wf_config_field qwen3next_fields[] = {
    {"linear_conv_kernel_dim", "$ssm.conv_kernel"},
    {"linear_key_head_dim", "$ssm.state_size"},
    {"linear_num_key_heads", "$ssm.group_count"},
    {"linear_num_value_heads", "$ssm.time_step_rank"},
    {"linear_value_head_dim", "$ssm.inner_size / linear_num_value_heads"},
    {"full_attention_interval", "$full_attention_interval | omit"},
    {"layer_types[]",
     "$attention.recurrent_layers | has[ssm_a] ? 'linear_attention' : 'full_attention'"},
    {0},
};

/* llama.cpp deals the value heads out to the key heads in turn, and transformers in runs. */
#define BY_KEY_HEAD "1, linear_num_value_heads / linear_num_key_heads, linear_num_key_heads, *"

static const struct wf_rule qwen35_rules[] = {
    {"attn_qkv",
     "@_qk @_dealt_v",
     {{WF_SPLIT, "2 * " KEY_ROWS ", " VALUE_ROWS}},
     "has[attn_output.weight] == false"},
    {"_dealt_v", "@_v", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"_qk _v", "linear_attn.in_proj_qkv", {{WF_JOIN, "1"}}},
    {"attn_gate", "linear_attn.in_proj_z", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_beta_alpha", "@ssm_beta @ssm_alpha", {{WF_SPLIT, "*, *"}}},
    {"ssm_beta", "linear_attn.in_proj_b", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_alpha", "linear_attn.in_proj_a", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_conv1d", "@_conv_qk @_dealt_conv_v", {{WF_SPLIT, "2 * " KEY_ROWS ", " VALUE_ROWS}}},
    {"_dealt_conv_v", "@_conv_v", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"_conv_qk _conv_v",
     "linear_attn.conv1d",
     {{WF_JOIN, "1"}, {WF_RESHAPE, "*, 1, linear_conv_kernel_dim"}}},
    {"ssm_a", "linear_attn.A_log", {{WF_REGROUP, BY_KEY_HEAD}, {WF_LOG_OF_NEGATIVE}}},
    {"ssm_dt.bias", "linear_attn.dt_bias", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_out", "linear_attn.out_proj", {{WF_REGROUP_COLUMNS, BY_KEY_HEAD}}},
    {0},
};

static const struct wf_config_field qwen35_fields[] = {
    {"rope_scaling.rope_type", "_is_scaled ? _rope_type : 'default'"},
    {"rope_scaling.mrope_section", "head($rope.dimension_sections, 3)"},
    {"rope_scaling.mrope_interleaved", "true"},
    {0},
};

static const struct wf_rule granite_hybrid_rules[] = {
    {"ssm_in", "mamba.in_proj"},
    {"ssm_out", "mamba.out_proj"},
    {"ssm_a", "mamba.A_log", {{WF_RESHAPE, "*"}, {WF_LOG_OF_NEGATIVE}}},
    {"ssm_d", "mamba.D", {{WF_RESHAPE, "*"}}},
    {"ssm_dt.bias", "mamba.dt_bias"},
    {"ssm_norm", "mamba.norm", {{WF_RESHAPE, "*"}}},
    {"ssm_conv1d.weight", "mamba.conv1d.weight", {{WF_RESHAPE, "*, 1, mamba_d_conv"}}},
    {"ssm_conv1d", "mamba.conv1d"},
    {"ffn_gate", "@ffn_gate_shexp"},
    {"ffn_up", "@ffn_up_shexp"},
    {"ffn_down", "@ffn_down_shexp"},
    {0},
};

/* The number of KV heads is 0 in the layers without attention. */
static const struct wf_config_field hybrid_mamba_fields[] = {
    {"num_key_value_heads", "max($attention.head_count_kv)"},
    {"mamba_d_conv", "$ssm.conv_kernel"},
    {"mamba_d_state", "$ssm.state_size"},
    {"mamba_expand", "$ssm.inner_size / hidden_size"},
    {"mamba_conv_bias", "has[ssm_conv1d.bias]"},
    {"mamba_proj_bias", "has[ssm_in.bias]"},
    {0},
};

static const struct wf_config_field granite_hybrid_fields[] = {
    {"layer_types[]", "has[attn_output.weight] ? 'attention' : 'mamba'"},
    {"mamba_n_heads", "$ssm.time_step_rank"},
    {"mamba_n_groups", "$ssm.group_count"},
    {"mamba_d_head", "$ssm.inner_size / mamba_n_heads"},
    {"num_local_experts", "$expert_count | 0"},
    {"num_experts_per_tok", "$expert_used_count | 0"},
    {"shared_intermediate_size", "$expert_shared_feed_forward_length"},
    {"position_embedding_type", "'nope'"},
    {0},
};

static const struct wf_rule jamba_rules[] = {
    {"/output_norm", "model.final_layernorm"},
    {"ffn_norm", "pre_ff_layernorm"},
    {"ssm_in", "mamba.in_proj"},
    {"ssm_x", "mamba.x_proj"},
    {"ssm_dt", "mamba.dt_proj"},
    {"ssm_out", "mamba.out_proj"},
    {"ssm_dt_norm", "mamba.dt_layernorm"},
    {"ssm_b_norm", "mamba.b_layernorm"},
    {"ssm_c_norm", "mamba.c_layernorm"},
    {"ssm_a", "mamba.A_log", {{WF_LOG_OF_NEGATIVE}}},
    {"ssm_d", "mamba.D"},
    {"ssm_conv1d.weight", "mamba.conv1d.weight", {{WF_RESHAPE, "*, 1, mamba_d_conv"}}},
    {"ssm_conv1d", "mamba.conv1d"},
    {"ffn_gate", "feed_forward.gate_proj"},
    {"ffn_up", "feed_forward.up_proj"},
    {"ffn_down", "feed_forward.down_proj"},
    {"ffn_gate_inp", "feed_forward.router"},
    {"ffn_gate_exps", "feed_forward.experts.#.gate_proj", {{WF_UNSTACK}}},
    {"ffn_up_exps", "feed_forward.experts.#.up_proj", {{WF_UNSTACK}}},
    {"ffn_down_exps", "feed_forward.experts.#.down_proj", {{WF_UNSTACK}}},
    {0},
};

static const struct wf_config_field jamba_fields[] = {
    {"mamba_dt_rank", "$ssm.time_step_rank"},
    {"attn_layer_period", "period[attn_output.weight]"},
    {"attn_layer_offset", "offset[attn_output.weight]"},
    {"expert_layer_period", "period[ffn_gate_inp.weight] | 1"},
    {"expert_layer_offset", "offset[ffn_gate_inp.weight] | 0"},
    {"num_experts", "$expert_count"},
    {"num_experts_per_tok", "$expert_used_count"},
    {"hidden_act", "assume('silu')"},
    {0},
};

static const struct wf_rule lfm2_rules[] = {
    {"/token_embd_norm", "model.embedding_norm"},
    {"attn_norm", "operator_norm"},
    {"attn_q_norm", "self_attn.q_layernorm"},
    {"attn_k_norm", "self_attn.k_layernorm"},
    {"attn_output", "self_attn.out_proj"},
    {"shortconv.in_proj", "conv.in_proj"},
    {"shortconv.out_proj", "conv.out_proj"},
    {"shortconv.conv.weight", "conv.conv.weight", {{WF_RESHAPE, "hidden_size, 1, *"}}},
    {"shortconv.conv", "conv.conv"},
    {"ffn_norm", "ffn_norm"},
    {"ffn_gate", "feed_forward.w1"},
    {"ffn_down", "feed_forward.w2"},
    {"ffn_up", "feed_forward.w3"},
    {"ffn_gate_inp", "feed_forward.gate"},
    {"exp_probs_b.bias", "feed_forward.expert_bias"},
    {"ffn_gate_exps", "feed_forward.experts.#.w1", {{WF_UNSTACK}}},
    {"ffn_down_exps", "feed_forward.experts.#.w2", {{WF_UNSTACK}}},
    {"ffn_up_exps", "feed_forward.experts.#.w3", {{WF_UNSTACK}}},
    {0},
};

static const struct wf_config_field lfm2_fields[] = {
    {"layer_types[]", "has[attn_output.weight] ? 'full_attention' : 'conv'"},
    {"num_key_value_heads", "max($attention.head_count_kv)"},
    {"norm_eps", "$attention.layer_norm_rms_epsilon"},
    {"conv_L_cache", "$shortconv.l_cache"},
    {"conv_bias", "has[shortconv.conv.bias]"},
    {"block_auto_adjust_ff_dim", "false"},
    {"hidden_act", "omit"},
    {0},
};

static const struct wf_config_field lfm2moe_fields[] = {
    {"num_dense_layers", "$leading_dense_block_count"},
    {"use_expert_bias", "has[exp_probs_b.bias]"},
    {"routed_scaling_factor", "$expert_weights_scale | assume(1.0)"},
    {"_gating", "$expert_gating_func | omit"},
    {0},
};

/* Each layer is one mixer: Mamba 2, attention with no positions, an MLP or experts. */
static const struct wf_rule nemotron_h_rules[] = {
    {"attn_q", "mixer.q_proj", {{WF_REGROUP, "num_attention_heads, *, 2, 1"}}},
    {"attn_k", "mixer.k_proj", {{WF_REGROUP, "num_key_value_heads, *, 2, 1"}}},
    {"attn_v", "mixer.v_proj"},
    {"attn_output", "mixer.o_proj"},
    {"ffn_up", "mixer.up_proj"},
    {"ffn_down", "mixer.down_proj"},
    {"ffn_gate_inp", "mixer.gate"},
    {"exp_probs_b.bias", "mixer.gate.e_score_correction_bias"},
    {"ffn_up_exps", "mixer.experts.#.up_proj", {{WF_UNSTACK}}},
    {"ffn_down_exps", "mixer.experts.#.down_proj", {{WF_UNSTACK}}},
    {"ffn_up_shexp", "mixer.shared_experts.up_proj"},
    {"ffn_down_shexp", "mixer.shared_experts.down_proj"},
    {0},
};

static const struct wf_config_field nemotron_h_fields[] = {
    {"layers_block_type[]", "has[ssm_in.weight] ? 'linear_attention' : has[attn_output.weight] ? "
                            "'full_attention' : has[ffn_gate_inp.weight] ? 'moe' : 'mlp'"},
    {"intermediate_size", "max($feed_forward_length)"},
    {"num_key_value_heads", "max($attention.head_count_kv)"},
    {"head_dim", "$attention.key_length"},
    {"layer_norm_epsilon", "$attention.layer_norm_epsilon | $attention.layer_norm_rms_epsilon"},
    {"conv_kernel", "$ssm.conv_kernel"},
    {"ssm_state_size", "$ssm.state_size"},
    {"n_groups", "$ssm.group_count"},
    {"mamba_num_heads", "$ssm.time_step_rank"},
    {"mamba_head_dim", "$ssm.inner_size / mamba_num_heads"},
    {"use_bias", "has[ssm_in.bias]"},
    {"use_conv_bias", "has[ssm_conv1d.bias]"},
    {"mlp_bias", "has[ffn_down.bias]"},
    {"mlp_hidden_act", "assume('relu2')"},
    {"_for_llama_cpp", "$rope.scaling.finetuned | $attention.layer_norm_rms_epsilon | omit"},
    {0},
};

static const struct wf_config_field nemotron_h_moe_fields[] = {
    {"intermediate_size", "omit"},
    {"n_routed_experts", "$expert_count"},
    {"n_shared_experts", "$expert_shared_count"},
    {"num_experts_per_tok", "$expert_used_count"},
    {"moe_intermediate_size", "$expert_feed_forward_length"},
    {"moe_shared_expert_intermediate_size", "$expert_shared_feed_forward_length"},
    {"routed_scaling_factor", "$expert_weights_scale"},
    {"norm_topk_prob", "$expert_weights_norm"},
    {"n_group", "$expert_group_count | assume(1)"},
    {"topk_group", "$expert_group_used_count | assume(1)"},
    {"_same_as_the_experts", "max($feed_forward_length) | omit"},
    {0},
};

const struct wf_family wf_recurrent_families[] = {
    {"mamba",
     "mamba",
     "MambaForCausalLM",
     {mamba_rules},
     {mamba_fields, wf_basic_fields},
     .layers = "backbone.layers.",
     .when = "($ssm.dt_b_c_rms | false) == false"},
    {"mamba",
     "falcon_mamba",
     "FalconMambaForCausalLM",
     {mamba_rules},
     {falcon_mamba_fields, mamba_fields, wf_basic_fields},
     .layers = "backbone.layers."},
    {"mamba2",
     "mamba2",
     "Mamba2ForCausalLM",
     {mamba2_rules, mamba_rules},
     {mamba2_fields, mamba_fields, wf_basic_fields},
     .layers = "backbone.layers."},
    {"qwen3next",
     "qwen3_next",
     "Qwen3NextForCausalLM",
     {qwen3next_rules, wf_usual_rules},
     {qwen3next_fields, wf_partly_rotary_fields, wf_expert_fields, WF_USUAL_FIELDS},
     .extra_layers = "mtp.layers."},
    {"qwen35",
     "qwen3_5_text",
     "Qwen3_5ForCausalLM",
     {qwen35_rules, qwen3next_rules, wf_usual_rules},
     {qwen35_fields, qwen3next_fields, wf_partly_rotary_fields, WF_USUAL_FIELDS},
     .extra_layers = "mtp.layers."},
    {"qwen35moe",
     "qwen3_5_moe_text",
     "Qwen3_5MoeForCausalLM",
     {qwen35_rules, qwen3next_rules, wf_usual_rules},
     {qwen35_fields, qwen3next_fields, wf_partly_rotary_fields, wf_expert_fields, WF_USUAL_FIELDS},
     .extra_layers = "mtp.layers."},
    /* With rotary embeddings it is Bamba, which has other names. */
    {"granitehybrid",
     "granitemoehybrid",
     "GraniteMoeHybridForCausalLM",
     {granite_hybrid_rules, wf_granite_expert_rules, wf_permuted_rules, wf_usual_rules},
     {granite_hybrid_fields, hybrid_mamba_fields, wf_granite_fields, WF_USUAL_FIELDS},
     .when = "($rope.scaling.finetuned | false) == false"},
    {"jamba",
     "jamba",
     "JambaForCausalLM",
     {jamba_rules, wf_usual_rules},
     {jamba_fields, hybrid_mamba_fields, wf_rms_fields, wf_basic_fields}},
    {"lfm2",
     "lfm2",
     "Lfm2ForCausalLM",
     {lfm2_rules, wf_usual_rules},
     {lfm2_fields, wf_rotary_fields, wf_basic_fields}},
    {"lfm2moe",
     "lfm2_moe",
     "Lfm2MoeForCausalLM",
     {lfm2_rules, wf_usual_rules},
     {lfm2moe_fields, lfm2_fields, wf_expert_fields, wf_rotary_fields, wf_basic_fields}},
    {"nemotron_h",
     "nemotron_h",
     "NemotronHForCausalLM",
     {nemotron_h_rules, mamba2_rules, mamba_rules},
     {nemotron_h_fields, wf_basic_fields},
     .layers = "backbone.layers."},
    {"nemotron_h_moe",
     "nemotron_h",
     "NemotronHForCausalLM",
     {nemotron_h_rules, mamba2_rules, mamba_rules},
     {nemotron_h_moe_fields, nemotron_h_fields, wf_basic_fields},
     .layers = "backbone.layers."},
    {0},
};
