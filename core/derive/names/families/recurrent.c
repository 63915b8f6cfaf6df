/* Models with a recurrent state, in all layers or in some. */
#include "core/derive/names/families/common.h"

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

static const struct wf_field mamba_fields[] = {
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
    {"_for_llama_cpp", "$context_length | $feed_forward_length | $attention.head_count | omit"},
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
     "@q @k @v",
     {{WF_SPLIT, KEY_ROWS ", " KEY_ROWS ", " VALUE_ROWS}},
     "has[attn_output.weight] == false"},
    {"q k v attn_gate", "linear_attn.in_proj_qkvz", {{WF_JOIN, "linear_num_key_heads"}}},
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

static const struct wf_field qwen3next_fields[] = {
    {"linear_conv_kernel_dim", "$ssm.conv_kernel"},
    {"linear_key_head_dim", "$ssm.state_size"},
    {"linear_num_key_heads", "$ssm.group_count"},
    {"linear_num_value_heads", "$ssm.time_step_rank"},
    {"linear_value_head_dim", "$ssm.inner_size / linear_num_value_heads"},
    {"full_attention_interval", "$full_attention_interval | omit"},
    {"layer_types[]",
     "$attention.recurrent_layers | has[ssm_a] ? 'linear_attention' : 'full_attention'"},
    {"partial_rotary_factor", WF_PARTIAL_ROTARY_FACTOR},
    {0},
};

/* llama.cpp deals the value heads out to the key heads in turn, and transformers in runs. */
#define BY_KEY_HEAD "1, linear_num_value_heads / linear_num_key_heads, linear_num_key_heads, *"

static const struct wf_rule qwen35_rules[] = {
    {"attn_qkv",
     "@qk @dealt_v",
     {{WF_SPLIT, "2 * " KEY_ROWS ", " VALUE_ROWS}},
     "has[attn_output.weight] == false"},
    {"dealt_v", "@v", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"qk v", "linear_attn.in_proj_qkv", {{WF_JOIN, "1"}}},
    {"attn_gate", "linear_attn.in_proj_z", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_beta_alpha", "@ssm_beta @ssm_alpha", {{WF_SPLIT, "*, *"}}},
    {"ssm_beta", "linear_attn.in_proj_b", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_alpha", "linear_attn.in_proj_a", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_conv1d", "@conv_qk @dealt_conv_v", {{WF_SPLIT, "2 * " KEY_ROWS ", " VALUE_ROWS}}},
    {"dealt_conv_v", "@conv_v", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"conv_qk conv_v",
     "linear_attn.conv1d",
     {{WF_JOIN, "1"}, {WF_RESHAPE, "*, 1, linear_conv_kernel_dim"}}},
    {"ssm_a", "linear_attn.A_log", {{WF_REGROUP, BY_KEY_HEAD}, {WF_LOG_OF_NEGATIVE}}},
    {"ssm_dt.bias", "linear_attn.dt_bias", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_out", "linear_attn.out_proj", {{WF_REGROUP_COLUMNS, BY_KEY_HEAD}}},
    {0},
};

static const struct wf_field qwen35_fields[] = {
    {"rope_scaling.rope_type", "_is_scaled ? _rope_type : 'default'"},
    {"rope_scaling.mrope_section", "head($rope.dimension_sections, 3)"},
    {"rope_scaling.mrope_interleaved", "true"},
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
    {"qwen3next",
     "qwen3_next",
     "Qwen3NextForCausalLM",
     {qwen3next_rules, wf_usual_rules},
     {qwen3next_fields, wf_expert_fields, WF_USUAL_FIELDS},
     .extra_layers = "mtp.layers."},
    {"qwen35",
     "qwen3_5_text",
     "Qwen3_5ForCausalLM",
     {qwen35_rules, qwen3next_rules, wf_usual_rules},
     {qwen35_fields, qwen3next_fields, WF_USUAL_FIELDS},
     .extra_layers = "mtp.layers."},
    {"qwen35moe",
     "qwen3_5_moe_text",
     "Qwen3_5MoeForCausalLM",
     {qwen35_rules, qwen3next_rules, wf_usual_rules},
     {qwen35_fields, qwen3next_fields, wf_expert_fields, WF_USUAL_FIELDS},
     .extra_layers = "mtp.layers."},
    {0},
};
