/* Gemma's norms multiply by 1 + weight, and GGUF stores that sum. */
#include "core/derive/names/families/common.h"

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

static const struct wf_field gemma_fields[] = {
    {"hidden_act", "assume('gelu_pytorch_tanh')"},
    {0},
};

static const struct wf_rule gemma2_rules[] = {
    {"ffn_norm", "pre_feedforward_layernorm", {{WF_SUBTRACT_ONE}}},
    {0},
};

/* The models of 27B scale their queries differently, and are known by their depth. */
static const struct wf_field gemma2_fields[] = {
    {"hidden_act", "omit"},
    {"hidden_activation", "assume('gelu_pytorch_tanh')"},
    {"attn_logit_softcapping", "$attn_logit_softcapping | null"},
    {"final_logit_softcapping", "$final_logit_softcapping | null"},
    {"sliding_window", "$attention.sliding_window | assume(4096)"},
    {"layer_types[]", "assume(layer % 2 == 0" WF_SLIDING_OR_FULL ")"},
    {"query_pre_attn_scalar",
     "assume(num_hidden_layers == 46 ? hidden_size / num_attention_heads : head_dim)"},
    {0},
};

static const struct wf_field gemma3_fields[] = {
    {"sliding_window", "$attention.sliding_window | max_position_embeddings"},
    {"layer_types[]",
     "assume(($attention.sliding_window | 0) * (5 > layer % 6)" WF_SLIDING_OR_FULL ")"},
    {"query_pre_attn_scalar",
     "assume(num_hidden_layers == 62 ? hidden_size / num_attention_heads : head_dim)"},
    {"rope_local_base_freq", "$rope.freq_base_swa | assume(1e4)"},
    {0},
};

const struct wf_family wf_gemma_families[] = {
    {"gemma",
     "gemma",
     "GemmaForCausalLM",
     {gemma_rules, wf_usual_rules},
     {gemma_fields, WF_USUAL_FIELDS}},
    {"gemma2",
     "gemma2",
     "Gemma2ForCausalLM",
     {gemma2_rules, gemma_rules, wf_usual_rules},
     {gemma2_fields, WF_USUAL_FIELDS}},
    {"gemma3",
     "gemma3_text",
     "Gemma3ForCausalLM",
     {gemma2_rules, gemma_rules, wf_usual_rules},
     {gemma3_fields, gemma2_fields, WF_USUAL_FIELDS}},
    {0},
};
