#include "core/combine/lora/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

/* The first that fits counts. */
static const struct wf_spelling spellings[] = {
    /* PEFT, and diffusers today. A state dict that was saved by hand keeps the adapter's name. */
    {".lora_A.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora_B.weight", WF_ROLE_UP, ".weight", false},
    {".lora_A.default.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora_B.default.weight", WF_ROLE_UP, ".weight", false},
    {".lora_B.bias", WF_ROLE_ADDEND, ".bias", false},
    {".lora_embedding_A", WF_ROLE_DOWN, ".weight", true},
    {".lora_embedding_B", WF_ROLE_UP, ".weight", true},
    {".lora_magnitude_vector", WF_ROLE_MAGNITUDE, ".weight", false},
    {".lora_magnitude_vector.weight", WF_ROLE_MAGNITUDE, ".weight", false},
    {".base_layer.weight", WF_ROLE_COPY, ".weight", false},
    {".base_layer.bias", WF_ROLE_WHOLE, ".bias", false},
    /* Older diffusers. */
    {".lora.down.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora.up.weight", WF_ROLE_UP, ".weight", false},
    {"_lora.down.weight", WF_ROLE_DOWN, ".weight", false},
    {"_lora.up.weight", WF_ROLE_UP, ".weight", false},
    {".lora_linear_layer.down.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora_linear_layer.up.weight", WF_ROLE_UP, ".weight", false},
    /* kohya. */
    {".lora_down.weight", WF_ROLE_DOWN, ".weight", false},
    {".lora_up.weight", WF_ROLE_UP, ".weight", false},
    {".alpha", WF_ROLE_ALPHA, ".weight", false},
    {".dora_scale", WF_ROLE_MAGNITUDE, ".weight", false},
    /* GGUF. */
    {".weight.lora_a", WF_ROLE_DOWN, ".weight", false},
    {".weight.lora_b", WF_ROLE_UP, ".weight", false},
};

const struct wf_spelling *wf_spelling_take(struct wf_str *name)
{
    for (size_t i = 0; i < WF_COUNT(spellings); i++)
        if (wf_str_strip_suffix(name, spellings[i].suffix))
            return &spellings[i];
    return NULL;
}

/*
 * A tensor's loose name is what all its spellings have in common. Its dots are underscores, as
 * kohya has them. It lacks the wrappers and components that come first, but for the number of a
 * further text encoder. And a UNet's modules have diffusers' names, not Stability's.
 */
static const char *const wrappers[] = {
    "model_",           "language_model_", "transformer_",
    "backbone_",        "gpt_neox_",       "bert_",
    "roberta_",         "distilbert_",     "unet_",
    "diffusion_model_", "lora_unet_",      "lora_transformer_",
    "lora_te_",         "lora_te1_",       "lora_te",
    "text_encoder_",    "cond_stage_",     "conditioner_embedders_0_",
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

/* The text has room for what the synonyms and a block's name may add. */
struct loose_name {
    char text[2 * WF_MAX_TARGET_BYTES];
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
    for (*index = 0; isdigit((unsigned char)**text) && *index < 1000; ++*text)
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

static const char *skip_wrappers(const char *name)
{
    for (size_t i = 0; i < WF_COUNT(wrappers);)
        i = take(&name, wrappers[i]) ? 0 : i + 1;
    return name;
}

/* `name` has at most WF_MAX_TARGET_BYTES. */
static struct wf_str loosen(const struct wf_targets *targets, struct wf_str name,
                            struct loose_name *loose)
{
    char *text = loose->text;
    for (size_t i = 0; i < name.bytes; i++)
        text[i] = name.data[i] == '.' ? '_' : name.data[i];
    text[name.bytes] = '\0';
    splice(text, (size_t)(skip_wrappers(text) - text), "");
    for (size_t i = 0; i < WF_COUNT(synonyms); i++) {
        char *found = strstr(text, synonyms[i].from);
        if (found)
            splice(found, strlen(synonyms[i].from), synonyms[i].to);
    }
    rename_unet_layer(text, targets->layers_per_block);
    return wf_str_of(text);
}

static unsigned layers_per_block(const struct wf_model *model)
{
    const struct wf_value *value = wf_model_value(model, "unet.config.layers_per_block");
    value = value ? value : wf_model_value(model, "config.layers_per_block");
    uint64_t layers;
    return value && wf_value_as_natural(value, &layers) && layers < 1000 ? (unsigned)layers : 2;
}

/* The map has this value for a loose name that several tensors share. */
static struct wf_tensor several;

static bool add_target(struct wf_targets *targets, struct wf_tensor *tensor)
{
    struct wf_str name = tensor->name.unique;
    if (tensor->part_of || name.bytes == 0 || name.bytes > WF_MAX_TARGET_BYTES ||
        memchr(name.data, '\0', name.bytes))
        return true;
    struct loose_name room;
    struct wf_str loose = loosen(targets, name, &room);
    loose.data = wf_arena_copy(&targets->arena, loose.data, loose.bytes);
    return loose.data && wf_map_put(&targets->exact, name, tensor) &&
           wf_map_put(&targets->loose, loose,
                      wf_map_get(&targets->loose, loose) ? &several : tensor);
}

bool wf_targets_open(struct wf_targets *targets, const struct wf_model *model,
                     struct wf_error *error)
{
    *targets = (struct wf_targets){.layers_per_block = layers_per_block(model)};
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!add_target(targets, model->tensors[i]))
            return wf_fail_memory(error);
    return true;
}

void wf_targets_close(struct wf_targets *targets)
{
    wf_map_free(&targets->exact);
    wf_map_free(&targets->loose);
    wf_arena_free(&targets->arena);
}

const struct wf_tensor *wf_targets_find(const struct wf_targets *targets, const char *name,
                                        struct wf_error *error)
{
    struct loose_name room;
    const struct wf_tensor *found = wf_map_get(&targets->exact, wf_str_of(name));
    if (!found && strlen(name) <= WF_MAX_TARGET_BYTES)
        found = wf_map_get(&targets->loose, loosen(targets, wf_str_of(name), &room));
    if (found && found != &several)
        return found;
    if (found)
        wf_error_set(error, "%s could be any of several tensors of the base", name);
    else if (strcmp(name, "lm_head.weight") == 0 || strcmp(name, "output.weight") == 0)
        wf_error_set(error,
                     "the base has no tensor %s; if that is tied to the embeddings, it "
                     "cannot be changed alone",
                     name);
    else
        wf_error_set(error, "the base has no tensor %s", name);
    return NULL;
}
