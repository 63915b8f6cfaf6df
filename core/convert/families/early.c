/* Models from before Llama, each with names of its own. */
#include "core/convert/families/common.h"

static const struct wf_rule starcoder_rules[] = {
    {"/token_embd", "transformer.wte"},
    {"/position_embd", "transformer.wpe"},
    {"/output_norm", "transformer.ln_f"},
    {"/output", "lm_head"},
    {"attn_norm", "ln_1"},
    {"attn_qkv", "attn.c_attn"},
    {"attn_output", "attn.c_proj"},
    {"ffn_norm", "ln_2"},
    {"ffn_up", "mlp.c_fc"},
    {"ffn_down", "mlp.c_proj"},
    {0},
};

static const struct wf_rule gpt2_rules[] = {
    {"attn_qkv", "attn.c_attn", {{WF_TRANSPOSE}}},
    {"attn_output", "attn.c_proj", {{WF_TRANSPOSE}}},
    {"ffn_up", "mlp.c_fc", {{WF_TRANSPOSE}}},
    {"ffn_down", "mlp.c_proj", {{WF_TRANSPOSE}}},
    {0},
};

static const struct wf_config_field gpt2_fields[] = {
    {"n_layer", "$block_count"},
    {"n_positions", "$context_length"},
    {"n_embd", "$embedding_length"},
    {"n_inner", "rows[ffn_up.weight] | $feed_forward_length"},
    {"n_head", "$attention.head_count"},
    {"layer_norm_epsilon", "$attention.layer_norm_epsilon"},
    {"activation_function", "'gelu_new'"},
    {"num_hidden_layers", "omit"},
    {"max_position_embeddings", "omit"},
    {"hidden_size", "omit"},
    {"intermediate_size", "omit"},
    {"num_attention_heads", "omit"},
    {">feed_forward_length", "n_inner | 4 * n_embd"},
    {"<scale_attn_weights", "true"},
    {"<scale_attn_by_inverse_layer_idx", "false"},
    {0},
};

static const struct wf_rule gptneox_rules[] = {
    {"/token_embd", "gpt_neox.embed_in"},
    {"/output_norm", "gpt_neox.final_layer_norm"},
    {"/output", "embed_out"},
    {"attn_norm", "input_layernorm"},
    {"attn_qkv", "attention.query_key_value", {{WF_REGROUP, "1, 3, num_attention_heads, *"}}},
    {"attn_output", "attention.dense"},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_up", "mlp.dense_h_to_4h"},
    {"ffn_down", "mlp.dense_4h_to_h"},
    {0},
};

static const struct wf_config_field gptneox_fields[] = {
    {"attention_bias", "has[attn_qkv.bias]"},
    {"hidden_act", "'gelu'"},
    {"rotary_pct", "1.0 * $rope.dimension_count * num_attention_heads / hidden_size | 1.0"},
    {"rotary_emb_base", "$rope.freq_base | 1e4"},
    {"use_parallel_residual", "$use_parallel_residual"},
    {">rope.dimension_count", WF_ROTATED_SIZE("hidden_size / num_attention_heads")},
    WF_WRITE_ODD_BASE,
    {"<rotary_pct", "omit"},
    {"<rope_scaling.rope_type", "'default'"},
    {0},
};

static const struct wf_rule bert_rules[] = {
    {"/token_embd", "embeddings.word_embeddings"},
    {"/position_embd", "embeddings.position_embeddings"},
    {"/token_types", "embeddings.token_type_embeddings", {{WF_RESHAPE, "*, hidden_size"}}},
    {"/token_embd_norm", "embeddings.LayerNorm"},
    {"attn_qkv", "@attn_q @attn_k @attn_v", {{WF_SPLIT, "*, *, *"}}},
    {"attn_q", "attention.self.query"},
    {"attn_k", "attention.self.key"},
    {"attn_v", "attention.self.value"},
    {"attn_output", "attention.output.dense"},
    {"attn_output_norm", "attention.output.LayerNorm"},
    {"ffn_up", "intermediate.dense"},
    {"ffn_down", "output.dense"},
    {"layer_output_norm", "output.LayerNorm"},
    {0},
};

static const struct wf_config_field bert_fields[] = {
    {"hidden_act", "'gelu'"},
    {"type_vocab_size", "$.tokenizer.ggml.token_type_count | rows[token_types.weight]"},
    {"is_decoder", "($attention.causal | true) ? true : omit"},
    {"_pooler", "assume('the pooler is not needed, for GGUF leaves it out')"},
    {">attention.causal", "is_decoder | false"},
    {"<position_embedding_type", "'absolute'"},
    {"<is_causal", "omit"},
    {0},
};

static const struct wf_config_field starcoder_fields[] = {
    {"activation_function", "'gelu_pytorch_tanh'"},
    {"multi_query", "true"},
    {"!orders Q, K and V as GGUF does only with one head of K and V",
     "$attention.head_count_kv == 1"},
    {">attention.head_count_kv", "1"},
    {0},
};

static const struct wf_rule bloom_rules[] = {
    {"/token_embd", "transformer.word_embeddings"},
    {"/token_embd_norm", "transformer.word_embeddings_layernorm"},
    {"/output_norm", "transformer.ln_f"},
    {"/output", "lm_head"},
    {"attn_qkv", "self_attention.query_key_value", {{WF_REGROUP, "1, 3, n_head, *"}}},
    {"attn_output", "self_attention.dense"},
    {0},
};

static const struct wf_config_field bloom_fields[] = {
    {"n_layer", "$block_count"},
    {"n_head", "$attention.head_count"},
    {"layer_norm_epsilon", "$attention.layer_norm_epsilon"},
    {"num_hidden_layers", "omit"},
    {"num_attention_heads", "omit"},
    {"max_position_embeddings", "omit"},
    {"intermediate_size", "omit"},
    {"$context_length", "omit"},
    {"$feed_forward_length", "4 * hidden_size"},
    {">context_length", "seq_length | hidden_size"},
    {">feed_forward_length", "4 * hidden_size"},
    {">attention.head_count_kv", "n_head"},
    {"<apply_residual_connection_post_layernorm", "false"},
    {0},
};

#define FALCON_KEY_ROWS "num_kv_heads * hidden_size / num_attention_heads"

static const struct wf_rule falcon_rules[] = {
    {"attn_norm", "ln_mlp", .when = "has[attn_norm_2.weight]"},
    {"attn_norm_2", "ln_attn"},
    {"attn_qkv", "@_q @_k @_v", {{WF_SPLIT, "*, " FALCON_KEY_ROWS ", " FALCON_KEY_ROWS}}},
    {"_q _k _v",
     "self_attention.query_key_value",
     {{WF_JOIN, "num_kv_heads", "*, " FALCON_KEY_ROWS ", " FALCON_KEY_ROWS}}},
    {0},
};

static const struct wf_config_field falcon_fields[] = {
    {"num_kv_heads", "$attention.head_count_kv | num_attention_heads"},
    {"new_decoder_architecture", "has[attn_norm_2.weight] + (num_kv_heads > 1) > 0"},
    {"num_ln_in_parallel_attn", "new_decoder_architecture ? 1 + has[attn_norm_2.weight] : null"},
    {"ffn_hidden_size", "rows[ffn_up.weight] | $feed_forward_length"},
    {"intermediate_size", "omit"},
    {"layer_norm_epsilon", "$attention.layer_norm_epsilon"},
    {"bias", "has[attn_qkv.bias]"},
    {"activation", "'gelu'"},
    {"alibi", "false"},
    {"rope_theta", "$rope.freq_base | 1e4"},
    {"=new_decoder_architecture", "@new_decoder_architecture | false"},
    {"=num_kv_heads", "new_decoder_architecture ? @num_kv_heads | num_attention_heads : "
                      "multi_query ? 1 : num_attention_heads"},
    {"=num_ln_in_parallel_attn", "new_decoder_architecture ? @num_ln_in_parallel_attn | 2 : 1"},
    {">context_length", "2048"},
    {">feed_forward_length", "ffn_hidden_size | 4 * hidden_size"},
    {">tensor_data_layout", "'jploski'"},
    WF_WRITE_ODD_BASE,
    {"<new_decoder_architecture", "omit"},
    {"<num_ln_in_parallel_attn", "omit"},
    {"<parallel_attn", "true"},
    {"<rope_scaling.rope_type", "'default'"},
    {0},
};

static const struct wf_rule mpt_rules[] = {
    {"/token_embd", "transformer.wte"},
    {"/output_norm", "transformer.norm_f"},
    {"/output", "lm_head"},
    {"attn_norm", "norm_1"},
    {"attn_qkv", "attn.Wqkv"},
    {"attn_output", "attn.out_proj"},
    {"ffn_norm", "norm_2"},
    {"ffn_up", "ffn.up_proj"},
    {"ffn_down", "ffn.down_proj"},
    {0},
};

static const struct wf_config_field mpt_fields[] = {
    {"n_layers", "$block_count"},
    {"n_heads", "$attention.head_count"},
    {"d_model", "$embedding_length"},
    {"max_seq_len", "$context_length"},
    {"expansion_ratio", "$feed_forward_length / d_model"},
    {"layer_norm_epsilon", "$attention.layer_norm_epsilon"},
    {"attn_config.clip_qkv", WF_UNLESS_0("attention.clamp_kqv", "null")},
    {"attn_config.alibi", "true"},
    {"!always has an attention.max_alibi_bias of 8", "$attention.max_alibi_bias == 8"},
    {"!always has an MLP of four times its width", "expansion_ratio == 4"},
    {"num_hidden_layers", "omit"},
    {"max_position_embeddings", "omit"},
    {"hidden_size", "omit"},
    {"intermediate_size", "omit"},
    {"num_attention_heads", "omit"},
    {">feed_forward_length", "4 * d_model"},
    {">attention.max_alibi_bias", "attn_config.alibi_bias_max"},
    {"<attn_config.alibi_bias_max", "8"},
    {"<attn_config.prefix_lm", "false"},
    {"<attn_config.softmax_scale", "null"},
    {"<logit_scale", "null"},
    {0},
};

static const struct wf_rule t5_rules[] = {
    {"/token_embd", "shared"},
    {"/output", "lm_head"},
    {"/enc.output_norm", "encoder.final_layer_norm"},
    {"enc.attn_norm", "/encoder.block.%.layer.0.layer_norm"},
    {"enc.attn_q", "/encoder.block.%.layer.0.SelfAttention.q"},
    {"enc.attn_k", "/encoder.block.%.layer.0.SelfAttention.k"},
    {"enc.attn_v", "/encoder.block.%.layer.0.SelfAttention.v"},
    {"enc.attn_o", "/encoder.block.%.layer.0.SelfAttention.o"},
    {"enc.attn_rel_b", "/encoder.block.%.layer.0.SelfAttention.relative_attention_bias"},
    {"enc.ffn_norm", "/encoder.block.%.layer.1.layer_norm"},
    {"enc.ffn_gate", "/encoder.block.%.layer.1.DenseReluDense.wi_0"},
    {"enc.ffn_up", "/encoder.block.%.layer.1.DenseReluDense.wi_1", .when = "_is_gated"},
    {"enc.ffn_up", "/encoder.block.%.layer.1.DenseReluDense.wi"},
    {"enc.ffn_down", "/encoder.block.%.layer.1.DenseReluDense.wo"},
    {"/dec.output_norm", "decoder.final_layer_norm"},
    {"dec.attn_norm", "/decoder.block.%.layer.0.layer_norm"},
    {"dec.attn_q", "/decoder.block.%.layer.0.SelfAttention.q"},
    {"dec.attn_k", "/decoder.block.%.layer.0.SelfAttention.k"},
    {"dec.attn_v", "/decoder.block.%.layer.0.SelfAttention.v"},
    {"dec.attn_o", "/decoder.block.%.layer.0.SelfAttention.o"},
    {"dec.attn_rel_b", "/decoder.block.%.layer.0.SelfAttention.relative_attention_bias"},
    {"dec.cross_attn_norm", "/decoder.block.%.layer.1.layer_norm"},
    {"dec.cross_attn_q", "/decoder.block.%.layer.1.EncDecAttention.q"},
    {"dec.cross_attn_k", "/decoder.block.%.layer.1.EncDecAttention.k"},
    {"dec.cross_attn_v", "/decoder.block.%.layer.1.EncDecAttention.v"},
    {"dec.cross_attn_o", "/decoder.block.%.layer.1.EncDecAttention.o"},
    {"dec.cross_attn_rel_b", "/decoder.block.%.layer.1.EncDecAttention.relative_attention_bias"},
    {"dec.ffn_norm", "/decoder.block.%.layer.2.layer_norm"},
    {"dec.ffn_gate", "/decoder.block.%.layer.2.DenseReluDense.wi_0"},
    {"dec.ffn_up", "/decoder.block.%.layer.2.DenseReluDense.wi_1", .when = "_is_gated"},
    {"dec.ffn_up", "/decoder.block.%.layer.2.DenseReluDense.wi"},
    {"dec.ffn_down", "/decoder.block.%.layer.2.DenseReluDense.wo"},
    {0},
};

static const struct wf_config_field t5_fields[] = {
    {"num_layers", "$block_count"},
    {"num_decoder_layers", "$decoder_block_count | num_layers"},
    {"num_heads", "$attention.head_count"},
    {"d_model", "$embedding_length"},
    {"d_ff", "$feed_forward_length"},
    {"d_kv", "$attention.key_length | d_model / num_heads"},
    {"n_positions", "$context_length"},
    {"layer_norm_epsilon", "$attention.layer_norm_rms_epsilon | $attention.layer_norm_epsilon"},
    {"relative_attention_num_buckets", "$attention.relative_buckets_count"},
    {"relative_attention_max_distance", "128"},
    {"decoder_start_token_id", "$decoder_start_token_id | $.tokenizer.ggml.bos_token_id | omit"},
    {"_has_decoder", "true"},
    {"_is_umt5", "count[enc.attn_rel_b.weight] > 1"},
    {"_is_gated", "has[enc.ffn_gate.weight] + has[dec.ffn_gate.weight] > 0"},
    {"tie_word_embeddings", "has[output.weight] + _is_gated == 0"},
    {"feed_forward_proj", "_is_gated ? 'gated-gelu' : 'relu'"},
    {"num_hidden_layers", "omit"},
    {"max_position_embeddings", "omit"},
    {"hidden_size", "omit"},
    {"intermediate_size", "omit"},
    {"num_attention_heads", "omit"},
    {"=_is_umt5", "model_type == 'umt5'"},
    {"=num_decoder_layers", "@num_decoder_layers | num_layers"},
    {"=decoder_start_token_id", "@decoder_start_token_id | 0"},
    {"=n_positions", "@n_positions | 512"},
    {">attention.value_length", "d_kv"},
    {">attention.layer_norm_epsilon", "layer_norm_epsilon"},
    {"<tie_word_embeddings", "omit"},
    {"<dense_act_fn", "_is_gated ? 'gelu_new' : 'relu'"},
    {"=dense_act_fn", "@dense_act_fn | (_is_gated ? 'gelu_new' : 'relu')"},
    {0},
};

static const struct wf_config_field t5_encoder_fields[] = {
    {"_has_decoder", "false"},
    {">decoder_block_count", "omit"},
    {">decoder_start_token_id", "omit"},
    {"<is_causal", "omit"},
    {0},
};

#define FUSED_BLOCK "attn_qkv attn_output ffn_up ffn_down "

static const struct wf_tensor_group gpt2_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, "/position_embd"},
    {WF_BOTH, WF_NORMS FUSED_BLOCK},
    {0},
};

static const struct wf_tensor_group gptneox_tensors[] = {
    WF_EMBEDDINGS,
    {WF_BOTH, WF_NORMS "ffn_up ffn_down"},
    {WF_WEIGHT, "attn_qkv attn_output"},
    {WF_BIAS, "attn_qkv attn_output", "attention_bias"},
    {0},
};

static const struct wf_tensor_group bert_tensors[] = {
    {WF_WEIGHT, "/token_embd /position_embd /token_types " WF_ATTENTION "ffn_up ffn_down"},
    {WF_BOTH, "/token_embd_norm attn_output_norm layer_output_norm"},
    {WF_BIAS_OR_ZERO, WF_ATTENTION "ffn_up ffn_down"},
    {0},
};

static const struct wf_tensor_group bloom_tensors[] = {
    WF_EMBEDDINGS,
    {WF_BOTH, "/token_embd_norm " WF_NORMS FUSED_BLOCK},
    {0},
};

static const struct wf_tensor_group falcon_tensors[] = {
    WF_EMBEDDINGS,
    {WF_BOTH, "/output_norm attn_norm"},
    {WF_BOTH, "attn_norm_2", "num_ln_in_parallel_attn == 2"},
    {WF_WEIGHT, FUSED_BLOCK},
    {WF_BIAS, FUSED_BLOCK, "bias"},
    {0},
};

static const struct wf_tensor_group mpt_tensors[] = {
    WF_EMBEDDINGS,
    {WF_WEIGHT, WF_NORMS FUSED_BLOCK},
    {0},
};

static const struct wf_tensor_group t5_tensors[] = {
    {WF_WEIGHT,
     "/dec.output_norm dec.attn_norm dec.attn_q dec.attn_k dec.attn_v dec.attn_o "
     "dec.cross_attn_norm dec.cross_attn_q dec.cross_attn_k dec.cross_attn_v dec.cross_attn_o "
     "dec.ffn_norm dec.ffn_up dec.ffn_down",
     "_has_decoder"},
    {WF_WEIGHT, "dec.ffn_gate", "_has_decoder * _is_gated"},
    {WF_WEIGHT, "dec.attn_rel_b", "_has_decoder * ((layer == 0) + _is_umt5)"},
    {WF_WEIGHT, "dec.cross_attn_rel_b", "has[dec.cross_attn_rel_b.weight]"},
    {WF_WEIGHT, "/output", "has[output.weight]"},
    {WF_WEIGHT, "/token_embd /enc.output_norm enc.attn_norm enc.attn_q enc.attn_k enc.attn_v "
                "enc.attn_o enc.ffn_norm enc.ffn_up enc.ffn_down"},
    {WF_WEIGHT, "enc.ffn_gate", "_is_gated"},
    {WF_WEIGHT, "enc.attn_rel_b", "(layer == 0) + _is_umt5"},
    {0},
};

const struct wf_family wf_early_families[] = {
    {"gpt2",
     "gpt2",
     "GPT2LMHeadModel",
     {gpt2_rules, starcoder_rules},
     {gpt2_fields, wf_basic_fields},
     gpt2_tensors,
     .layers = "transformer.h."},
    {"gptneox",
     "gpt_neox",
     "GPTNeoXForCausalLM",
     {gptneox_rules},
     {gptneox_fields, wf_layer_norm_fields, wf_basic_fields},
     gptneox_tensors,
     .layers = "gpt_neox.layers."},
    {"bert",
     "bert",
     "BertModel",
     {bert_rules},
     {bert_fields, wf_layer_norm_fields, wf_basic_fields},
     bert_tensors,
     .layers = "encoder.layer."},
    {"starcoder",
     "gpt_bigcode",
     "GPTBigCodeForCausalLM",
     {starcoder_rules},
     {starcoder_fields, gpt2_fields, wf_basic_fields},
     gpt2_tensors,
     .layers = "transformer.h."},
    {"bloom",
     "bloom",
     "BloomForCausalLM",
     {bloom_rules, gptneox_rules},
     {bloom_fields, wf_basic_fields},
     bloom_tensors,
     .layers = "transformer.h."},
    {"falcon",
     "falcon",
     "FalconForCausalLM",
     {falcon_rules, bloom_rules, gptneox_rules},
     {falcon_fields, wf_basic_fields},
     falcon_tensors,
     .layers = "transformer.h."},
    {"mpt",
     "mpt",
     "MptForCausalLM",
     {mpt_rules},
     {mpt_fields, wf_basic_fields},
     mpt_tensors,
     .layers = "transformer.blocks."},
    {"t5",
     "t5",
     "T5ForConditionalGeneration",
     {t5_rules},
     {t5_fields, wf_basic_fields},
     t5_tensors,
     .when = "_is_umt5 == false",
     .writes_when = "has[dec.output_norm.weight]"},
    {"t5encoder",
     "t5",
     "T5EncoderModel",
     {t5_rules},
     {t5_encoder_fields, t5_fields, wf_basic_fields},
     t5_tensors,
     .when = "_is_umt5 == false"},
    /* Each layer has a bias for positions of its own. */
    {"t5",
     "umt5",
     "UMT5ForConditionalGeneration",
     {t5_rules},
     {t5_fields, wf_basic_fields},
     t5_tensors,
     .writes_when = "has[dec.output_norm.weight]"},
    {"t5encoder",
     "umt5",
     "UMT5EncoderModel",
     {t5_rules},
     {t5_encoder_fields, t5_fields, wf_basic_fields},
     t5_tensors},
    {0},
};
