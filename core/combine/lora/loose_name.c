#include "core/combine/lora/loose_name.h"

#include "core/base/text.h"

#include <stdio.h>

static const char *const wrappers[] = {
    "model_",
    "language_model_",
    "transformer_",
    "backbone_",
    "gpt_neox_",
    "bert_",
    "roberta_",
    "deberta_",
    "distilbert_",
    "unet_",
    "diffusion_model_",
    "lora_unet_",
    "lora_transformer_",
    "lora_te_",
    "lora_te1_",
    "lora_te",
    "text_encoder_",
    "cond_stage_",
    "conditioner_embedders_0_",
};

static const struct {
    const char *from;
    const char *to;
} synonyms[] = {
    {"text_model_", ""}, /* which transformers 5 leaves out */
    {"_processor_", "_"},
    {"_to_out_0_", "_to_out_"},
    {"self_attn_to_q_", "self_attn_q_proj_"},
    {"self_attn_to_k_", "self_attn_k_proj_"},
    {"self_attn_to_v_", "self_attn_v_proj_"},
    {"self_attn_to_out_", "self_attn_out_proj_"},
    {"_in_layers_2_", "_conv1_"},
    {"_out_layers_3_", "_conv2_"},
    {"_emb_layers_1_", "_time_emb_proj_"},
    {"_skip_connection_", "_conv_shortcut_"},
    {"input_blocks_0_0_", "conv_in_"},
    {"middle_block_0_", "mid_block_resnets_0_"},
    {"middle_block_1_", "mid_block_attentions_0_"},
    {"middle_block_2_", "mid_block_resnets_1_"},
    {"time_embed_0_", "time_embedding_linear_1_"},
    {"time_embed_2_", "time_embedding_linear_2_"},
    {"label_emb_0_0_", "add_embedding_linear_1_"},
    {"label_emb_0_2_", "add_embedding_linear_2_"},
};

static void splice(char *at, size_t bytes, const char *text)
{
    memmove(at + strlen(text), at + bytes, strlen(at + bytes) + 1);
    memcpy(at, text, strlen(text));
}

static bool take(const char **text, const char *prefix)
{
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;
    *text += found ? strlen(prefix) : 0;
    return found;
}

/* A small number and the underscore after it. */
static bool take_index(const char **text, unsigned *index)
{
    const char *start = *text;
    for (*index = 0; wf_is_digit(**text) && *index < 1000; ++*text)
        *index = 10 * *index + (unsigned)(**text - '0');
    return *text > start && take(text, "_");
}

/*
 * Stability numbers a UNet's layers straight through, and diffusers by block. With two layers and
 * a sampler to a block, input_blocks_4_1 is down_blocks_1_attentions_0.
 */
static void rename_unet_layer(char *name, unsigned layers_per_block)
{
    const char *rest = name;
    unsigned layer, part;
    if (take(&rest, "out_2_")) {
        splice(name, (size_t)(rest - name), "conv_out_");
        return;
    }
    bool is_down = take(&rest, "input_blocks_");
    if (!(is_down || take(&rest, "output_blocks_")) || !take_index(&rest, &layer) ||
        !take_index(&rest, &part) || layer < is_down)
        return;

    const char *side = is_down ? "down" : "up";
    unsigned block = (layer - is_down) / (layers_per_block + 1);
    char prefix[64];
    if (is_down ? take(&rest, "op_") : part > 0 && take(&rest, "conv_"))
        snprintf(prefix, sizeof prefix, "%s_blocks_%u_%ssamplers_0_conv_", side, block, side);
    else if (part < 2)
        snprintf(prefix, sizeof prefix, "%s_blocks_%u_%s_%u_", side, block,
                 part ? "attentions" : "resnets", (layer - is_down) % (layers_per_block + 1));
    else
        return;
    splice(name, (size_t)(rest - name), prefix);
}

static const char *skip_wrappers(const char *name, const char *own)
{
    for (size_t i = 0; i <= WF_COUNT(wrappers);) {
        const char *wrapper = i < WF_COUNT(wrappers) ? wrappers[i] : own;
        i = *wrapper && take(&name, wrapper) ? 0 : i + 1;
    }
    return name;
}

static void copy_with_underscores(char *to, struct wf_str from)
{
    for (size_t i = 0; i < from.bytes; i++)
        to[i] = from.data[i] == '.' || from.data[i] == '-' ? '_' : from.data[i];
    to[from.bytes] = '\0';
}

struct wf_str wf_loosen(const struct wf_loosening *loosening, struct wf_str name,
                        struct wf_loose_name *loose)
{
    char *text = loose->text;
    copy_with_underscores(text, name);
    if (!wf_str_ends_with(name, ".weight") && !wf_str_ends_with(name, ".bias"))
        splice(text + name.bytes, 0, "_weight");
    splice(text, (size_t)(skip_wrappers(text, loosening->wrapper) - text), "");
    for (size_t i = 0; i < WF_COUNT(synonyms); i++) {
        char *found = strstr(text, synonyms[i].from);
        if (found)
            splice(found, strlen(synonyms[i].from), synonyms[i].to);
    }
    rename_unet_layer(text, loosening->layers_per_block);
    return wf_str_of(text);
}

struct wf_loosening wf_loosening_of(const struct wf_model *model)
{
    struct wf_loosening loosening = {.layers_per_block = 2};
    const struct wf_value *value = wf_model_value(model, "unet.config.layers_per_block");
    value = value ? value : wf_model_value(model, "config.layers_per_block");
    uint64_t layers;
    if (value && wf_value_as_natural(value, &layers) && layers < 1000)
        loosening.layers_per_block = (unsigned)layers;

    struct wf_str type = model->architecture;
    type = wf_str_starts_with(type, "vit_") ? wf_str_of("vit") : type;
    if (type.bytes > 0 && type.bytes + sizeof "_" <= sizeof loosening.wrapper) {
        copy_with_underscores(loosening.wrapper, type);
        loosening.wrapper[type.bytes] = '_';
    }
    return loosening;
}
