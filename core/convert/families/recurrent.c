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
    {"ssm_conv1d.weight",
     "mixer.conv1d.weight",
     {{WF_RESHAPE, "*, 1, conv_kernel", "*, conv_kernel"}}},
    {"ssm_conv1d", "mixer.conv1d"},
    {0},
};

#define AUTO_RANK " + 0 | floor((hidden_size + 15) / 16)" /* also for the word "auto" */
#define KV_HEADS_BY_LAYER "has[attn_output.weight] ? num_key_value_heads : 0"

static const struct wf_config_field mamba_fields[] = {
    {"conv_kernel", "$ssm.conv_kernel"},
    {"state_size", "$ssm.state_size"},
    {"time_step_rank", "$ssm.time_step_rank"},
    {"intermediate_size", "$ssm.inner_size"},
    {"expand", "intermediate_size / hidden_size"},
    {"layer_norm_epsilon", "$attention.layer_norm_rms_epsilon"},
    {"hidden_act", "'silu'"},
    {"use_bias", "has[ssm_in.bias]"},
    {"use_conv_bias", "has[ssm_conv1d.bias]"},
    {"max_position_embeddings", "omit"},
    {"num_attention_heads", "omit"},
    {"$context_length", "omit"},
    {"$feed_forward_length", "0"},
    {"$attention.head_count", "0"},
    {"=intermediate_size", "expand * hidden_size"},
    {"=time_step_rank", "@time_step_rank" AUTO_RANK},
    {">context_length", "1048576"},
    {">feed_forward_length", "0"},
    {">attention.head_count", "0"},
    {">ssm.dt_b_c_rms", "model_type == 'falcon_mamba'"},
    {"<is_causal", "omit"},
    {0},
};

static const struct wf_config_field falcon_mamba_fields[] = {
    {"mixer_rms_eps", "assume(1e-6)"},
    {0},
};

static const struct wf_rule mamba2_rules[] = {
    {"ssm_a", "mixer.A_log", {{WF_RESHAPE, "*", "*, 1"}, {WF_LOG_OF_NEGATIVE}}},
    {"ssm_d", "mixer.D", {{WF_RESHAPE, "*", "*, 1"}}},
    {"ssm_dt.bias", "mixer.dt_bias"},
    {"ssm_norm", "mixer.norm", {{WF_RESHAPE, "*", "$ssm.group_count, *"}}},
    {0},
};

static const struct wf_config_field mamba2_fields[] = {
    {"num_heads", "$ssm.time_step_rank"},
    {"head_dim", "intermediate_size / num_heads"},
    {"n_groups", "$ssm.group_count"},
    {"time_step_rank", "omit"},
    {">ssm.dt_b_c_rms", "omit"},
    {"<time_step_limit", "null"},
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
    {"_q _k _v attn_gate",
     "linear_attn.in_proj_qkvz",
     {{WF_JOIN, "linear_num_key_heads", KEY_ROWS ", " KEY_ROWS ", *, *"}}},
    {"ssm_in", "linear_attn.in_proj_qkvz"},
    {"ssm_ba", "linear_attn.in_proj_ba"},
    {"ssm_a", "linear_attn.A_log", {{WF_LOG_OF_NEGATIVE}}},
    {"ssm_conv1d",
     "linear_attn.conv1d",
     {{WF_RESHAPE, "*, 1, linear_conv_kernel_dim", "*, linear_conv_kernel_dim"}}},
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
    {"is_causal", "omit"},
    {"num_key_value_heads", "max($attention.head_count_kv) | num_attention_heads"},
    {"linear_conv_kernel_dim", "$ssm.conv_kernel"},
    {"linear_key_head_dim", "$ssm.state_size"},
    {"linear_num_key_heads", "$ssm.group_count"},
    {"linear_num_value_heads", "$ssm.time_step_rank"},
    {"linear_value_head_dim", "$ssm.inner_size / linear_num_value_heads"},
    {"full_attention_interval", "$full_attention_interval | omit"},
    {"layer_types[]",
     "$attention.recurrent_layers | has[ssm_a] ? 'linear_attention' : 'full_attention'"},
    {">attention.head_count_kv", "num_key_value_heads"},
    {">attention.recurrent_layers[]",
     "num_hidden_layers > layer ? layer_types == 'linear_attention' : false"},
    {"=layer_types", "@layer_types | ((layer + 1) % full_attention_interval ? 'linear_attention' : "
                     "'full_attention')"},
    {">ssm.inner_size", "linear_value_head_dim * linear_num_value_heads"},
    {">nextn_predict_layers", "has[nextn.eh_proj.weight] ? 1 : omit"},
    {0},
};

/* GGUF tiles the value heads over the key heads, and transformers groups them by key head. */
#define BY_KEY_HEAD "1, linear_num_value_heads / linear_num_key_heads, linear_num_key_heads, *"

static const struct wf_rule qwen35_rules[] = {
    {"attn_qkv",
     "@_qk @_tiled_v",
     {{WF_SPLIT, "2 * " KEY_ROWS ", " VALUE_ROWS}},
     "has[attn_output.weight] == false"},
    {"_tiled_v", "@_v", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"_qk _v", "linear_attn.in_proj_qkv", {{WF_JOIN, "1", "*, " VALUE_ROWS}}},
    {"attn_gate", "linear_attn.in_proj_z", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_beta_alpha", "@ssm_beta @ssm_alpha", {{WF_SPLIT, "*, *"}}},
    {"ssm_beta", "linear_attn.in_proj_b", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_alpha", "linear_attn.in_proj_a", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_conv1d", "@_conv_qk @_tiled_conv_v", {{WF_SPLIT, "2 * " KEY_ROWS ", " VALUE_ROWS}}},
    {"_tiled_conv_v", "@_conv_v", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"_conv_qk _conv_v",
     "linear_attn.conv1d",
     {{WF_JOIN, "1", "*, " VALUE_ROWS},
      {WF_RESHAPE, "*, 1, linear_conv_kernel_dim", "*, linear_conv_kernel_dim"}}},
    {"ssm_a", "linear_attn.A_log", {{WF_REGROUP, BY_KEY_HEAD}, {WF_LOG_OF_NEGATIVE}}},
    {"ssm_dt.bias", "linear_attn.dt_bias", {{WF_REGROUP, BY_KEY_HEAD}}},
    {"ssm_out", "linear_attn.out_proj", {{WF_REGROUP_COLUMNS, BY_KEY_HEAD}}},
    {0},
};

static const struct wf_config_field qwen35_fields[] = {
    {"rope_scaling.rope_type", "_is_scaled ? _rope_type : 'default'"},
    {"rope_scaling.mrope_section", "head($rope.dimension_sections, 3)"},
    {"rope_scaling.mrope_interleaved", "true"},
    {">rope.dimension_sections[4]",
     "layer == 3 ? 0 : rope_scaling.mrope_section | 11 - (layer == 2)"},
    {"<rope_scaling.mrope_interleaved", "omit"}, /* for images */
    {0},
};

static const struct wf_rule granite_hybrid_rules[] = {
    {"ssm_in", "mamba.in_proj"},
    {"ssm_out", "mamba.out_proj"},
    {"ssm_a", "mamba.A_log", {{WF_RESHAPE, "*", "*, 1"}, {WF_LOG_OF_NEGATIVE}}},
    {"ssm_d", "mamba.D", {{WF_RESHAPE, "*", "*, 1"}}},
    {"ssm_dt.bias", "mamba.dt_bias"},
    {"ssm_norm", "mamba.norm", {{WF_RESHAPE, "*", "$ssm.group_count, *"}}},
    {"ssm_conv1d.weight",
     "mamba.conv1d.weight",
     {{WF_RESHAPE, "*, 1, mamba_d_conv", "*, mamba_d_conv"}}},
    {"ssm_conv1d", "mamba.conv1d"},
    {"ffn_gate", "@ffn_gate_shexp"},
    {"ffn_up", "@ffn_up_shexp"},
    {"ffn_down", "@ffn_down_shexp"},
    {0},
};

/* The number of KV heads is 0 in the layers without attention. */
static const struct wf_config_field hybrid_mamba_fields[] = {
    {"num_key_value_heads", "max($attention.head_count_kv)"},
    {"is_causal", "omit"},
    {"$rope.dimension_count", "omit"},
    {"mamba_d_conv", "$ssm.conv_kernel"},
    {"mamba_d_state", "$ssm.state_size"},
    {"mamba_expand", "$ssm.inner_size / hidden_size"},
    {"mamba_conv_bias", "has[ssm_conv1d.bias]"},
    {"mamba_proj_bias", "has[ssm_in.bias]"},
    {"=num_key_value_heads", WF_MEMBER("num_key_value_heads") " | num_attention_heads"},
    {">attention.head_count_kv[]", KV_HEADS_BY_LAYER},
    {">ssm.inner_size", "mamba_expand * hidden_size"},
    {"<time_step_limit", "null"},
    {0},
};

static const struct wf_config_field granite_hybrid_fields[] = {
    {"layer_types[]", "has[attn_output.weight] ? 'attention' : 'mamba'"},
    {"mamba_n_heads", "$ssm.time_step_rank"},
    {"mamba_n_groups", "$ssm.group_count"},
    {"mamba_d_head", "$ssm.inner_size / mamba_n_heads"},
    {"num_local_experts", "$expert_count | 0"},
    {"num_experts_per_tok", "$expert_used_count | 0"},
    {"shared_intermediate_size", "rows[ffn_up.weight] | $expert_shared_feed_forward_length"},
    {"position_embedding_type", "'nope'"},
    {"=layer_types", "@layer_types | @layers_block_type | 'linear_attention'"},
    {">feed_forward_length", "num_local_experts ? intermediate_size : shared_intermediate_size"},
    {">expert_shared_feed_forward_length", "shared_intermediate_size"},
    {">rope.scaling.finetuned", "false"},
    {"<mamba_d_head", "omit"},
    {0},
};

/* Granite 4 with attention in every layer is written as the Granite before it. */
static const struct wf_config_field granite_attention_fields[] = {
    {">rope.scaling.finetuned", "true"},
    {"<position_embedding_type", "'rope'"},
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
    {"ssm_conv1d.weight",
     "mamba.conv1d.weight",
     {{WF_RESHAPE, "*, 1, mamba_d_conv", "*, mamba_d_conv"}}},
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
    {"hidden_act", "'silu'"},
    {"=mamba_dt_rank", "@mamba_dt_rank" AUTO_RANK},
    {"<attn_layer_period", "omit"},
    {"<attn_layer_offset", "omit"},
    {"<expert_layer_period", "omit"},
    {"<expert_layer_offset", "omit"},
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
    {"shortconv.conv.weight",
     "conv.conv.weight",
     {{WF_RESHAPE, "hidden_size, 1, *", "hidden_size, *"}}},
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
    {"num_dense_layers", "omit"},
    {"use_expert_bias", "omit"},
    {"norm_eps", "$attention.layer_norm_rms_epsilon"},
    {"conv_L_cache", "$shortconv.l_cache"},
    {"conv_bias", "has[shortconv.conv.bias]"},
    {"is_causal", "omit"},
    {"block_auto_adjust_ff_dim", "false"},
    {"hidden_act", "omit"},
    {">feed_forward_length", "rows[ffn_up.weight] | intermediate_size"},
    {">attention.head_count_kv[]", KV_HEADS_BY_LAYER},
    WF_WRITE_VOCAB_SIZE,
    {"<layer_types", "omit"},
    {"<block_auto_adjust_ff_dim", "omit"},
    {0},
};

static const struct wf_config_field lfm2moe_fields[] = {
    {"num_dense_layers", "$leading_dense_block_count | 0"},
    {"use_expert_bias", "has[exp_probs_b.bias]"},
    {"routed_scaling_factor", "1.0"},
    {"$expert_gating_func", "2"}, /* the sigmoid */
    {">expert_gating_func", "2"},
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
    {"head_dim", "$attention.key_length | hidden_size / num_attention_heads"},
    {"layer_norm_epsilon", "$attention.layer_norm_epsilon | $attention.layer_norm_rms_epsilon"},
    {"conv_kernel", "$ssm.conv_kernel"},
    {"ssm_state_size", "$ssm.state_size"},
    {"n_groups", "$ssm.group_count"},
    {"mamba_num_heads", "$ssm.time_step_rank"},
    {"mamba_head_dim", "$ssm.inner_size / mamba_num_heads"},
    {"use_bias", "has[ssm_in.bias]"},
    {"use_conv_bias", "has[ssm_conv1d.bias]"},
    {"mlp_bias", "has[ffn_down.bias]"},
    {"mlp_hidden_act", "'relu2'"},
    {"$rope.dimension_count", "omit"},
    {"$rope.freq_base", "omit"},
    {"=num_hidden_layers", "@num_hidden_layers | count[attn_norm.weight]"},
    {">feed_forward_length[]",
     "has[ffn_up.weight] ? intermediate_size : has[ffn_gate_inp.weight] * moe_intermediate_size"},
    {">attention.head_count_kv[]", KV_HEADS_BY_LAYER},
    {">attention.value_length", "head_dim"},
    {">rope.dimension_count", "floor(hidden_size / num_attention_heads)"},
    {">rope.scaling.finetuned", "false"},
    {">ssm.inner_size", "mamba_num_heads * mamba_head_dim"},
    WF_WRITE_VOCAB_SIZE,
    {"<mamba_hidden_act", "'silu'"},
    {"<time_step_limit", "null"},
    {">attention.layer_norm_rms_epsilon", "layer_norm_epsilon"},
    {0},
};

static const struct wf_config_field nemotron_h_moe_fields[] = {
    {"intermediate_size", "omit"},
    {"n_routed_experts", "$expert_count"},
    {"n_shared_experts", "$expert_shared_count"},
    {"num_experts_per_tok", "$expert_used_count"},
    {"moe_intermediate_size", "$expert_feed_forward_length"},
    {"moe_shared_expert_intermediate_size", "$expert_shared_feed_forward_length"},
    {"routed_scaling_factor", WF_UNLESS_0("expert_weights_scale", "1.0")},
    {"norm_topk_prob", "$expert_weights_norm | false"},
    {"n_group", WF_UNLESS_0("expert_group_count", "1")},
    {"topk_group", "n_group > 1 ? $expert_group_used_count : 1"},
    {"$feed_forward_length", "omit"},
    {"$expert_gating_func", "2"},
    {">expert_group_used_count", "topk_group"},
    {"<topk_group", "omit"},
    {0},
};

/* A mixer of Mamba or of Mamba 2, given the names of the two fields that decide on its biases. */
/* clang-format off */
#define MIXER(when, has_conv_bias, has_bias) \
    {WF_WEIGHT, "ssm_in ssm_conv1d ssm_out", when}, \
    {WF_BARE, "ssm_a ssm_d", when}, \
    {WF_BIAS, "ssm_dt", when}, \
    {WF_BIAS, "ssm_conv1d", "(" when ") * " has_conv_bias}, \
    {WF_BIAS, "ssm_in ssm_out", "(" when ") * " has_bias}
/* clang-format on */

#define ATTENDS "has[attn_output.weight]"
#define RECURS ATTENDS " == false"

static const struct wf_tensor_group mamba_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, "/output_norm attn_norm ssm_x ssm_dt"},
    MIXER("true", "use_conv_bias", "use_bias"),
    {0},
};

static const struct wf_tensor_group mamba2_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, "/output_norm attn_norm ssm_norm"},
    MIXER("true", "use_conv_bias", "use_bias"),
    {0},
};

#define IS_LINEAR "($attention.recurrent_layers | has[ssm_a])"
/* clang-format off */
#define DELTA_NET(gates) \
    WF_EMBEDDINGS, \
    {WF_WEIGHT, "/output_norm attn_norm post_attention_norm"}, \
    {WF_WEIGHT, WF_ATTENTION WF_QK_NORMS, IS_LINEAR " == false"}, \
    {WF_BIAS_OR_ZERO, WF_ATTENTION, "attention_bias > " IS_LINEAR}, \
    {WF_WEIGHT, "attn_qkv attn_gate ssm_conv1d ssm_norm ssm_out " gates, IS_LINEAR}, \
    WF_NEXT_TOKEN_LAYER("nextn.eh_proj nextn.enorm nextn.hnorm nextn.shared_head_norm"), \
    {WF_BIAS, "ssm_dt", IS_LINEAR}, \
    {WF_BARE, "ssm_a", IS_LINEAR}
/* clang-format on */

static const struct wf_tensor_group qwen3next_tensors[] = {
    DELTA_NET("ssm_ba"),
    {WF_WEIGHT, WF_EXPERTS WF_SHARED_EXPERT "ffn_gate_inp_shexp"},
    {0},
};

static const struct wf_tensor_group qwen35_tensors[] = {
    DELTA_NET("ssm_beta ssm_alpha"),
    {WF_WEIGHT, WF_MLP},
    {0},
};

static const struct wf_tensor_group qwen35moe_tensors[] = {
    DELTA_NET("ssm_beta ssm_alpha"),
    {WF_WEIGHT, WF_EXPERTS WF_SHARED_EXPERT "ffn_gate_inp_shexp"},
    {0},
};

static const struct wf_tensor_group granite_hybrid_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS},
    {WF_WEIGHT, WF_MLP, "num_local_experts == 0"},
    {WF_WEIGHT, WF_EXPERTS WF_SHARED_EXPERT, "num_local_experts"},
    {WF_WEIGHT, WF_ATTENTION, ATTENDS},
    {WF_BIAS_OR_ZERO, WF_ATTENTION, "attention_bias * " ATTENDS},
    {WF_WEIGHT, "ssm_norm", RECURS},
    MIXER(RECURS, "mamba_conv_bias", "mamba_proj_bias"),
    {0},
};

#define JAMBA_RECURS "layer % attn_layer_period == attn_layer_offset == false"
#define JAMBA_IS_SPARSE "(layer % expert_layer_period == expert_layer_offset) * (num_experts > 1)"

static const struct wf_tensor_group jamba_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS},
    {WF_WEIGHT, WF_ATTENTION, JAMBA_RECURS " == false"},
    {WF_WEIGHT, "ssm_x ssm_dt ssm_dt_norm ssm_b_norm ssm_c_norm", JAMBA_RECURS},
    MIXER(JAMBA_RECURS, "mamba_conv_bias", "mamba_proj_bias"),
    {WF_WEIGHT, WF_EXPERTS, JAMBA_IS_SPARSE},
    {WF_WEIGHT, WF_MLP, JAMBA_IS_SPARSE " == false"},
    {0},
};

#define SHORT_CONVOLUTION "shortconv.conv shortconv.in_proj shortconv.out_proj"
#define LFM2_IS_SPARSE "(layer + 1 > num_dense_layers | false)"

static const struct wf_tensor_group lfm2_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, "/token_embd_norm attn_norm ffn_norm"},
    {WF_WEIGHT, WF_ATTENTION WF_QK_NORMS, ATTENDS},
    {WF_WEIGHT, SHORT_CONVOLUTION, RECURS},
    {WF_BIAS, SHORT_CONVOLUTION, "conv_bias > " ATTENDS},
    {WF_WEIGHT, WF_MLP, LFM2_IS_SPARSE " == false"},
    {WF_WEIGHT, WF_EXPERTS, LFM2_IS_SPARSE},
    {WF_BIAS, "exp_probs_b", LFM2_IS_SPARSE " * use_expert_bias"},
    {0},
};

#define IS_MLP "has[ssm_in.weight] + " ATTENDS " + has[ffn_gate_inp.weight] == 0"

static const struct wf_tensor_group nemotron_h_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, "/output_norm attn_norm"},
    {WF_WEIGHT, "ssm_norm", "has[ssm_in.weight]"},
    MIXER("has[ssm_in.weight]", "use_conv_bias", "use_bias"),
    {WF_WEIGHT, WF_ATTENTION, ATTENDS},
    {WF_WEIGHT, "ffn_gate_inp ffn_up_exps ffn_down_exps ffn_up_shexp ffn_down_shexp",
     "has[ffn_gate_inp.weight]"},
    {WF_BIAS, "exp_probs_b", "has[ffn_gate_inp.weight]"},
    {WF_WEIGHT, "ffn_up ffn_down", IS_MLP},
    {WF_BIAS_OR_ZERO, "ffn_up ffn_down", "mlp_bias * (" IS_MLP ")"},
    {0},
};

const struct wf_family wf_recurrent_families[] = {
    {"mamba",
     "mamba",
     "MambaForCausalLM",
     {mamba_rules},
     {mamba_fields, wf_basic_fields},
     mamba_tensors,
     .layers = "backbone.layers.",
     .when = "($ssm.dt_b_c_rms | false) == false"},
    {"mamba",
     "falcon_mamba",
     "FalconMambaForCausalLM",
     {mamba_rules},
     {falcon_mamba_fields, mamba_fields, wf_basic_fields},
     mamba_tensors,
     .layers = "backbone.layers."},
    {"mamba2",
     "mamba2",
     "Mamba2ForCausalLM",
     {mamba2_rules, mamba_rules},
     {mamba2_fields, mamba_fields, wf_basic_fields},
     mamba2_tensors,
     .layers = "backbone.layers."},
    {"qwen3next",
     "qwen3_next",
     "Qwen3NextForCausalLM",
     {qwen3next_rules, wf_usual_rules},
     {qwen3next_fields, wf_partly_rotary_fields, wf_expert_fields, WF_USUAL_FIELDS},
     qwen3next_tensors,
     .extra_layers = "mtp.layers."},
    {"qwen35",
     "qwen3_5_text",
     "Qwen3_5ForCausalLM",
     {qwen35_rules, qwen3next_rules, wf_usual_rules},
     {qwen35_fields, qwen3next_fields, wf_partly_rotary_fields, WF_USUAL_FIELDS},
     qwen35_tensors,
     .extra_layers = "mtp.layers."},
    {"qwen35moe",
     "qwen3_5_moe_text",
     "Qwen3_5MoeForCausalLM",
     {qwen35_rules, qwen3next_rules, wf_usual_rules},
     {qwen35_fields, qwen3next_fields, wf_partly_rotary_fields, wf_expert_fields, WF_USUAL_FIELDS},
     qwen35moe_tensors,
     .extra_layers = "mtp.layers."},
    /* With rotary embeddings it is Bamba, which has other names. */
    {"granitehybrid",
     "granitemoehybrid",
     "GraniteMoeHybridForCausalLM",
     {granite_hybrid_rules, wf_granite_expert_rules, wf_permuted_rules, wf_usual_rules},
     {granite_hybrid_fields, hybrid_mamba_fields, wf_granite_fields, wf_llama_key_fields,
      WF_USUAL_FIELDS},
     granite_hybrid_tensors,
     .when = "($rope.scaling.finetuned | true) == false",
     .writes_when = "has[ssm_in.weight]"},
    /* These two only write. */
    {"granitemoe",
     "granitemoehybrid",
     "GraniteMoeHybridForCausalLM",
     {granite_hybrid_rules, wf_granite_expert_rules, wf_permuted_rules, wf_usual_rules},
     {granite_attention_fields, granite_hybrid_fields, hybrid_mamba_fields, wf_granite_fields,
      wf_llama_key_fields, WF_USUAL_FIELDS},
     granite_hybrid_tensors,
     .writes_when = "num_local_experts"},
    {"granite",
     "granitemoehybrid",
     "GraniteMoeHybridForCausalLM",
     {granite_hybrid_rules, wf_granite_expert_rules, wf_permuted_rules, wf_usual_rules},
     {granite_attention_fields, granite_hybrid_fields, hybrid_mamba_fields, wf_granite_fields,
      wf_llama_key_fields, WF_USUAL_FIELDS},
     granite_hybrid_tensors},
    {"jamba",
     "jamba",
     "JambaForCausalLM",
     {jamba_rules, wf_usual_rules},
     {jamba_fields, hybrid_mamba_fields, wf_rms_fields, wf_basic_fields},
     jamba_tensors},
    {"lfm2",
     "lfm2",
     "Lfm2ForCausalLM",
     {lfm2_rules, wf_usual_rules},
     {lfm2_fields, wf_rotary_fields, wf_basic_fields},
     lfm2_tensors},
    {"lfm2moe",
     "lfm2_moe",
     "Lfm2MoeForCausalLM",
     {lfm2_rules, wf_usual_rules},
     {lfm2moe_fields, lfm2_fields, wf_expert_fields, wf_rotary_fields, wf_basic_fields},
     lfm2_tensors},
    {"nemotron_h",
     "nemotron_h",
     "NemotronHForCausalLM",
     {nemotron_h_rules, mamba2_rules, mamba_rules},
     {nemotron_h_fields, wf_basic_fields},
     nemotron_h_tensors,
     .layers = "backbone.layers.",
     .writes_when = "has[ffn_gate_inp.weight] == false"},
    {"nemotron_h_moe",
     "nemotron_h",
     "NemotronHForCausalLM",
     {nemotron_h_rules, mamba2_rules, mamba_rules},
     {nemotron_h_moe_fields, nemotron_h_fields, wf_basic_fields},
     nemotron_h_tensors,
     .layers = "backbone.layers."},
    {0},
};
