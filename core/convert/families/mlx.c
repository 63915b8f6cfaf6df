/* What the `sanitize` of each of mlx-lm's models does to a checkpoint, undone. */
#include "core/convert/families/common.h"

/* clang-format off */
/* MLX stacks the experts of a layer. */
#define EXPERTS(module, gate, up, down) \
    {module ".switch_mlp.gate_proj", module ".experts.#." gate, {{WF_UNSTACK}}}, \
    {module ".switch_mlp.up_proj", module ".experts.#." up, {{WF_UNSTACK}}}, \
    {module ".switch_mlp.down_proj", module ".experts.#." down, {{WF_UNSTACK}}}

/* It has the channels of a convolution last. */
#define CONVOLUTION(module) {module ".weight", module ".weight", {{WF_TRANSPOSE}}}

#define WITHOUT_ONE(norm) {norm, norm, {{WF_SUBTRACT_ONE}}}
/* clang-format on */

static const struct wf_rule expert_rules[] = {
    EXPERTS("mlp", "gate_proj", "up_proj", "down_proj"),
    {0},
};

static const struct wf_rule mixtral_rules[] = {
    EXPERTS("block_sparse_moe", "w1", "w3", "w2"),
    {0},
};

static const struct wf_rule latent_attention_rules[] = {
    {"self_attn.embed_q", "@_k_b_rows", {{WF_TRANSPOSE}}},
    {"_k_b_rows self_attn.unembed_out",
     "self_attn.kv_b_proj",
     {{WF_JOIN, "1", "*, v_head_dim"},
      {WF_RESHAPE, "*, kv_lora_rank", "num_attention_heads, *, kv_lora_rank"}}},
    {0},
};

/* config.json has the values. These are missing if it does not. */
static const struct wf_config_field latent_attention_fields[] = {
    {"kv_lora_rank", "$.config.kv_lora_rank"},
    {"num_attention_heads", "$.config.num_attention_heads"},
    {"v_head_dim", "$.config.v_head_dim"},
    {0},
};

static const struct wf_rule granite_rules[] = {
    {"block_sparse_moe.switch_mlp.gate_proj block_sparse_moe.switch_mlp.up_proj",
     "block_sparse_moe.input_linear",
     {{WF_JOIN, "1"}}},
    {"block_sparse_moe.switch_mlp.down_proj", "block_sparse_moe.output_linear"},
    {"mlp.gate_proj mlp.up_proj", "shared_mlp.input_linear", {{WF_JOIN, "1"}}},
    {"mlp.down_proj", "shared_mlp.output_linear"},
    CONVOLUTION("mamba.conv1d"),
    {0},
};

static const struct wf_rule jamba_rules[] = {
    EXPERTS("feed_forward", "gate_proj", "up_proj", "down_proj"),
    CONVOLUTION("mamba.conv1d"),
    {0},
};

static const struct wf_rule lfm2_rules[] = {
    EXPERTS("feed_forward", "w1", "w3", "w2"),
    {"feed_forward.gate_proj", "feed_forward.w1"},
    {"feed_forward.down_proj", "feed_forward.w2"},
    {"feed_forward.up_proj", "feed_forward.w3"},
    CONVOLUTION("conv.conv"),
    {0},
};

static const struct wf_rule mamba_rules[] = {
    {"mixer.switch_mlp.fc1", "mixer.experts.#.up_proj", {{WF_UNSTACK}}},
    {"mixer.switch_mlp.fc2", "mixer.experts.#.down_proj", {{WF_UNSTACK}}},
    CONVOLUTION("mixer.conv1d"),
    {0},
};

/* These norms multiply by 1 + weight, and MLX stores that sum. */
static const struct wf_rule qwen3_next_rules[] = {
    WITHOUT_ONE("input_layernorm"),
    WITHOUT_ONE("post_attention_layernorm"),
    WITHOUT_ONE("self_attn.q_norm"),
    WITHOUT_ONE("self_attn.k_norm"),
    {"/model.norm", "model.norm", {{WF_SUBTRACT_ONE}}},
    CONVOLUTION("linear_attn.conv1d"),
    {0},
};

static const struct wf_rule qwen3_5_rules[] = {
    {"/language_model.model.embed_tokens", "model.language_model.embed_tokens"},
    {"/language_model.model.norm", "model.language_model.norm", {{WF_SUBTRACT_ONE}}},
    {"/language_model.lm_head", "lm_head"},
    {"mlp.switch_mlp.gate_proj.weight mlp.switch_mlp.up_proj.weight",
     "mlp.experts.gate_up_proj",
     {{WF_JOIN, "1"}}},
    {"mlp.switch_mlp.down_proj.weight", "mlp.experts.down_proj"},
    {0},
};

static const struct wf_rule gemma4_rules[] = {
    {"experts.switch_glu.gate_proj.weight experts.switch_glu.up_proj.weight",
     "experts.gate_up_proj",
     {{WF_JOIN, "1"}}},
    {"experts.switch_glu.down_proj.weight", "experts.down_proj"},
    {0},
};

static const struct wf_rule gpt_oss_rules[] = {
    {"mlp.experts.gate_proj.weight mlp.experts.up_proj.weight",
     "mlp.experts.gate_up_proj",
     {{WF_JOIN, "*"}, {WF_TRANSPOSE}}},
    {"mlp.experts.gate_proj.bias mlp.experts.up_proj.bias",
     "mlp.experts.gate_up_proj_bias",
     {{WF_JOIN, "*"}}},
    {"mlp.experts.down_proj.weight", "mlp.experts.down_proj", {{WF_TRANSPOSE}}},
    {"mlp.experts.down_proj.bias", "mlp.experts.down_proj_bias"},
    {0},
};

static const struct wf_rule gpt2_rules[] = {
    {"/model.wte", "transformer.wte"},
    {"/model.wpe", "transformer.wpe"},
    {"/model.ln_f", "transformer.ln_f"},
    {"attn.c_attn", "attn.c_attn", {{WF_TRANSPOSE}}},
    {"attn.c_proj", "attn.c_proj", {{WF_TRANSPOSE}}},
    {"mlp.c_fc", "mlp.c_fc", {{WF_TRANSPOSE}}},
    {"mlp.c_proj", "mlp.c_proj", {{WF_TRANSPOSE}}},
    {0},
};

static const struct wf_rule gptj_rules[] = {
    {"/model.wte", "transformer.wte"},
    {"/model.ln_f", "transformer.ln_f"},
    {"/lm_head", "lm_head"},
    {0},
};

static const struct wf_rule gpt_neox_rules[] = {
    {"/model.embed_in", "gpt_neox.embed_in"},
    {"/model.final_layer_norm", "gpt_neox.final_layer_norm"},
    {"/model.embed_out", "embed_out"},
    {0},
};

#define LAYERS "model.layers."

/*
 * Among the types that are missing here, MLX multiplies Falcon-H1's scales into its weights, drops
 * the router's bias of ERNIE, and drops or rearranges every vision tower.
 */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma): long lists of types are joined from parts */
static const struct wf_mlx_family families[] = {
    {"bitnet cohere cohere2 ernie4_5 exaone exaone4 gemma gemma2 gemma3_text glm glm4 gpt_bigcode "
     "granite helium hunyuan_v1_dense internlm2 internlm3 iquestcoder llama mimo minicpm3 "
     "ministral3 mistral nanbeige nemotron nemotron-nas olmo2 olmo3 openelm phi phi3 phi3small "
     "qwen qwen2 qwen3 seed_oss smollm3 stablelm starcoder2 telechat3 xverse youtu_llm "},
    {"afmoe deepseek deepseek_v2 dots1 glm4_moe mellum olmoe qwen2_moe qwen3_moe solar_open ",
     LAYERS,
     {.rules = {expert_rules}}},
    {"minimax_m2 mixtral phimoe ", LAYERS, {.rules = {mixtral_rules}}},
    {"deepseek_v3 deepseek_v32 glm4_moe_lite glm_moe_dsa joyai_llm_flash kimi_k2 ",
     LAYERS,
     {.rules = {latent_attention_rules, expert_rules}, .fields = {latent_attention_fields}}},
    {"granitemoe granitemoehybrid ", LAYERS, {.rules = {granite_rules}}},
    {"jamba ", LAYERS, {.rules = {jamba_rules}}},
    {"lfm2 lfm2_moe ", LAYERS, {.rules = {lfm2_rules}}},
    {"falcon_mamba mamba mamba2 nemotron_h ",
     "backbone.layers.",
     {.rules = {mamba_rules}, .layers = "backbone.layers."}},
    {"qwen3_next ", LAYERS, {.rules = {qwen3_next_rules, expert_rules}}},
    {"qwen3_5 qwen3_5_moe ",
     "language_model.model.layers.",
     {.rules = {qwen3_5_rules, qwen3_next_rules}, .layers = "model.language_model.layers."}},
    {"gemma4_text ", LAYERS, {.rules = {gemma4_rules}}},
    {"gpt_oss ", LAYERS, {.rules = {gpt_oss_rules}}},
    {"gpt2 ", "model.h.", {.rules = {gpt2_rules}, .layers = "transformer.h."}},
    {"gptj ", "model.h.", {.rules = {gptj_rules}, .layers = "transformer.h."}},
    {"gpt_neox ", "model.h.", {.rules = {gpt_neox_rules}, .layers = "gpt_neox.layers."}},
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

const struct wf_mlx_family *wf_mlx_family_find(struct wf_str model_type)
{
    for (size_t i = 0; i < WF_COUNT(families); i++)
        for (struct wf_str types = wf_str_of(families[i].model_types); types.bytes > 0;)
            if (wf_str_equal(wf_str_take_until(&types, ' '), model_type))
                return &families[i];
    return NULL;
}
