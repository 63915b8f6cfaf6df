/* Llama and its near relatives. */
#include "core/convert/families/common.h"

static const struct wf_config_field llama_fields[] = {
    {"mlp_bias", "has[ffn_down.bias]"},
    {"_kind", "assume('the model is a Llama, not a Mistral with a sliding window')"},
    {0},
};

static const struct wf_config_field smollm3_fields[] = {
    {"mlp_bias", "has[ffn_down.bias]"},
    {"no_rope_layers[]", "$attention.rope_pattern + 0 | assume(layer % 4 == 3 ? 0 : 1)"},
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
    {"hidden_act", "assume('gelu_pytorch_tanh')"},
    {"use_bias", "has[attn_output.bias]"},
    {"sliding_window", "$attention.sliding_window | assume(null)"},
    {0},
};

static const struct wf_config_field ministral3_fields[] = {
    {"sliding_window", "$attention.sliding_window | assume(null)"},
    {"rope_scaling.llama_4_scaling_beta", "$attention.temperature_scale"},
    {"rope_scaling.mscale_all_dim", "$rope.scaling.yarn_log_multiplier | omit"},
    {"rope_scaling.mscale", "assume($rope.scaling.yarn_log_multiplier) | omit"},
    {0},
};

static const struct wf_config_field mistral_fields[] = {
    {"sliding_window", "$attention.sliding_window | assume(null)"},
    {0},
};

/*
 * Without images, their three kinds of position are equal, so they compute what the text model
 * does.
 */
static const struct wf_config_field qwen_vl_fields[] = {
    {"_for_images", "$n_deepstack_layers | max($rope.dimension_sections) | omit"},
    {"_kind", "assume('the model is for text alone')"},
    {0},
};

static const struct wf_config_field windowed_fields[] = {
    {"sliding_window", "$attention.sliding_window | null"},
    {"layer_types[]",
     "($attention.sliding_window_pattern" WF_SLIDING_OR_FULL
     ") | assume(($attention.sliding_window | 0) * (3 > layer % 4)" WF_SLIDING_OR_FULL ")"},
    {0},
};

static const struct wf_config_field olmo_fields[] = {
    {"clip_qkv", "$attention.clamp_kqv | null"},
    {"_fixed", "$attention.layer_norm_epsilon | omit"},
    {0},
};

static const struct wf_config_field olmo3_fields[] = {
    {"_same_as_theta", "$rope.freq_base_swa | omit"},
    {0},
};

static const struct wf_config_field cohere_fields[] = {
    {"logit_scale", "$logit_scale"},
    {"use_qk_norm", "has[attn_q_norm.weight]"},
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

static const struct wf_config_field seed_oss_fields[] = {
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
    {"_same_as_norm_eps", "$attention.layer_norm_rms_epsilon | omit"},
    {"hidden_act", "assume('relu2')"},
    {"mlp_bias", "has[ffn_down.bias]"},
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
    {"hidden_act", "assume('gelu_new')"},
    {"intermediate_size", "rows[ffn_up.weight] | $feed_forward_length"},
    {0},
};

static const struct wf_config_field stablelm_fields[] = {
    {"use_qkv_bias", "attention_bias"},
    {"use_parallel_residual", "has[ffn_norm.weight] == false"},
    {"_true_by_default", "$use_parallel_residual | omit"},
    {0},
};

const struct wf_family wf_dense_families[] = {
    {"llama",
     "llama",
     "LlamaForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {llama_fields, WF_USUAL_FIELDS}},
    {"granite",
     "granite",
     "GraniteForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {wf_granite_fields, WF_USUAL_FIELDS}},
    {"smollm3",
     "smollm3",
     "SmolLM3ForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {smollm3_fields, WF_USUAL_FIELDS}},
    {"qwen2", "qwen2", "Qwen2ForCausalLM", {wf_usual_rules}, {WF_USUAL_FIELDS}},
    {"qwen3", "qwen3", "Qwen3ForCausalLM", {wf_usual_rules}, {WF_USUAL_FIELDS}},
    {"olmo2",
     "olmo3",
     "Olmo3ForCausalLM",
     {wf_usual_rules},
     {olmo3_fields, windowed_fields, WF_USUAL_FIELDS},
     .when = "sliding_window > 0"},
    {"olmo2", "olmo2", "Olmo2ForCausalLM", {wf_usual_rules}, {WF_USUAL_FIELDS}},
    {"phi3",
     "phi3",
     "Phi3ForCausalLM",
     {phi3_rules, wf_usual_rules},
     {wf_phi3_fields, wf_partly_rotary_fields, WF_USUAL_FIELDS}},
    /*
     * A file with rope sections is GLM-4V, which reorders only a part of Q and K, and has no family
     * here.
     */
    {"glm4",
     "glm4",
     "Glm4ForCausalLM",
     {glm4_rules, wf_usual_rules},
     {wf_partly_rotary_fields, WF_USUAL_FIELDS},
     .when = "(max($rope.dimension_sections) | 0) == 0"},
    {"starcoder2",
     "starcoder2",
     "Starcoder2ForCausalLM",
     {starcoder2_rules, wf_usual_rules},
     {starcoder2_fields, wf_rotary_fields, wf_basic_fields}},
    {"mistral3",
     "ministral3",
     "Ministral3ForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {ministral3_fields, WF_USUAL_FIELDS},
     .when = "$attention.temperature_scale > 0"},
    {"mistral3",
     "mistral",
     "MistralForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {mistral_fields, WF_USUAL_FIELDS}},
    {"qwen2vl", "qwen2", "Qwen2ForCausalLM", {wf_usual_rules}, {qwen_vl_fields, WF_USUAL_FIELDS}},
    {"qwen3vl", "qwen3", "Qwen3ForCausalLM", {wf_usual_rules}, {qwen_vl_fields, WF_USUAL_FIELDS}},
    {"olmo",
     "olmo",
     "OlmoForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {olmo_fields, wf_rotary_fields, wf_basic_fields}},
    {"command-r",
     "cohere",
     "CohereForCausalLM",
     {wf_usual_rules},
     {cohere_fields, wf_layer_norm_fields, wf_rotary_fields, wf_basic_fields}},
    {"cohere2",
     "cohere2",
     "Cohere2ForCausalLM",
     {wf_usual_rules},
     {cohere_fields, windowed_fields, wf_layer_norm_fields, wf_rotary_fields, wf_basic_fields}},
    {"exaone4",
     "exaone4",
     "Exaone4ForCausalLM",
     {wf_usual_rules},
     {windowed_fields, WF_USUAL_FIELDS}},
    {"ernie4_5",
     "ernie4_5",
     "Ernie4_5ForCausalLM",
     {wf_usual_rules},
     {ernie_fields, WF_USUAL_FIELDS}},
    {"hunyuan-dense",
     "hunyuan_v1_dense",
     "HunYuanDenseV1ForCausalLM",
     {hunyuan_rules, wf_usual_rules},
     {WF_USUAL_FIELDS}},
    {"seed_oss",
     "seed_oss",
     "SeedOssForCausalLM",
     {wf_usual_rules},
     {seed_oss_fields, WF_USUAL_FIELDS}},
    {"nemotron",
     "nemotron",
     "NemotronForCausalLM",
     {nemotron_rules, wf_usual_rules},
     {nemotron_fields, wf_partly_rotary_fields, wf_rotary_fields, wf_basic_fields}},
    {"phi2",
     "phi",
     "PhiForCausalLM",
     {phi2_rules, wf_usual_rules},
     {phi2_fields, wf_partly_rotary_fields, wf_layer_norm_fields, wf_rotary_fields,
      wf_basic_fields}},
    {"stablelm",
     "stablelm",
     "StableLmForCausalLM",
     {wf_usual_rules},
     {stablelm_fields, wf_partly_rotary_fields, wf_layer_norm_fields, wf_rotary_fields,
      wf_basic_fields},
     .when = "has[attn_q_norm.weight] == false"},
    {0},
};
