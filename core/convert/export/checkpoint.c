#include "core/convert/export/checkpoint.h"

#include "core/base/text.h"
#include "core/convert/defaults.h"
#include "core/convert/gguf_name.h"

/* Types that compute for a text what the language model within them does. */
#define WRAPPERS "gemma3 gemma4 lfm2_vl llama4 llava mistral3 qwen3_5 qwen3_5_moe"

/* What precedes a module depends on the class that saved it, and transformers loads any of them. */
#define ROOTS "backbone bert gpt_neox language_model model transformer"

/* The parts of those wrappers that are for images and sounds. */
#define TOWERS                                                                                     \
    "audio_tower embed_audio embed_vision multi_modal_projector vision_model vision_tower visual"

static const char *const spare_names[] = {
    /* Buffers that older versions of transformers saved. */
    "*.rotary_emb.inv_freq",
    "*.attn.bias",
    "*.attention.bias",
    "*.masked_bias",
    "embeddings.position_ids",
    /* Scales for quantized activations. */
    "*.[qkv]_scale",
    "*.kv_scale",
    "*.input_scale",
    "*.output_scale",
    /* The heads that BERT was trained with, and T5's further names for its embeddings. */
    "pooler.*",
    "cls.predictions.*",
    "cls.seq_relationship.*",
    "??coder.embed_tokens.weight",
    /* Layers that only guess tokens ahead. */
    "mtp[._]*",
};

static struct wf_str without_root(struct wf_str name)
{
    for (struct wf_str rest = name; wf_is_among(wf_str_take_until(&rest, '.'), ROOTS);)
        name = rest;
    return name;
}

/* Of two tensors with one such name, the second is left over. */
static bool add_tensor(struct wf_checkpoint *checkpoint, const struct wf_tensor *tensor)
{
    struct wf_str name = without_root(tensor->name.unique);
    const char *ending = wf_str_strip_suffix(&name, "LayerNorm.gamma")  ? "weight"
                         : wf_str_strip_suffix(&name, "LayerNorm.beta") ? "bias"
                                                                        : NULL;
    if (ending) {
        const char *renamed = wf_arena_printf(&checkpoint->arena, "%.*sLayerNorm.%s",
                                              (int)name.bytes, name.data, ending);
        if (!renamed)
            return false;
        name = wf_str_of(renamed);
    }
    return wf_map_get(&checkpoint->tensors, name) ||
           wf_map_put(&checkpoint->tensors, name, (void *)tensor);
}

/* Versions of transformers differ in which of two spellings they follow. */
static bool check_spellings(const struct wf_members *members, struct wf_error *error)
{
    const struct wf_setting *items = (const void *)members->list.items.data;
    for (size_t i = 1; i < members->list.items.bytes / sizeof *items; i++)
        if (wf_str_equal(items[i].name, items[i - 1].name) &&
            !wf_str_contains(items[i].name, "config.") &&
            !wf_mean_the_same(&items[i].value, &items[i - 1].value))
            return wf_fail(error, "the config has two values for %s, under different names",
                           WF_ESCAPED(items[i].name));
    return true;
}

static struct wf_str type_of(const struct wf_json *config)
{
    return wf_json_string(wf_json_get(config, "model_type"));
}

bool wf_checkpoint_open(struct wf_checkpoint *checkpoint, const struct wf_model *model,
                        struct wf_error *error)
{
    const struct wf_json *inner = wf_json_get(model->config, "text_config");
    bool is_wrapped = wf_is_among(type_of(model->config), WRAPPERS) && type_of(inner).bytes > 0;
    *checkpoint = (struct wf_checkpoint){model, .config = is_wrapped ? inner : model->config};
    checkpoint->type = type_of(checkpoint->config);
    checkpoint->class_name =
        wf_json_string(wf_json_first(wf_json_get(model->config, "architectures")));
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!model->tensors[i]->part_of && !add_tensor(checkpoint, model->tensors[i]))
            return wf_fail_memory(error);
    return wf_members_load(&checkpoint->members, model, NULL, is_wrapped, error) &&
           check_spellings(&checkpoint->members, error);
}

void wf_checkpoint_close(struct wf_checkpoint *checkpoint)
{
    wf_members_free(&checkpoint->members);
    wf_map_free(&checkpoint->tensors);
    wf_arena_free(&checkpoint->arena);
}

const struct wf_tensor *wf_checkpoint_find(const struct wf_checkpoint *checkpoint, const char *name)
{
    return wf_map_get(&checkpoint->tensors, without_root(wf_str_of(name)));
}

bool wf_checkpoint_can_spare(const struct wf_checkpoint *checkpoint, const struct wf_tensor *tensor,
                             uint32_t layers)
{
    if (tensor->part_of)
        return true;
    struct wf_str name = without_root(wf_str_of(tensor->name.shown));
    for (size_t i = 0; i < WF_COUNT(spare_names); i++)
        if (wf_glob_matches(spare_names[i], name.data, 0))
            return true;
    uint32_t layer = wf_name_take_layer(&name, "layers.");
    if (layer == WF_NO_NUMBER)
        return checkpoint->config != checkpoint->model->config &&
               wf_is_among(wf_str_take_until(&name, '.'), TOWERS);
    struct wf_str ahead = wf_str_of("num_nextn_predict_layers");
    return layer >= layers && layer - layers < wf_as_real(wf_checkpoint_stated(checkpoint, ahead));
}

/* Newer configs of Gemma 4 have global_head_dim as per_layer_config.N.head_dim, and so on. */
static const struct wf_value *find_per_layer(const struct wf_members *members, struct wf_str name)
{
    const char *ending = wf_str_is(name, "global_head_dim")              ? ".head_dim"
                         : wf_str_is(name, "num_global_key_value_heads") ? ".num_key_value_heads"
                                                                         : NULL;
    const struct wf_setting *items = (const void *)members->list.items.data;
    for (size_t i = 0; ending && i < members->list.items.bytes / sizeof *items; i++)
        if (wf_str_starts_with(items[i].name, "per_layer_config.") &&
            wf_str_ends_with(items[i].name, ending))
            return &items[i].value;
    return NULL;
}

const struct wf_value *wf_checkpoint_stated(const struct wf_checkpoint *checkpoint,
                                            struct wf_str name)
{
    struct wf_member_spelling room;
    const struct wf_value *value =
        wf_settings_find(&checkpoint->members.list, wf_member_name(name, &room));
    return value ? value : find_per_layer(&checkpoint->members, name);
}

/* A type's own scaling is the default of the whole object, and not of each member. */
static bool has_own_scaling(const struct wf_checkpoint *checkpoint)
{
    return wf_json_first(wf_json_get(checkpoint->config, "rope_scaling")) ||
           wf_json_first(wf_json_get(checkpoint->config, "rope_parameters"));
}

bool wf_checkpoint_default(const struct wf_checkpoint *checkpoint, struct wf_str name,
                           struct wf_value *value)
{
    struct wf_member_spelling room;
    name = wf_member_name(name, &room);
    bool is_replaced = wf_str_starts_with(name, "rope_scaling.") && has_own_scaling(checkpoint);
    struct wf_str type = is_replaced ? wf_str_of("") : checkpoint->type;
    return wf_default_of(type, name, value) || wf_default_size_of(type, name, value) ||
           (is_replaced && wf_str_is(name, "rope_scaling.attention_factor") &&
            wf_members_default(&checkpoint->members, name, value));
}
