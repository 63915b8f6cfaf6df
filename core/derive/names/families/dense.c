/* Llama and its near relatives. */
#include "core/derive/names/families/common.h"

static const struct wf_field llama_fields[] = {
    {"mlp_bias", "has[ffn_down.bias]"},
    {"_kind", "assume('the model is a Llama, not a Mistral with a sliding window')"},
    {0},
};

static const struct wf_field granite_fields[] = {
    {"mlp_bias", "has[ffn_down.bias]"},
    {"attention_multiplier", "$attention.scale"},
    {"embedding_multiplier", "$embedding_scale | 1.0"},
    {"residual_multiplier", "$residual_scale | 1.0"},
    {"logits_scaling", "$logit_scale | 1.0"},
    {0},
};

static const struct wf_field smollm3_fields[] = {
    {"mlp_bias", "has[ffn_down.bias]"},
    {"no_rope_layers[]", "$attention.rope_pattern + 0 | assume(layer % 4 == 3 ? 0 : 1)"},
    {0},
};

static const struct wf_rule phi3_rules[] = {
    {"attn_qkv", "self_attn.qkv_proj"},
    {"ffn_up", "mlp.gate_up_proj"},
    {0},
};

static const struct wf_field phi3_fields[] = {
    {"original_max_position_embeddings", "$rope.scaling.original_context_length | $context_length"},
    {"partial_rotary_factor", WF_PARTIAL_ROTARY_FACTOR},
    {"sliding_window",
     "($attention.sliding_window ? $attention.sliding_window : null) | assume(null)"},
    {0},
};

static const struct wf_rule glm4_rules[] = {
    {"ffn_up", "mlp.gate_up_proj"},
    {"post_attention_norm", "post_self_attn_layernorm"},
    {"post_ffw_norm", "post_mlp_layernorm"},
    {0},
};

static const struct wf_field glm4_fields[] = {
    {"partial_rotary_factor", WF_PARTIAL_ROTARY_FACTOR},
    {0},
};

static const struct wf_rule starcoder2_rules[] = {
    {"ffn_up", "mlp.c_fc"},
    {"ffn_down", "mlp.c_proj"},
    {0},
};

static const struct wf_field starcoder2_fields[] = {
    {"norm_epsilon", "$attention.layer_norm_epsilon"},
    {"hidden_act", "assume('gelu_pytorch_tanh')"},
    {"use_bias", "has[attn_output.bias]"},
    {"sliding_window", "$attention.sliding_window | assume(null)"},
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
     {granite_fields, WF_USUAL_FIELDS}},
    {"smollm3",
     "smollm3",
     "SmolLM3ForCausalLM",
     {wf_permuted_rules, wf_usual_rules},
     {smollm3_fields, WF_USUAL_FIELDS}},
    {"qwen2", "qwen2", "Qwen2ForCausalLM", {wf_usual_rules}, {WF_USUAL_FIELDS}},
    {"qwen3", "qwen3", "Qwen3ForCausalLM", {wf_usual_rules}, {WF_USUAL_FIELDS}},
    {"olmo2", "olmo2", "Olmo2ForCausalLM", {wf_usual_rules}, {WF_USUAL_FIELDS}},
    {"phi3",
     "phi3",
     "Phi3ForCausalLM",
     {phi3_rules, wf_usual_rules},
     {phi3_fields, WF_USUAL_FIELDS}},
    /* With sections it is GLM-4V's, whose Q and K are reordered in part. */
    {"glm4",
     "glm4",
     "Glm4ForCausalLM",
     {glm4_rules, wf_usual_rules},
     {glm4_fields, WF_USUAL_FIELDS},
     .when = "(max($rope.dimension_sections) | 0) == 0"},
    {"starcoder2",
     "starcoder2",
     "Starcoder2ForCausalLM",
     {starcoder2_rules, wf_usual_rules},
     {starcoder2_fields, wf_rotary_fields, wf_basic_fields}},
    {0},
};
