/* Rows that families of several kinds share. */
#ifndef WF_FAMILIES_COMMON_H
#define WF_FAMILIES_COMMON_H

#include "core/convert/family.h"

/* Rows leave out their last members. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

/* Llama's names, which most later models have taken over, with experts as Qwen names them. */
extern const struct wf_rule wf_usual_rules[];

/* llama.cpp rotates neighbours in a head of Q and K, and transformers its two halves. */
extern const struct wf_rule wf_permuted_rules[];

/* How transformers 5 holds the experts of a layer, and so how some checkpoints do. */
extern const struct wf_rule wf_fused_expert_rules[];

/* The sizes and special tokens of any model. */
extern const struct wf_config_field wf_basic_fields[];

/*
 * Attention with rotary embeddings, and a gated MLP. A family with windows or a recurrence omits
 * is_causal, since transformers does not turn those around as llama.cpp does.
 */
extern const struct wf_config_field wf_rotary_fields[];

/* RMS norms and LayerNorms. */
extern const struct wf_config_field wf_rms_fields[];
extern const struct wf_config_field wf_layer_norm_fields[];

/* Experts, in the words of Qwen and of Mixtral. */
extern const struct wf_config_field wf_expert_fields[];
extern const struct wf_config_field wf_local_expert_fields[];

/* Where only the start of each head is rotated. */
extern const struct wf_config_field wf_partly_rotary_fields[];

/* A window in all layers, or none. */
extern const struct wf_config_field wf_window_fields[];

/* A window that use_sliding_window turns on, and that GGUF cannot hold. */
extern const struct wf_config_field wf_optional_window_fields[];

/* What the converter writes for Llama and the architectures that it derives from that one. */
extern const struct wf_config_field wf_llama_key_fields[];

extern const struct wf_config_field wf_phi3_fields[];
extern const struct wf_config_field wf_granite_fields[];
extern const struct wf_rule wf_granite_expert_rules[];

#define WF_USUAL_FIELDS wf_rms_fields, wf_rotary_fields, wf_basic_fields

/* llama.cpp takes a 0 in these keys to mean that they are not set. */
#define WF_UNLESS_0(key, otherwise) "($" key " | 0) ? $" key " : " otherwise

/* For layer_types: where `slides` holds, unless the file has a pattern of its own. */
#define WF_LAYER_TYPES(has_window, slides)                                                         \
    has_window " * ($attention.sliding_window_pattern | " slides ") ? 'sliding_attention' : "      \
               "'full_attention'"

/* Formulas and rows for writing a GGUF. */
#define WF_MEMBER(name) "@" name " | #" name
#define WF_UP_TO_WINDOW                                                                            \
    "((sliding_window > 0) * (max_position_embeddings > sliding_window) | false) ? "               \
    "sliding_window : max_position_embeddings"
/* Missing unless the config has rope_parameters, which replace the type's defaults as a whole. */
#define WF_IF_OWN_ROPE(value) "(@rope_scaling.rope_type ? " value " : " value ")"
#define WF_ROTATED_SIZE(head_size) "floor(1.0 * partial_rotary_factor * " head_size ")"
/* clang-format off */
/* Hunyuan's "dynamic" scaling with an alpha only stretches the base. */
#define WF_HUNYUAN_BASE \
    {"=_alpha", "_type == 'dynamic' ? rope_scaling.alpha | 1 : 1"}, \
    {"=rope_theta", "(" WF_MEMBER("rope_theta") ") * _alpha ^ (head_dim / (head_dim - 2))"}
#define WF_WRITE_VOCAB_SIZE {">vocab_size", "rows[token_embd.weight]"}
#define WF_WRITE_ODD_BASE {">rope.freq_base", "rope_theta == 1e4 ? omit : rope_theta"}
#define WF_WRITE_ODD_HEAD_SIZE \
    {">attention.key_length", "head_dim * num_attention_heads == hidden_size ? omit : head_dim"}
#define WF_WRITE_NO_SCALING {">rope.scaling.type", "_has_factor ? rope_scaling.rope_type : 'none'"}
/* clang-format on */

/* Stems, and groups of tensors. */
#define WF_QKV "attn_q attn_k attn_v "
#define WF_ATTENTION WF_QKV "attn_output "
#define WF_QK_NORMS "attn_q_norm attn_k_norm "
#define WF_NORMS "/output_norm attn_norm ffn_norm "
#define WF_RENAMED_NORMS "/output_norm attn_norm post_attention_norm " /* the same three */
#define WF_MLP "ffn_gate ffn_up ffn_down "
#define WF_EXPERTS "ffn_gate_inp ffn_gate_exps ffn_up_exps ffn_down_exps "
#define WF_SHARED_EXPERT "ffn_gate_shexp ffn_up_shexp ffn_down_shexp "
/* clang-format off */
#define WF_NEXT_TOKEN_LAYER(stems) {WF_WEIGHT, stems, "layer + 1 > num_hidden_layers"}
#define WF_EMBEDDINGS \
    {WF_WEIGHT, "/token_embd"}, {WF_WEIGHT, "/output", "tie_word_embeddings == false"}
#define WF_ATTENTION_BIASES {WF_BIAS_OR_ZERO, WF_ATTENTION, "attention_bias"}
/* clang-format on */

#endif
