#include "core/convert/families/common.h"

const struct wf_rule wf_usual_rules[] = {
    {"/token_embd", "model.embed_tokens"},
    {"/output_norm", "model.norm"},
    {"/output", "lm_head"},
    {"/rope_freqs", ""},
    {"/rope_factors_long", ""},
    {"/rope_factors_short", ""},
    {"attn_norm", "input_layernorm"},
    {"attn_qkv",
     "@attn_q @attn_k @attn_v",
     {{WF_SPLIT, "*, num_key_value_heads * head_dim, num_key_value_heads * head_dim"}}},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_k.k_scale", "self_attn.k_proj.k_scale", {{WF_RESHAPE, NULL, "1"}}},
    {"attn_v.v_scale", "self_attn.v_proj.v_scale", {{WF_RESHAPE, NULL, "1"}}},
    {"ffn_norm", "post_attention_layernorm"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate_up_exps", "@ffn_gate_exps @ffn_up_exps", {{WF_SPLIT, "*, *"}}},
    {"ffn_gate_exps", "mlp.experts.#.gate_proj", {{WF_UNSTACK}}},
    {"ffn_up_exps", "mlp.experts.#.up_proj", {{WF_UNSTACK}}},
    {"ffn_down_exps", "mlp.experts.#.down_proj", {{WF_UNSTACK}}},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate", {{WF_RESHAPE, "1, *"}}},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj"},
    {0},
};

const struct wf_rule wf_permuted_rules[] = {
    {"attn_q", "self_attn.q_proj", {{WF_REGROUP, "num_attention_heads, *, 2, 1"}}},
    {"attn_k", "self_attn.k_proj", {{WF_REGROUP, "num_key_value_heads, *, 2, 1"}}},
    {0},
};

#define IS_FUSED "has[fused_experts]"

const struct wf_rule wf_fused_expert_rules[] = {
    {"fused_experts", "mlp.experts.gate_up_proj"}, /* in no GGUF, and only for IS_FUSED */
    {"ffn_gate_inp", "mlp.gate", .when = IS_FUSED},
    {"ffn_gate_exps.weight ffn_up_exps.weight",
     "mlp.experts.gate_up_proj",
     {{WF_JOIN, "1"}},
     IS_FUSED},
    {"ffn_down_exps.weight", "mlp.experts.down_proj", .when = IS_FUSED},
    {0},
};

#define HEAD_SIZE "$attention.key_length | $embedding_length / $attention.head_count"

const struct wf_config_field wf_basic_fields[] = {
    {"num_hidden_layers", "$block_count - ($nextn_predict_layers | 0)"},
    {"max_position_embeddings", "$context_length"},
    {"hidden_size", "$embedding_length"},
    {"intermediate_size", "$feed_forward_length"},
    {"num_attention_heads", "$attention.head_count"},
    {"vocab_size", "rows[token_embd.weight]"},
    {"tie_word_embeddings", "has[output.weight] == false"},
    {"bos_token_id", "$.tokenizer.ggml.bos_token_id | null"},
    {"eos_token_id", "$.tokenizer.ggml.eos_token_id | null"},
    {"pad_token_id", "$.tokenizer.ggml.padding_token_id | null"},
    {"_unit_length", "($pooling_type | 0) ? assume('pooled embeddings are not normalized, which "
                     "GGUF does not record') : omit"},
    {"!has no head that ranks texts, which pooling_type asks for", "4 > ($pooling_type | 0)"},
    {"$vocab_size", "omit"},
    {"$tensor_data_layout", "omit"},
    {"$embedding_length_out", "$embedding_length"},
    {"$attention.causal", "true"},
    {"$attention.head_count_kv", "$attention.head_count"},
    {"$attention.key_length", "$embedding_length / $attention.head_count"},
    {"$attention.value_length", HEAD_SIZE},
    {"$attention.sliding_window", "$context_length > $attention.sliding_window ? 0 : omit"},
    {"$rope.dimension_count", HEAD_SIZE},
    {"$rope.scaling.type", "$$rope.scaling.type == 'none' ? omit : 0"},
    {"$rope.scaling.finetuned", "omit"},
    {"$nextn_predict_layers", "0"},
    {"$expert_count", "0"},
    {"$expert_used_count", "0"},
    {"$expert_group_count", "2 > $expert_group_count ? omit : 0"},
    {"$expert_group_used_count", "2 > $expert_group_used_count ? omit : 0"},
    {"$expert_weights_scale", "$expert_weights_scale ? 1 : 0"},
    {">block_count", "num_hidden_layers + ($nextn_predict_layers | 0)"},
    {"<num_hidden_layers", "omit"},
    {"<max_position_embeddings", "omit"},
    {"<tie_word_embeddings", "omit"},
    {"<is_causal", "true"},
    {0},
};

#define IF_LLAMA3 "has[rope_freqs.weight] ? "
#define IF_LONGROPE "has[rope_factors_long.weight] ? "
#define YARN_ONLY(member) "rope_scaling.rope_type == 'yarn' ? " member " | omit : omit"
#define IF_YARN "_rope_type == 'yarn' ? "

/* transformers 4 ignores rope_parameters, and 5 takes these older fields too. */
const struct wf_config_field wf_rotary_fields[] = {
    {"num_key_value_heads", "$attention.head_count_kv | num_attention_heads"},
    {"head_dim", HEAD_SIZE},
    {"hidden_act", "'silu'"},
    {"attention_bias", "has[attn_q.bias] + has[attn_qkv.bias] + has[attn_output.bias] > 0"},
    {"is_causal", "($attention.causal | true) ? omit : false"},
    {"rope_theta", "$rope.freq_base | 1e4"},
    {"_stated_type", "$$rope.scaling.type | 'linear'"},
    {"_stated_factor", "$rope.scaling.factor | $rope.scale_linear | 0"},
    {"_factor", "(_stated_type == 'none') + (_stated_factor == 0) ? 1 : _stated_factor"},
    {"_rope_type", IF_LLAMA3 "'llama3' : " IF_LONGROPE "'longrope' : _factor == 1 ? 'none' : "
                             "_stated_type == 'yarn' ? 'yarn' : 'linear'"},
    {"_is_scaled", "_rope_type == 'none' == false"},
    {"_original_context", WF_UNLESS_0("rope.scaling.original_context_length", "$context_length")},
    {"rope_scaling.rope_type", "_is_scaled ? _rope_type : omit"},
    {"rope_scaling.factor",
     IF_LLAMA3 "llama3_factor[rope_freqs.weight] : _factor == 1 ? omit : _factor"},
    {"rope_scaling.original_max_position_embeddings",
     IF_LLAMA3 "llama3_context[rope_freqs.weight] : " IF_LONGROPE "_original_context : " IF_YARN
               "_original_context : omit"},
    {"rope_scaling.low_freq_factor", IF_LLAMA3 "1.0 : omit"},
    {"rope_scaling.high_freq_factor", IF_LLAMA3 "llama3_high[rope_freqs.weight] : omit"},
    {"rope_scaling.long_factor", IF_LONGROPE "values[rope_factors_long.weight] : omit"},
    {"rope_scaling.short_factor", IF_LONGROPE "values[rope_factors_short.weight] : omit"},
    {"rope_scaling.attention_factor", IF_LONGROPE "$rope.scaling.attn_factor | 1.0 : omit"},
    {"rope_scaling.beta_fast", IF_YARN "$rope.scaling.yarn_beta_fast | omit : omit"},
    {"rope_scaling.beta_slow", IF_YARN "$rope.scaling.yarn_beta_slow | omit : omit"},
    {"rope_scaling.truncate", IF_YARN "$rope.scaling.yarn_truncate | omit : omit"},
    {"_lost_factors",
     "(_stated_type == 'longrope') > has[rope_factors_long.weight] ? assume('the "
     "file lacks the factors of LongRoPE, so none apply, as in llama.cpp') : omit"},
    /* The converter also writes these for settings that transformers ignores, and so does
       llama.cpp. */
    {"$rope.scaling.yarn_attn_factor", "omit"},
    {"$rope.scaling.yarn_ext_factor", "omit"},
    {"$rope.freq_base_swa", "rope_theta"},
    {"!cannot load keys whose rows do not fit attention.head_count_kv",
     "rows[attn_k.weight] == num_key_value_heads * head_dim | true"},
    {"!does not know this rope.scaling.type",
     "(_stated_type == 'none') + (_stated_type == 'linear') + (_stated_type == 'yarn') + "
     "(_stated_type == 'longrope')"},
    {"!cannot apply both rope.scaling.factor and a tensor of factors",
     "has[rope_freqs.weight] + has[rope_factors_long.weight] ? _factor == 1 : true"},
    {"!applies rope.scaling.attn_factor only with LongRoPE",
     IF_LONGROPE "true : ($rope.scaling.attn_factor | 1) == 1"},
    {"=num_key_value_heads", WF_MEMBER("num_key_value_heads") " | num_attention_heads"},
    {"=head_dim", WF_MEMBER("head_dim") " | hidden_size / num_attention_heads"},
    {"=rope_scaling.original_max_position_embeddings",
     WF_MEMBER("rope_scaling.original_max_position_embeddings") " | max_position_embeddings"},
    {"=_type", WF_MEMBER("rope_scaling.rope_type") " | 'default'"},
    {"=_is_by_factor", "(_type == 'linear') + (_type == 'yarn')"},
    {"=_has_factor", "_is_by_factor > (rope_scaling.factor == 1 | false)"},
    /* Dynamic scaling starts only past the context, and a factor of 1 is no scaling. */
    {"=rope_scaling.rope_type",
     "(_type == 'dynamic') + (_is_by_factor > _has_factor) ? 'default' : _type"},
    {">attention.key_length", WF_MEMBER("head_dim") " | omit"},
    {">attention.value_length", "$attention.key_length | omit"},
    {">attention.causal", "(is_causal | true) ? omit : false"},
    {">rope.scaling.type", "_has_factor ? rope_scaling.rope_type : omit"},
    {">rope.scaling.factor", "_has_factor ? rope_scaling.factor : omit"},
    {">rope.scaling.original_context_length",
     YARN_ONLY("rope_scaling.original_max_position_embeddings")},
    {">rope.scaling.yarn_beta_fast", YARN_ONLY("@rope_scaling.beta_fast")},
    {">rope.scaling.yarn_beta_slow", YARN_ONLY("@rope_scaling.beta_slow")},
    {">rope.scaling.yarn_truncate", YARN_ONLY("@rope_scaling.truncate")},
    {">rope.scaling.yarn_ext_factor", YARN_ONLY("@rope_scaling.extrapolation_factor")},
    {">rope.scaling.yarn_attn_factor",
     YARN_ONLY("@rope_scaling.attention_factor | @rope_scaling.attn_factor")},
    {"<rope_scaling.attention_factor", "(_type == 'yarn') * (@rope_scaling.attention_factor | 0) ? "
                                       "#rope_scaling.attention_factor : omit"},
    {"<rope_scaling.mscale_all_dim", YARN_ONLY("(rope_scaling.mscale ? null : omit)")},
    {"<rope_scaling.low_freq_factor", "omit"},
    {"<rope_scaling.beta_fast", "omit"},
    {"<rope_scaling.beta_slow", "omit"},
    {"<partial_rotary_factor", "1"},
    {0},
};

const struct wf_config_field wf_rms_fields[] = {
    {"rms_norm_eps", "$attention.layer_norm_rms_epsilon"},
    {0},
};

const struct wf_config_field wf_layer_norm_fields[] = {
    {"layer_norm_eps", "$attention.layer_norm_epsilon"},
    {0},
};

const struct wf_config_field wf_expert_fields[] = {
    {"intermediate_size", "$feed_forward_length | omit"},
    {"num_experts", "$expert_count"},
    {"num_experts_per_tok", "$expert_used_count"},
    {"moe_intermediate_size",
     WF_UNLESS_0("expert_feed_forward_length", "$feed_forward_length / num_experts_per_tok")},
    {"shared_expert_intermediate_size", "rows[ffn_up_shexp.weight] | omit"},
    {"norm_topk_prob", "true"},
    {"$expert_shared_feed_forward_length", "omit"},
    {"$expert_weights_norm", "norm_topk_prob"},
    {"$expert_gating_func", "1"},
    {">expert_shared_feed_forward_length", "shared_expert_intermediate_size | omit"},
    {0},
};

const struct wf_config_field wf_partly_rotary_fields[] = {
    {"partial_rotary_factor", "1.0 * ($rope.dimension_count | head_dim) / head_dim"},
    {">rope.dimension_count", WF_ROTATED_SIZE("head_dim")},
    {"<partial_rotary_factor", "omit"},
    {0},
};

const struct wf_config_field wf_window_fields[] = {
    {"sliding_window", WF_UNLESS_0("attention.sliding_window", "null")},
    {"!cannot attend both ways within a window",
     "($attention.sliding_window | 0) ? $attention.causal | true : true"},
    /* llama.cpp applies no window here, so the context ends before the outputs differ. */
    {">attention.sliding_window", "omit"},
    {">context_length", WF_UP_TO_WINDOW},
    {"<sliding_window", "omit"},
    {0},
};

const struct wf_config_field wf_optional_window_fields[] = {
    {">context_length",
     "(use_sliding_window | false) ? " WF_UP_TO_WINDOW " : max_position_embeddings"},
    {0},
};

const struct wf_config_field wf_llama_key_fields[] = {
    {"=_factors", "'llama3'"},
    {">rope.dimension_count", "head_dim"},
    WF_WRITE_VOCAB_SIZE,
    {0},
};

const struct wf_config_field wf_phi3_fields[] = {
    {"original_max_position_embeddings", "_original_context"},
    {"!scales its rotary embeddings only by LongRoPE",
     "_is_scaled ? _rope_type == 'longrope' : true"},
    {"=_factors", "'longrope'"},
    {">attention.sliding_window", "sliding_window | 0"},
    {">rope.dimension_count", WF_ROTATED_SIZE("head_dim")},
    {">rope.scaling.original_context_length", "rope_scaling.original_max_position_embeddings"},
    {">rope.scaling.attn_factor",
     "_type == 'longrope' ? @rope_scaling.long_mscale | rope_scaling.attention_factor : omit"},
    WF_WRITE_ODD_HEAD_SIZE,
    {"<original_max_position_embeddings", "omit"},
    {"<rope_scaling.attention_factor", "omit"},
    {0},
};

const struct wf_config_field wf_granite_fields[] = {
    {"mlp_bias", "has[ffn_down.bias]"},
    {"attention_multiplier", "$attention.scale"},
    {"embedding_multiplier", WF_UNLESS_0("embedding_scale", "1.0")},
    {"residual_multiplier", WF_UNLESS_0("residual_scale", "1.0")},
    {"logits_scaling", WF_UNLESS_0("logit_scale", "1.0")},
    {"!needs an attention.scale other than 0", "attention_multiplier"},
    {"$rope.scaling.finetuned", "true"}, /* here it says whether there are rotary embeddings */
    {"$deepstack_mapping", "omit"},      /* for images */
    /* Granite 4 has these keys also if none of its layers is recurrent or has experts. */
    {"$expert_shared_feed_forward_length", "omit"},
    {"$ssm.conv_kernel", "omit"},
    {"$ssm.group_count", "omit"},
    {"$ssm.inner_size", "omit"},
    {"$ssm.state_size", "omit"},
    {"$ssm.time_step_rank", "omit"},
    WF_WRITE_ODD_HEAD_SIZE,
    {0},
};

const struct wf_config_field wf_local_expert_fields[] = {
    {"num_local_experts", "$expert_count"},
    {"num_experts_per_tok", "$expert_used_count"},
    {"$expert_feed_forward_length", "intermediate_size"},
    {"$expert_gating_func", "1"},
    {0},
};

const struct wf_rule wf_granite_expert_rules[] = {
    {"ffn_gate_inp", "block_sparse_moe.router.layer"},
    {"ffn_gate_exps ffn_up_exps", "block_sparse_moe.input_linear", {{WF_JOIN, "1"}}},
    {"ffn_down_exps", "block_sparse_moe.output_linear"},
    {"ffn_gate_shexp ffn_up_shexp", "shared_mlp.input_linear", {{WF_JOIN, "1"}}},
    {"ffn_down_shexp", "shared_mlp.output_linear"},
    {0},
};
