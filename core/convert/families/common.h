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

/* The sizes and special tokens of any model. */
extern const struct wf_config_field wf_basic_fields[];

/* Attention with rotary embeddings, and a gated MLP. */
extern const struct wf_config_field wf_rotary_fields[];

/* RMS norms and LayerNorms. */
extern const struct wf_config_field wf_rms_fields[];
extern const struct wf_config_field wf_layer_norm_fields[];

/* Experts, in the words of Qwen and of Mixtral. */
extern const struct wf_config_field wf_expert_fields[];
extern const struct wf_config_field wf_local_expert_fields[];

/* Where only the start of each head is rotated. */
extern const struct wf_config_field wf_partly_rotary_fields[];

extern const struct wf_config_field wf_phi3_fields[];
extern const struct wf_config_field wf_granite_fields[];
extern const struct wf_rule wf_granite_expert_rules[];

#define WF_USUAL_FIELDS wf_rms_fields, wf_rotary_fields, wf_basic_fields

/* In layer_types. */
#define WF_SLIDING_OR_FULL " ? 'sliding_attention' : 'full_attention'"

#endif
