/* Models from before Llama, each with names of its own. */
#include "core/derive/names/families/common.h"

static const struct wf_rule gpt2_rules[] = {
    {"/token_embd", "transformer.wte"},
    {"/position_embd", "transformer.wpe"},
    {"/output_norm", "transformer.ln_f"},
    {"/output", "lm_head"},
    {"attn_norm", "ln_1"},
    {"attn_qkv", "attn.c_attn", {{WF_TRANSPOSE}}},
    {"attn_output", "attn.c_proj", {{WF_TRANSPOSE}}},
    {"ffn_norm", "ln_2"},
    {"ffn_up", "mlp.c_fc", {{WF_TRANSPOSE}}},
    {"ffn_down", "mlp.c_proj", {{WF_TRANSPOSE}}},
    {0},
};

static const struct wf_field gpt2_fields[] = {
    {"n_layer", "$block_count"},
    {"n_positions", "$context_length"},
    {"n_embd", "$embedding_length"},
    {"n_inner", "$feed_forward_length"},
    {"n_head", "$attention.head_count"},
    {"layer_norm_epsilon", "$attention.layer_norm_epsilon"},
    {"activation_function", "assume('gelu_new')"},
    {"num_hidden_layers", "omit"},
    {"max_position_embeddings", "omit"},
    {"hidden_size", "omit"},
    {"intermediate_size", "omit"},
    {"num_attention_heads", "omit"},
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

static const struct wf_field gptneox_fields[] = {
    {"attention_bias", "has[attn_qkv.bias]"},
    {"hidden_act", "assume('gelu')"},
    {"rotary_pct", "1.0 * $rope.dimension_count * num_attention_heads / hidden_size"},
    {"rotary_emb_base", "$rope.freq_base | assume(1e4)"},
    {"use_parallel_residual", "$use_parallel_residual"},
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

static const struct wf_field bert_fields[] = {
    {"hidden_act", "assume('gelu')"},
    {"type_vocab_size", "$.tokenizer.ggml.token_type_count | rows[token_types.weight]"},
    {"_for_llama_cpp", "$attention.causal | $pooling_type | omit"},
    {"_pooler", "assume('the pooler is not needed, for GGUF leaves it out')"},
    {0},
};

const struct wf_family wf_early_families[] = {
    {"gpt2",
     "gpt2",
     "GPT2LMHeadModel",
     {gpt2_rules},
     {gpt2_fields, wf_basic_fields},
     .layers = "transformer.h."},
    {"gptneox",
     "gpt_neox",
     "GPTNeoXForCausalLM",
     {gptneox_rules},
     {gptneox_fields, wf_layer_norm_fields, wf_basic_fields},
     .layers = "gpt_neox.layers."},
    {"bert",
     "bert",
     "BertModel",
     {bert_rules},
     {bert_fields, wf_layer_norm_fields, wf_basic_fields},
     .layers = "encoder.layer."},
    {0},
};
