/*
 * On the left are the names in published files. On the right are those that transformers 5 has in
 * memory, or those of mlx-lm or diffusers. A conversion that reorders rows within a head is left
 * out, so that an adapter which needs it is refused.
 */
#include "core/combine/lora/aliases.h"

/* Most rules leave `sharing` at its default. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define RULES(...) ((const struct wf_alias_rule[]){__VA_ARGS__, {{NULL}}})
#define QKV(module) module ".q_proj " module ".k_proj " module ".v_proj"
#define TO_QKV "attn.to_q attn.to_k attn.to_v"
#define ADD_QKV "attn.add_q_proj attn.add_k_proj attn.add_v_proj"

static const struct wf_alias_rule experts[] = {
    {{"experts.*.gate_proj experts.*.up_proj", "experts.gate_up_proj"}},
    {{"experts.*.up_proj", "experts.up_proj"}},
    {{"experts.*.down_proj", "experts.down_proj"}},
    {{"experts.*.w1 experts.*.w3", "experts.gate_up_proj"}},
    {{"experts.*.w2", "experts.down_proj"}},
    {{"block_sparse_moe.input_linear", "block_sparse_moe.experts.gate_up_proj"}},
    {{"block_sparse_moe.output_linear", "block_sparse_moe.experts.down_proj"}},
    {{"block_sparse_moe.router.layer", "block_sparse_moe.router"}},
    {{"mlp.gate", "mlp.router"}},
    {{"mlp.router.gate", "mlp.gate"}},
    {{NULL}},
};

static const struct wf_alias_rule mlx_experts[] = {
    {{"experts.*.gate_proj", "switch_mlp.gate_proj"}},
    {{"experts.*.up_proj", "switch_mlp.up_proj"}},
    {{"experts.*.down_proj", "switch_mlp.down_proj"}},
    {{"experts.*.w1", "switch_mlp.gate_proj"}},
    {{"experts.*.w3", "switch_mlp.up_proj"}},
    {{"experts.*.w2", "switch_mlp.down_proj"}},
    {{"experts.*.up_proj", "switch_mlp.fc1"}},
    {{"experts.*.down_proj", "switch_mlp.fc2"}},
    {{"experts.gate_up_proj", "switch_mlp.gate_proj switch_mlp.up_proj"}},
    {{"experts.down_proj", "switch_mlp.down_proj"}},
    {{"block_sparse_moe.input_linear",
      "block_sparse_moe.switch_mlp.gate_proj block_sparse_moe.switch_mlp.up_proj"}},
    {{"block_sparse_moe.output_linear", "block_sparse_moe.switch_mlp.down_proj"}},
    {{NULL}},
};

/* ViT and its kin, BEiT, DINOv2, Swin and SegFormer. */
static const struct wf_alias_rule vision[] = {
    {{"attention.attention.query", "attention.q_proj"}},
    {{"attention.attention.key", "attention.k_proj"}},
    {{"attention.attention.value", "attention.v_proj"}},
    {{"attention.self.query", "attention.q_proj"}},
    {{"attention.self.key", "attention.k_proj"}},
    {{"attention.self.value", "attention.v_proj"}},
    {{"attention.self.sr", "attention.sequence_reduction.sequence_reduction"}},
    {{"attention.self.layer_norm", "attention.sequence_reduction.layer_norm"}},
    {{"attention.output.dense", "attention.o_proj"}},
    {{"attention.output", "attention.o_proj"}},
    {{"intermediate.dense", "mlp.fc1"}},
    {{"#.output.dense", "#.mlp.fc2"}},
    {{"mlp.weights_in", "mlp.gate_proj mlp.up_proj"}},
    {{"mlp.weights_out", "mlp.down_proj"}},
    {{"mlp.dense1", "mlp.fc1"}},
    {{"mlp.dense2", "mlp.fc2"}},
    {{"layer_norm_1", "layernorm_before"}},
    {{"layer_norm_2", "layernorm_after"}},
    {{NULL}},
};

/* nomic-bert, Jina's third embeddings and GTE. */
static const struct wf_alias_rule encoders[] = {
    {{"attn.Wqkv", QKV("self_attn")}},
    {{"mixer.Wqkv", QKV("self_attn")}},
    {{"attention.qkv_proj", QKV("self_attn")}},
    {{"attn.out_proj", "self_attn.o_proj"}},
    {{"mixer.out_proj", "self_attn.o_proj"}},
    {{"attention.o_proj", "self_attn.o_proj"}},
    {{"mlp.fc11", "mlp.up_proj"}},
    {{"mlp.fc12", "mlp.gate_proj"}},
    {{"mlp.fc2", "mlp.down_proj"}},
    {{"mlp.up_gate_proj", "mlp.up_proj mlp.gate_proj"}},
    {{"emb_ln", "embeddings.LayerNorm"}},
    {{"norm1", "post_attention_layernorm"}},
    {{"attn_ln", "post_attention_layernorm"}},
    {{"norm2", "post_mlp_layernorm"}},
    {{"mlp_ln", "post_mlp_layernorm"}},
    {{NULL}},
};

static const struct wf_alias_rule detr[] = {
    {{"out_proj", "o_proj"}},
    {{"layers.#.fc1", "layers.#.mlp.fc1"}},
    {{"layers.#.fc2", "layers.#.mlp.fc2"}},
    {{"layers.#.fc1", "layers.#.mlp.layers.0"}},
    {{"layers.#.fc2", "layers.#.mlp.layers.1"}},
    {{"sa_qcontent_proj", "self_attn.q_content_proj"}},
    {{"sa_qpos_proj", "self_attn.q_pos_proj"}},
    {{"sa_kcontent_proj", "self_attn.k_content_proj"}},
    {{"sa_kpos_proj", "self_attn.k_pos_proj"}},
    {{"sa_v_proj", "self_attn.v_proj"}},
    {{"ca_qcontent_proj", "encoder_attn.q_content_proj"}},
    {{"ca_qpos_proj", "encoder_attn.q_pos_proj"}},
    {{"ca_qpos_sine_proj", "encoder_attn.q_pos_sine_proj"}},
    {{"ca_kcontent_proj", "encoder_attn.k_content_proj"}},
    {{"ca_kpos_proj", "encoder_attn.k_pos_proj"}},
    {{"ca_v_proj", "encoder_attn.v_proj"}},
    {{NULL}},
};

static const struct wf_alias_rule exaone[] = {
    {{"attn.attention.q_proj", "self_attn.q_proj"}},
    {{"attn.attention.k_proj", "self_attn.k_proj"}},
    {{"attn.attention.v_proj", "self_attn.v_proj"}},
    {{"attn.attention.out_proj", "self_attn.o_proj"}},
    {{"mlp.c_fc_0", "mlp.gate_proj"}},
    {{"mlp.c_fc_1", "mlp.up_proj"}},
    {{"mlp.c_proj", "mlp.down_proj"}},
    {{NULL}},
};

static const struct wf_alias_rule single_modules[] = {
    {{"embed_out", "lm_head"}},
    {{"backbone.embeddings", "model.embed_tokens"}},
    {{"LayerNorm.gamma", "LayerNorm"}},
    {{"LayerNorm.beta", "LayerNorm.bias"}},
    {{"mlp.dense_h_to_4h", "mlp.fc1"}},
    {{"mlp.dense_4h_to_h", "mlp.fc2"}},
    {{"mlp.ff0", "mlp.fc1"}},
    {{"mlp.ff1", "mlp.fc2"}},
    {{"self_attn.f_a_proj", "self_attn.forget_gate.f_a_proj"}},
    {{"self_attn.f_b_proj", "self_attn.forget_gate.f_b_proj"}},
    {{"self_attn.gate_proj", "self_attn.g_proj"}},
    {{"self_attn.q_proj", "self_attn.q_gate_proj"}},
    {{"merger.mlp.0", "merger.linear_fc1"}},
    {{"merger.mlp.2", "merger.linear_fc2"}},
    {{NULL}},
};

static const struct wf_alias_rule deepseek_v4[] = {
    {{"experts.*.w1 experts.*.w3", "experts.gate_up_proj"}},
    {{"experts.*.w2", "experts.down_proj"}},
    {{"shared_experts.w1", "shared_experts.gate_proj"}},
    {{"shared_experts.w2", "shared_experts.down_proj"}},
    {{"shared_experts.w3", "shared_experts.up_proj"}},
    {{"indexer.weights_proj", "compressor.indexer.scorer.weights_proj"}},
    {{"indexer.wq_b", "compressor.indexer.q_b_proj"}},
    {{"self_attn.wq_b", "self_attn.q_b_proj"}},
    {{"wq_a", "q_a_proj"}},
    {{"wkv", "kv_proj"}},
    {{"wgate", "gate_proj"}},
    {{"wo_a", "o_a_proj"}},
    {{"wo_b", "o_b_proj"}},
    {{NULL}},
};

/* FLUX.1, FLUX.2 and HunyuanVideo. kohya's names are the left ones, with underscores. */
static const struct wf_alias_rule flux[] = {
    {{"img_attn.qkv", TO_QKV}},
    {{"txt_attn.qkv", ADD_QKV}},
    {{"img_attn.proj", "attn.to_out.0"}},
    {{"txt_attn.proj", "attn.to_add_out"}},
    {{"img_mlp.0", "ff.net.0.proj"}},
    {{"img_mlp.2", "ff.net.2"}},
    {{"txt_mlp.0", "ff_context.net.0.proj"}},
    {{"txt_mlp.2", "ff_context.net.2"}},
    {{"img_mod.lin", "norm1.linear"}},
    {{"txt_mod.lin", "norm1_context.linear"}},
    {{"linear1", TO_QKV " proj_mlp"}, WF_SQUARE_PARTS},
    {{"#.linear2", "#.proj_out"}},
    {{"modulation.lin", "norm.linear"}},
    {{"img_in", "x_embedder"}},
    {{"txt_in", "context_embedder"}},
    {{"time_in.in_layer", "time_text_embed.timestep_embedder.linear_1"}},
    {{"time_in.out_layer", "time_text_embed.timestep_embedder.linear_2"}},
    {{"guidance_in.in_layer", "time_text_embed.guidance_embedder.linear_1"}},
    {{"guidance_in.out_layer", "time_text_embed.guidance_embedder.linear_2"}},
    {{"vector_in.in_layer", "time_text_embed.text_embedder.linear_1"}},
    {{"vector_in.out_layer", "time_text_embed.text_embedder.linear_2"}},
    {{"final_layer.linear", "proj_out"}},
    {{"final_layer.adaLN_modulation.1", "norm_out.linear"}, WF_SWAPPED_HALVES},
    /* FLUX.2. */
    {{"img_mlp.0", "ff.linear_in"}},
    {{"img_mlp.2", "ff.linear_out"}},
    {{"txt_mlp.0", "ff_context.linear_in"}},
    {{"txt_mlp.2", "ff_context.linear_out"}},
    {{"linear1", "attn.to_qkv_mlp_proj"}},
    {{"#.linear2", "#.attn.to_out"}},
    {{"time_in.in_layer", "time_guidance_embed.timestep_embedder.linear_1"}},
    {{"time_in.out_layer", "time_guidance_embed.timestep_embedder.linear_2"}},
    {{"guidance_in.in_layer", "time_guidance_embed.guidance_embedder.linear_1"}},
    {{"guidance_in.out_layer", "time_guidance_embed.guidance_embedder.linear_2"}},
    {{"single_stream_modulation.lin", "single_stream_modulation.linear"}},
    {{"double_stream_modulation_img.lin", "double_stream_modulation_img.linear"}},
    {{"double_stream_modulation_txt.lin", "double_stream_modulation_txt.linear"}},
    /* HunyuanVideo. */
    {{"img_attn_qkv", TO_QKV}},
    {{"txt_attn_qkv", ADD_QKV}},
    {{"img_attn_proj", "attn.to_out.0"}},
    {{"txt_attn_proj", "attn.to_add_out"}},
    {{"img_mlp.fc1", "ff.net.0.proj"}},
    {{"img_mlp.fc2", "ff.net.2"}},
    {{"txt_mlp.fc1", "ff_context.net.0.proj"}},
    {{"txt_mlp.fc2", "ff_context.net.2"}},
    {{"img_mod.linear", "norm1.linear"}},
    {{"txt_mod.linear", "norm1_context.linear"}},
    {{"modulation.linear", "norm.linear"}},
    {{NULL}},
};

static const struct wf_alias_rule wan[] = {
    {{"self_attn.q", "attn1.to_q"}},
    {{"self_attn.k", "attn1.to_k"}},
    {{"self_attn.v", "attn1.to_v"}},
    {{"self_attn.o", "attn1.to_out.0"}},
    {{"cross_attn.q", "attn2.to_q"}},
    {{"cross_attn.k", "attn2.to_k"}},
    {{"cross_attn.v", "attn2.to_v"}},
    {{"cross_attn.o", "attn2.to_out.0"}},
    {{"cross_attn.k_img", "attn2.add_k_proj"}},
    {{"cross_attn.v_img", "attn2.add_v_proj"}},
    {{"ffn.0", "ffn.net.0.proj"}},
    {{"ffn.2", "ffn.net.2"}},
    {{"text_embedding.0", "condition_embedder.text_embedder.linear_1"}},
    {{"text_embedding.2", "condition_embedder.text_embedder.linear_2"}},
    {{"time_embedding.0", "condition_embedder.time_embedder.linear_1"}},
    {{"time_embedding.2", "condition_embedder.time_embedder.linear_2"}},
    {{"time_projection.1", "condition_embedder.time_proj"}},
    {{"head.head", "proj_out"}},
    {{NULL}},
};

static const struct wf_alias_set sets[] = {
    {NULL, experts},
    {RULES({{"block_sparse_moe", "mlp"}}), experts},
    {NULL, mlx_experts},
    {RULES({{"encoder.layer", "layers"}}), vision},
    {NULL, vision},
    {RULES({{"encoder.patch_embeddings.#", "stages.#.patch_embeddings"}},
           {{"encoder.block.#", "stages.#.blocks"}},
           {{"encoder.layer_norm.#", "stages.#.layer_norm"}},
           {{"decode_head.linear_c", "decode_head.linear_projections"}}),
     vision},
    {RULES({{"encoder.layers", "layers"}}), encoders},
    {RULES({{"new.encoder.layer", "encoder.layer"}}, {{"encoder.layer", "layers"}}), encoders},
    {RULES({{"backbone.conv_encoder", "backbone"}}, {{"encoder.encoder.#", "encoder.aifi.#"}}),
     detr},
    {RULES({{"transformer.h", "model.layers"}}), exaone},
    {RULES({{"vision_tower.vision_model", "vision_tower"}}, {{"vision_model.encoder", "encoder"}},
           {{"vision_model.embeddings", "embeddings"}}, {{"vision_model.head", "head"}}),
     NULL},
    {NULL, single_modules},
    {RULES({{"encoder.layer", "beit.layers"}}), vision},
    {RULES({{"encoder.layers", "swin.encoder.layers"}}), vision},
    {RULES({{"encoder.layer", "encoder.layers"}}), NULL},
    {RULES({{"mlp.shared_expert", "mlp.shared_experts"}}), NULL},
    {RULES({{"mlp.shared_mlp", "mlp.shared_experts"}}), NULL},
    {RULES({{"attn", "self_attn"}}, {{"ffn", "mlp"}},
           {{"indexer.compressor", "compressor.indexer"}}),
     deepseek_v4},
    {RULES({{"encoder_transformer", "encoder.encoder_transformer"}},
           {{"decoder_transformer", "decoder.decoder_transformer"}}),
     NULL},
    {RULES({{"double_blocks", "transformer_blocks"}},
           {{"single_blocks", "single_transformer_blocks"}}),
     flux},
    {NULL, wan},
};

const struct wf_alias_set *wf_alias_set_at(size_t index)
{
    return index < WF_COUNT(sets) ? &sets[index] : NULL;
}
