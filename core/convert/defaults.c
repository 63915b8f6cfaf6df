/* The defaults are those of transformers 5, and tests/real/test_verdicts.py checks them against it.
 */
#include "core/convert/defaults.h"

#include "core/base/text.h"
#include "core/model/name.h"

/* These lists have shell patterns with spaces between them. */
static const char without_effect[] =
    /* Where the file came from, and how its tensors are stored. */
    "_name_or_path name_or_path _commit_hash *_version architectures dtype torch_dtype "
    "*quantization* "
    "compression_config unsloth_* processor_class *_processor_type feature_extractor_type "
    /* Training. */
    "*dropout* *drop *drop_rate drop_path* *initializer_* init_* *_init_* *_loss_coef* "
    "*_loss_alpha "
    "*jitter* seq_aux gradient_checkpointing pretraining_tp rescale_prenorm_residual label2id "
    "time_step_min time_step_max time_step_floor time_step_scale problem_type finetuning_task "
    "summary_* "
    "apply_spec_augment mask_time_* mask_feature_* "
    /* How the same result is computed or returned. */
    "use_cache cache_implementation output_attentions output_hidden_states output_router_logits "
    "output_past return_dict* torchscript _attn_implementation* chunk_size* "
    "mamba_chunk_size use_mamba* use_associative_scan residual_in_fp32 *num_logits_to_keep "
    "reorder_and_upcast_attn *softmax_in_fp32 slow_but_exact n_ctx task_specific_params ep_size "
    "is_encoder_decoder "
    "attn_impl *_cache_dtype *_overlap";

static const char shown_by_tensors[] =
    "*hidden_size *intermediate_size* *vocab_size* *head_dim *key_value_heads "
    "n_inner n_embd n_positions num_decoder_layers *_bias bias rotary_dim d_inner expand "
    "num_nextn_predict_layers mtp_* full_attention_interval sliding_window_pattern "
    "max_window_layers "
    "use_sliding_window dense_act_fn is_gated_act num_labels _num_labels time_step_rank "
    "mamba_dt_rank num_kv_heads pooler_output_size word_embed_proj_dim moe_layers "
    "moe_layer_end_index "
    "layers_block_type hybrid_override_pattern scale_decoder_outputs";

static const char of_all[] =
    "rope_scaling.rope_type=default rope_scaling.sliding_attention.rope_type=default "
    "rope_scaling.beta_fast=32 rope_scaling.beta_slow=1 rope_scaling.truncate=true "
    "is_causal=true id2label.0=LABEL_0 id2label.1=LABEL_1 position_embedding_type=absolute "
    "tie_word_embeddings=true";

/* For the types below, unless their rows differ. */
static const char of_most[] =
    "tie_word_embeddings=false hidden_act=silu rope_theta=10000 partial_rotary_factor=1 "
    "rms_norm_eps=1e-5 layer_norm_eps=1e-5 layer_norm_epsilon=1e-5";

/*
 * What is not here is null, false or 0. Members that every config states, such as the number of
 * heads, are left out. Names and words are those that members.c uses.
 */
static const struct row {
    const char *names;
    const char *defaults;
} types[] = {
    {"bart", "activation_function=gelu id2label.2=LABEL_2 tie_word_embeddings=true"},
    {"bert roberta xlm-roberta", "hidden_act=gelu layer_norm_eps=1e-12 tie_word_embeddings=true"},
    {"bloom", "tie_word_embeddings=true"},
    {"clip_text_model", "hidden_act=quick_gelu projection_dim=512"},
    {"clip_vision_model",
     "hidden_act=quick_gelu image_size=224 num_channels=3 patch_size=32 projection_dim=512"},
    {"cohere",
     "attention_bias=false logit_scale=0.0625 rope_theta=500000 tie_word_embeddings=true"},
    {"cohere2",
     "attention_bias=false logit_scale=0.0625 sliding_window=4096 sliding_window_pattern=4 "
     "tie_word_embeddings=true"},
    {"deberta-v2", "hidden_act=gelu layer_norm_eps=1e-7 legacy=true pooler_hidden_act=gelu "
                   "position_biased_input=true tie_word_embeddings=true"},
    {"deepseek_v2",
     "attention_bias=false mlp_bias=false moe_layer_freq=1 n_shared_experts=2 rms_norm_eps=1e-6 "
     "routed_scaling_factor=1 scoring_func=softmax topk_method=greedy"},
    {"deepseek_v3",
     "attention_bias=false first_k_dense_replace=3 moe_layer_freq=1 n_group=8 "
     "n_shared_experts=1 norm_topk_prob=true num_experts_per_tok=8 rms_norm_eps=1e-6 "
     "rope_interleave=true routed_scaling_factor=2.5 scoring_func=sigmoid topk_group=4 "
     "topk_method=noaux_tc"},
    {"dinov2", "apply_layernorm=true hidden_act=gelu image_size=224 layer_norm_eps=1e-6 "
               "layerscale_value=1 mlp_ratio=4 num_channels=3 patch_size=14 qkv_bias=true "
               "reshape_hidden_states=true use_mask_token=true"},
    {"distilbert", "activation=gelu tie_word_embeddings=true"},
    {"electra", "embedding_size=128 hidden_act=gelu layer_norm_eps=1e-12 tie_word_embeddings=true"},
    {"ernie4_5", "rope_theta=500000 tie_word_embeddings=true use_bias=false"},
    {"ernie4_5_moe",
     "moe_k=6 moe_layer_interval=1 moe_layer_start_index=1 moe_norm_min=1e-12 "
     "moe_num_experts=64 moe_num_shared_experts=2 rope_theta=500000 tie_word_embeddings=true "
     "use_bias=false"},
    {"exaone4", "sliding_window=4096 sliding_window_pattern=4"},
    {"falcon",
     "activation=gelu bias=false multi_query=true parallel_attn=true tie_word_embeddings=true"},
    {"falcon_mamba",
     "conv_kernel=4 mixer_rms_eps=1e-6 state_size=16 tie_word_embeddings=true use_bias=false "
     "use_conv_bias=true"},
    {"gemma", "attention_bias=false hidden_act=gelu_pytorch_tanh rms_norm_eps=1e-6 "
              "tie_word_embeddings=true"},
    {"gemma2", "attention_bias=false attn_logit_softcapping=50 final_logit_softcapping=30 "
               "hidden_activation=gelu_pytorch_tanh query_pre_attn_scalar=256 rms_norm_eps=1e-6 "
               "sliding_window=4096 sliding_window_pattern=2 tie_word_embeddings=true"},
    {"gemma3_text",
     "attention_bias=false hidden_activation=gelu_pytorch_tanh query_pre_attn_scalar=256 "
     "rms_norm_eps=1e-6 rope_local_base_freq=10000 rope_theta=1e6 sliding_window=4096 "
     "sliding_window_pattern=6 tie_word_embeddings=true"},
    {"gemma4_text",
     "attention_bias=false hidden_activation=gelu_pytorch_tanh hidden_size_per_layer_input=256 "
     "partial_rotary_factor=0.25 rms_norm_eps=1e-6 rope_local_base_freq=10000 "
     "rope_scaling.rope_type=proportional rope_theta=1e6 sliding_window=512 "
     "tie_word_embeddings=true"},
    {"glm4", "attention_bias=true partial_rotary_factor=0.5 rms_norm_eps=1.5625e-7"},
    {"glm4_moe", "attention_bias=false first_k_dense_replace=1 n_group=1 n_shared_experts=1 "
                 "norm_topk_prob=true num_experts_per_tok=8 partial_rotary_factor=0.5 "
                 "routed_scaling_factor=1 topk_group=1"},
    {"gpt2",
     "activation_function=gelu_pytorch_tanh scale_attn_weights=true tie_word_embeddings=true"},
    {"gpt_bigcode",
     "activation_function=gelu_pytorch_tanh multi_query=true scale_attn_weights=true "
     "tie_word_embeddings=true"},
    {"gpt_neox",
     "attention_bias=true hidden_act=gelu partial_rotary_factor=0.25 use_parallel_residual=true"},
    {"gpt_oss", "attention_bias=true num_experts_per_tok=4 rope_scaling.factor=32 "
                "rope_scaling.original_max_position_embeddings=4096 "
                "rope_scaling.rope_type=yarn rope_scaling.truncate=false rope_theta=150000 "
                "sliding_window=128 sliding_window_pattern=2 swiglu_alpha=1.702 swiglu_limit=7"},
    {"gptj", "activation_function=gelu_pytorch_tanh"},
    {"granite",
     "attention_bias=false attention_multiplier=1 embedding_multiplier=1 logits_scaling=1 "
     "mlp_bias=false residual_multiplier=1 rms_norm_eps=1e-6"},
    {"granitemoe granitemoeshared",
     "attention_bias=false attention_multiplier=1 embedding_multiplier=1 logits_scaling=1 "
     "num_experts_per_tok=2 residual_multiplier=1 rms_norm_eps=1e-6"},
    {"granitemoehybrid",
     "attention_bias=false attention_multiplier=1 embedding_multiplier=1 logits_scaling=1 "
     "mamba_conv_bias=true mamba_d_conv=4 mamba_d_head=64 mamba_d_state=256 mamba_expand=2 "
     "mamba_n_groups=1 mamba_n_heads=128 mamba_proj_bias=false num_experts_per_tok=2 "
     "position_embedding_type=null residual_multiplier=1 rms_norm_eps=1e-6"},
    {"hunyuan_v1_dense olmo olmo2", "attention_bias=false"},
    {"hunyuan_v1_moe", "attention_bias=false moe_topk=1"},
    {"jamba",
     "attn_layer_offset=4 attn_layer_period=8 expert_layer_offset=1 expert_layer_period=2 "
     "mamba_conv_bias=true mamba_d_conv=4 mamba_d_state=16 mamba_expand=2 mamba_proj_bias=false "
     "num_experts_per_tok=2 rms_norm_eps=1e-6"},
    {"lfm2",
     "block_auto_adjust_ff_dim=true block_ffn_dim_multiplier=1 block_multiple_of=256 "
     "conv_L_cache=3 conv_bias=false norm_eps=1e-5 rope_theta=1e6 tie_word_embeddings=true"},
    {"lfm2_moe",
     "conv_L_cache=3 conv_bias=false norm_eps=1e-5 norm_topk_prob=true num_dense_layers=2 "
     "num_experts_per_tok=4 rope_theta=1e6 routed_scaling_factor=1 tie_word_embeddings=true "
     "use_expert_bias=true"},
    {"llama", "attention_bias=false mlp_bias=false rms_norm_eps=1e-6"},
    {"llama4_text",
     "attention_bias=false attention_chunk_size=8192 attn_scale=0.1 "
     "attn_temperature_tuning=true floor_scale=8192 interleave_moe_layer_step=1 "
     "no_rope_layer_interval=4 num_experts_per_tok=1 rope_theta=500000 use_qk_norm=true"},
    {"mamba",
     "conv_kernel=4 state_size=16 tie_word_embeddings=true use_bias=false use_conv_bias=true"},
    {"mamba2", "conv_kernel=4 n_groups=8 state_size=128 use_bias=false use_conv_bias=true"},
    {"minimax_m2", "num_experts_per_tok=8 rms_norm_eps=1e-6 rope_theta=5e6"},
    {"ministral3", "rope_scaling.factor=16 rope_scaling.original_max_position_embeddings=16384 "
                   "rope_scaling.llama_4_scaling_beta=0.1 rope_scaling.mscale=1 "
                   "rope_scaling.mscale_all_dim=1 rope_scaling.rope_type=yarn rope_theta=1e6"},
    {"mistral", "rms_norm_eps=1e-6 sliding_window=4096"},
    {"mixtral", "num_experts_per_tok=2 rope_theta=1e6"},
    {"modernbert",
     "attention_bias=false classifier_activation=gelu classifier_bias=false "
     "classifier_pooling=cls decoder_bias=true hidden_activation=gelu local_attention=128 "
     "mlp_bias=false norm_bias=false norm_eps=1e-5 rope_local_base_freq=10000 rope_theta=160000 "
     "sparse_pred_ignore_index=-100 tie_word_embeddings=true"},
    {"mpnet", "hidden_act=gelu layer_norm_eps=1e-12 relative_attention_num_buckets=32 "
              "tie_word_embeddings=true"},
    {"mpt", "attn_config.alibi=true attn_config.alibi_bias_max=8 "
            "attn_config.attn_type=multihead_attention attn_config.id2label.0=LABEL_0 "
            "attn_config.id2label.1=LABEL_1 embedding_fraction=1 expansion_ratio=4 "
            "learned_pos_emb=true no_bias=true norm_type=low_precision_layernorm "
            "tie_word_embeddings=true"},
    {"mt5 umt5",
     "feed_forward_proj=gated-gelu layer_norm_epsilon=1e-6 relative_attention_max_distance=128 "
     "relative_attention_num_buckets=32 tie_word_embeddings=true"},
    {"nemotron", "attention_bias=false hidden_act=relu2 mlp_bias=false norm_eps=1e-5 "
                 "partial_rotary_factor=0.5"},
    {"nemotron_h",
     "attention_bias=false conv_kernel=4 mamba_hidden_act=silu mamba_num_heads=128 "
     "mamba_proj_bias=false mlp_bias=false mlp_hidden_act=relu2 n_group=1 n_groups=8 "
     "n_shared_experts=1 norm_topk_prob=true num_experts_per_tok=2 routed_scaling_factor=1 "
     "ssm_state_size=128 topk_group=1 use_bias=false use_conv_bias=true"},
    {"olmo3",
     "attention_bias=false rope_local_base_freq=500000 rope_theta=500000 sliding_window=4096 "
     "sliding_window_pattern=4"},
    {"olmoe", "attention_bias=false num_experts_per_tok=8"},
    {"opt", "activation_function=relu do_layer_norm_before=true enable_bias=true "
            "layer_norm_elementwise_affine=true tie_word_embeddings=true"},
    {"phi", "hidden_act=gelu_pytorch_tanh partial_rotary_factor=0.5"},
    {"phi3", ""},
    {"phimoe", "attention_bias=false lm_head_bias=false num_experts_per_tok=2 rope_theta=1e6"},
    {"qwen2", "max_window_layers=28 rms_norm_eps=1e-6 use_sliding_window=false"},
    {"qwen2_moe", "decoder_sparse_step=1 max_window_layers=28 num_experts_per_tok=4 qkv_bias=true "
                  "rms_norm_eps=1e-6 use_sliding_window=false"},
    {"qwen3",
     "attention_bias=false max_window_layers=28 rms_norm_eps=1e-6 use_sliding_window=false"},
    {"qwen3_5_moe_text",
     "attention_bias=false full_attention_interval=4 norm_topk_prob=true num_experts_per_tok=8 "
     "partial_rotary_factor=0.25 rms_norm_eps=1e-6"},
    {"qwen3_5_text", "attention_bias=false full_attention_interval=4 partial_rotary_factor=0.25 "
                     "rms_norm_eps=1e-6"},
    {"qwen3_moe",
     "attention_bias=false decoder_sparse_step=1 num_experts_per_tok=8 rms_norm_eps=1e-6 "
     "use_sliding_window=false"},
    {"qwen3_next",
     "attention_bias=false decoder_sparse_step=1 full_attention_interval=4 norm_topk_prob=true "
     "num_experts_per_tok=10 partial_rotary_factor=0.25 rms_norm_eps=1e-6"},
    {"resnet", "embedding_size=64 hidden_act=relu layer_type=bottleneck num_channels=3"},
    {"seed_oss", "attention_bias=true attention_out_bias=false mlp_bias=false rms_norm_eps=1e-6"},
    {"siglip_vision_model",
     "hidden_act=gelu_pytorch_tanh image_size=224 layer_norm_eps=1e-6 num_channels=3 "
     "patch_size=16 vision_use_head=true"},
    {"smollm3", "attention_bias=false mlp_bias=false no_rope_layer_interval=4 rms_norm_eps=1e-6 "
                "rope_theta=2e6 tie_word_embeddings=true use_sliding_window=false"},
    {"stablelm", "partial_rotary_factor=0.25 use_qkv_bias=false"},
    {"starcoder2",
     "hidden_act=gelu_pytorch_tanh norm_epsilon=1e-5 tie_word_embeddings=true use_bias=true"},
    {"t5", "feed_forward_proj=relu layer_norm_epsilon=1e-6 relative_attention_max_distance=128 "
           "relative_attention_num_buckets=32 tie_word_embeddings=true"},
    {"vit", "encoder_stride=16 hidden_act=gelu image_size=224 layer_norm_eps=1e-12 num_channels=3 "
            "patch_size=16 pooler_act=tanh qkv_bias=true"},
    {"whisper", "activation_function=gelu classifier_proj_size=256 median_filter_width=7 "
                "tie_word_embeddings=true"},
};

/* The sizes, for the types that can become a GGUF. A config within another often leaves them out.
 */
static const char sizes_of_most[] =
    "hidden_size=4096 intermediate_size=11008 num_attention_heads=32 "
    "num_hidden_layers=32 max_position_embeddings=2048";

static const struct row sizes[] = {
    {"bert",
     "hidden_size=768 intermediate_size=3072 max_position_embeddings=512 num_attention_heads=12 "
     "num_hidden_layers=12 type_vocab_size=2"},
    {"bloom", "hidden_size=64 n_head=8 n_layer=2"},
    {"cohere cohere2", "hidden_size=8192 intermediate_size=22528 max_position_embeddings=8192 "
                       "num_attention_heads=64 num_hidden_layers=40"},
    {"deepseek_v2",
     "kv_lora_rank=512 moe_intermediate_size=1407 n_routed_experts=64 q_lora_rank=1536 "
     "qk_nope_head_dim=128 qk_rope_head_dim=64 v_head_dim=128"},
    {"deepseek_v3",
     "hidden_size=7168 intermediate_size=18432 kv_lora_rank=512 max_position_embeddings=4096 "
     "moe_intermediate_size=2048 n_routed_experts=256 num_attention_heads=128 "
     "num_hidden_layers=61 num_key_value_heads=128 q_lora_rank=1536 qk_nope_head_dim=128 "
     "qk_rope_head_dim=64 v_head_dim=128"},
    {"ernie4_5",
     "head_dim=128 hidden_size=1024 intermediate_size=3072 max_position_embeddings=131072 "
     "num_attention_heads=16 num_hidden_layers=18 num_key_value_heads=2"},
    {"ernie4_5_moe", "hidden_size=2560 intermediate_size=12288 max_position_embeddings=131072 "
                     "moe_intermediate_size=1536 num_attention_heads=20 num_hidden_layers=28 "
                     "num_key_value_heads=4"},
    {"exaone4", "intermediate_size=16384 num_key_value_heads=32"},
    {"falcon", "hidden_size=4544 num_attention_heads=71"},
    {"falcon_mamba mamba", "expand=2 hidden_size=768"},
    {"gemma", "head_dim=256 hidden_size=3072 intermediate_size=24576 max_position_embeddings=8192 "
              "num_attention_heads=16 num_hidden_layers=28 num_key_value_heads=16"},
    {"gemma2", "head_dim=256 hidden_size=2304 intermediate_size=9216 max_position_embeddings=8192 "
               "num_attention_heads=8 num_hidden_layers=26 num_key_value_heads=4"},
    {"gemma3_text",
     "head_dim=256 hidden_size=2304 intermediate_size=9216 max_position_embeddings=131072 "
     "num_attention_heads=8 num_hidden_layers=26 num_key_value_heads=4"},
    {"gemma4_text",
     "head_dim=256 hidden_size=2304 intermediate_size=9216 max_position_embeddings=131072 "
     "num_attention_heads=8 num_hidden_layers=30 num_key_value_heads=4"},
    {"glm4",
     "head_dim=128 intermediate_size=13696 max_position_embeddings=131072 num_hidden_layers=40 "
     "num_key_value_heads=2"},
    {"glm4_moe",
     "intermediate_size=10944 max_position_embeddings=131072 moe_intermediate_size=1408 "
     "n_routed_experts=128 num_attention_heads=96 num_hidden_layers=46 num_key_value_heads=8"},
    {"gpt2 gpt_bigcode", "n_embd=768 n_head=12 n_layer=12 n_positions=1024"},
    {"gpt_neox",
     "hidden_size=6144 intermediate_size=24576 num_attention_heads=64 num_hidden_layers=44"},
    {"gpt_oss",
     "head_dim=64 hidden_size=2880 intermediate_size=2880 max_position_embeddings=131072 "
     "num_attention_heads=64 num_experts=128 num_hidden_layers=36 num_key_value_heads=8"},
    {"granitemoe granitemoeshared", "num_experts=8"},
    {"granitemoehybrid", "num_experts=8 shared_intermediate_size=1024"},
    {"hunyuan_v1_moe", "num_experts=1"},
    {"jamba",
     "intermediate_size=14336 max_position_embeddings=262144 num_experts=16 num_key_value_heads=8"},
    {"lfm2", "hidden_size=2560 intermediate_size=12288 max_position_embeddings=128000 "
             "num_key_value_heads=8"},
    {"lfm2_moe", "hidden_size=2048 intermediate_size=7168 max_position_embeddings=128000 "
                 "moe_intermediate_size=1792 num_experts=32 num_key_value_heads=8"},
    {"llama4_text",
     "head_dim=128 hidden_size=5120 intermediate_size=8192 intermediate_size_mlp=16384 "
     "max_position_embeddings=131072 num_attention_heads=40 num_experts=16 num_hidden_layers=48 "
     "num_key_value_heads=8"},
    {"mamba2", "expand=2 head_dim=64 num_heads=128 num_hidden_layers=64"},
    {"minimax_m2",
     "head_dim=128 hidden_size=3072 intermediate_size=1536 max_position_embeddings=196608 "
     "num_attention_heads=48 num_experts=256 num_hidden_layers=62 num_key_value_heads=8"},
    {"ministral3",
     "head_dim=128 intermediate_size=14336 max_position_embeddings=262144 num_hidden_layers=34 "
     "num_key_value_heads=8"},
    {"mistral", "intermediate_size=14336 max_position_embeddings=131072 num_key_value_heads=8"},
    {"mixtral",
     "intermediate_size=14336 max_position_embeddings=131072 num_experts=8 num_key_value_heads=8"},
    {"mpt", "d_model=2048 max_seq_len=2048 n_heads=16 n_layers=24"},
    {"nemotron", "hidden_size=6144 intermediate_size=24576 max_position_embeddings=4096 "
                 "num_attention_heads=48"},
    {"nemotron_h",
     "head_dim=128 intermediate_size=21504 mamba_head_dim=64 max_position_embeddings=4096 "
     "moe_intermediate_size=7688 moe_shared_expert_intermediate_size=7688 n_routed_experts=8 "
     "num_key_value_heads=8"},
    {"olmoe",
     "hidden_size=2048 intermediate_size=2048 max_position_embeddings=4096 num_attention_heads=16"
     " num_experts=64 num_hidden_layers=16"},
    {"phi", "hidden_size=2048 intermediate_size=8192 num_hidden_layers=24"},
    {"phi3", "hidden_size=3072 intermediate_size=8192 max_position_embeddings=4096"},
    {"phimoe",
     "intermediate_size=6400 max_position_embeddings=131072 num_experts=16 num_key_value_heads=8"},
    {"qwen2", "intermediate_size=22016 max_position_embeddings=32768 num_key_value_heads=32 "
              "sliding_window=4096"},
    {"qwen2_moe",
     "hidden_size=2048 intermediate_size=5632 max_position_embeddings=32768 "
     "moe_intermediate_size=1408 num_attention_heads=16 num_experts=60 num_hidden_layers=24 "
     "num_key_value_heads=16 shared_expert_intermediate_size=5632 sliding_window=4096"},
    {"qwen3",
     "head_dim=128 intermediate_size=22016 max_position_embeddings=32768 num_key_value_heads=32 "
     "sliding_window=4096"},
    {"qwen3_5_moe_text",
     "head_dim=256 hidden_size=2048 intermediate_size=null linear_conv_kernel_dim=4 "
     "linear_key_head_dim=128 linear_num_key_heads=16 linear_num_value_heads=32 "
     "linear_value_head_dim=128 max_position_embeddings=32768 moe_intermediate_size=512 "
     "num_attention_heads=16 num_experts=256 num_hidden_layers=40 num_key_value_heads=2 "
     "shared_expert_intermediate_size=512"},
    {"qwen3_5_text",
     "head_dim=256 intermediate_size=12288 linear_conv_kernel_dim=4 linear_key_head_dim=128 "
     "linear_num_key_heads=16 linear_num_value_heads=32 linear_value_head_dim=128 "
     "max_position_embeddings=32768 num_attention_heads=16 num_key_value_heads=4"},
    {"qwen3_moe",
     "hidden_size=2048 intermediate_size=6144 max_position_embeddings=32768 "
     "moe_intermediate_size=768 num_experts=128 num_hidden_layers=24 num_key_value_heads=4 "
     "sliding_window=4096"},
    {"qwen3_next",
     "head_dim=256 hidden_size=2048 intermediate_size=5632 linear_conv_kernel_dim=4 "
     "linear_key_head_dim=128 linear_num_key_heads=16 linear_num_value_heads=32 "
     "linear_value_head_dim=128 max_position_embeddings=32768 moe_intermediate_size=512 "
     "num_attention_heads=16 num_experts=512 num_hidden_layers=48 num_key_value_heads=2 "
     "shared_expert_intermediate_size=512"},
    {"seed_oss",
     "head_dim=128 intermediate_size=27648 max_position_embeddings=524288 num_attention_heads=80 "
     "num_hidden_layers=64 num_key_value_heads=8"},
    {"smollm3",
     "hidden_size=2048 max_position_embeddings=32768 num_attention_heads=16 num_hidden_layers=36 "
     "num_key_value_heads=4"},
    {"stablelm",
     "hidden_size=2560 intermediate_size=6912 max_position_embeddings=4096 num_key_value_heads=32"},
    {"starcoder2", "hidden_size=3072 intermediate_size=12288 max_position_embeddings=4096 "
                   "num_attention_heads=24 num_hidden_layers=30 num_key_value_heads=2"},
    {"t5", "d_ff=2048 d_kv=64 d_model=512 num_heads=8 num_layers=6"},
    {"umt5", "d_ff=1024 d_kv=64 d_model=512 num_heads=6 num_layers=8"},
};

static bool matches_any(struct wf_str word, const char *list)
{
    struct wf_escaped text = wf_name_escape(word);
    for (struct wf_str rest = wf_str_of(list); rest.bytes > 0;) {
        struct wf_str pattern = wf_str_take_until(&rest, ' ');
        char glob[64] = "";
        memcpy(glob, pattern.data, pattern.bytes);
        if (strchr(glob, '*') ? wf_glob_matches(glob, text.text, 0) : wf_str_equal(pattern, word))
            return true;
    }
    return false;
}

bool wf_is_without_effect(struct wf_str name)
{
    while (name.bytes > 0)
        if (matches_any(wf_str_take_until(&name, '.'), without_effect))
            return true;
    return false;
}

bool wf_is_shown_by_tensors(struct wf_str name)
{
    return matches_any(name, shown_by_tensors);
}

static const char *find_row(const struct row *rows, size_t count, struct wf_str model_type)
{
    for (size_t i = 0; i < count; i++)
        if (wf_is_among(model_type, rows[i].names))
            return rows[i].defaults;
    return NULL;
}

bool wf_has_defaults(struct wf_str model_type)
{
    return find_row(types, WF_COUNT(types), model_type) != NULL;
}

/* The text after NAME= in a list, which is empty if the name is not there. */
static struct wf_str find(const char *list, struct wf_str name)
{
    for (struct wf_str rest = wf_str_of(list ? list : ""); rest.bytes > 0;) {
        struct wf_str entry = wf_str_take_until(&rest, ' ');
        if (wf_str_equal(wf_str_take_until(&entry, '='), name))
            return entry;
    }
    return wf_str_of("");
}

static bool parse(struct wf_str text, struct wf_value *value)
{
    if (text.bytes == 0 || wf_str_is(text, "null"))
        return false;
    if (wf_str_is(text, "true") || wf_str_is(text, "false"))
        *value = (struct wf_value){WF_BOOL, .natural = wf_str_is(text, "true")};
    else if (wf_is_letter(text.data[0]))
        *value = (struct wf_value){WF_STRING, .string = text};
    else
        *value = (struct wf_value){WF_F64, .f64 = wf_strtod(text.data, NULL)};
    return true;
}

bool wf_default_of(struct wf_str model_type, struct wf_str name, struct wf_value *value)
{
    const char *own = find_row(types, WF_COUNT(types), model_type);
    struct wf_str text = find(own, name);
    if (text.bytes == 0 && own)
        text = find(of_most, name);
    return parse(text.bytes > 0 ? text : find(of_all, name), value);
}

bool wf_default_size_of(struct wf_str model_type, struct wf_str name, struct wf_value *value)
{
    struct wf_str text = find(find_row(sizes, WF_COUNT(sizes), model_type), name);
    return parse(text.bytes > 0 ? text : find(sizes_of_most, name), value);
}
