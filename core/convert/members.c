#include "core/convert/members.h"

#include "core/base/text.h"
#include "core/convert/defaults.h"
#include "core/convert/names.h"
#include "core/json/keys.h"

#include <math.h>

#define MAX_LAYERS 10000

/* Older and newer spellings, and the one that is used. A name that ends in a dot is a prefix. */
static const char *const spellings[][2] = {
    {"rope_parameters.full_attention.", "rope_scaling."},
    {"rope_parameters.sliding_attention.rope_theta", "rope_local_base_freq"},
    {"rope_parameters.", "rope_scaling."},
    {"rope_scaling.rope_theta", "rope_theta"},
    {"rope_scaling.partial_rotary_factor", "partial_rotary_factor"},
    {"rope_scaling.type", "rope_scaling.rope_type"},
    {"original_max_position_embeddings", "rope_scaling.original_max_position_embeddings"},
    {"rotary_pct", "partial_rotary_factor"},
    {"rotary_emb_base", "rope_theta"},
    {"_sliding_window_pattern", "sliding_window_pattern"},
    {"num_local_experts", "num_experts"},
    {"n_embed", "hidden_size"},
};

/* Names that the configs of some model types also take. */
static const struct {
    const char *types, *name, *own_name;
} aliases[] = {
    {"bloom gpt2 gpt_bigcode", "num_attention_heads", "n_head"},
    {"bloom gpt2 gpt_bigcode", "num_hidden_layers", "n_layer"},
    {"mpt", "num_attention_heads", "n_heads"},
};

/* Other words for one value. */
static const char *const synonyms[][2] = {
    {"swish", "silu"},
    {"gelu_new", "gelu_pytorch_tanh"},
    {"gelu_fast", "gelu_pytorch_tanh"},
    {"su", "longrope"},
    {"mrope", "default"},
    {"attention", "full_attention"},
    {"mamba", "linear_attention"},
};

/* MPT's attn_config is a part of its one config, and has no model_type of its own. */
struct wf_str wf_take_section(struct wf_str *name)
{
    struct wf_str section = {name->data, 0};
    for (struct wf_str rest = *name; wf_str_contains(rest, ".");) {
        struct wf_str step = wf_str_take_until(&rest, '.');
        if (wf_str_ends_with(step, "config") && !wf_str_is(step, "attn_config"))
            section.bytes = (size_t)(rest.data - section.data);
    }
    *name = wf_str_from(*name, section.bytes);
    return section;
}

const struct wf_value *wf_members_find(const struct wf_members *members, struct wf_str section,
                                       const char *name)
{
    char whole[2 * WF_NAME_MAX_BYTES];
    (void)wf_snprintf(whole, sizeof whole, "%.*s%s", (int)section.bytes, section.data, name);
    return wf_settings_find(&members->list, wf_str_of(whole));
}

struct wf_str wf_members_type(const struct wf_members *members, struct wf_str section)
{
    const struct wf_value *type = wf_members_find(members, section, "model_type");
    return type && type->type == WF_STRING ? type->string : wf_str_of("");
}

static double stated_number(const struct wf_members *members, struct wf_str section,
                            const char *name)
{
    return wf_as_real(wf_members_find(members, section, name));
}

/* transformers works these two out from other members. */
static double computed_default(const struct wf_members *members, struct wf_str section,
                               struct wf_str name)
{
    const char *original = "rope_scaling.original_max_position_embeddings";
    double context = stated_number(members, section, "max_position_embeddings");
    struct wf_value usual;
    if (isnan(context) && wf_default_size_of(wf_members_type(members, section),
                                             wf_str_of("max_position_embeddings"), &usual))
        context = usual.f64;
    if (wf_str_is(name, original))
        return context;
    if (!wf_str_is(name, "rope_scaling.attention_factor"))
        return NAN;
    double trained = stated_number(members, section, original);
    double factor = stated_number(members, section, "rope_scaling.factor");
    factor = fmax(isnan(factor) ? context / trained : factor, 1);
    return wf_members_find(members, section, "rope_scaling.long_factor")
               ? sqrt(1 + log(factor) / log(trained))
               : 1 + 0.1 * log(factor);
}

bool wf_members_default(const struct wf_members *members, struct wf_str name,
                        struct wf_value *value)
{
    struct wf_str section = wf_take_section(&name);
    if (wf_default_of(wf_members_type(members, section), name, value))
        return true;
    *value = (struct wf_value){WF_F64, .f64 = computed_default(members, section, name)};
    return isfinite(value->f64);
}

double wf_members_number(const struct wf_members *members, struct wf_str section, const char *name)
{
    const struct wf_value *stated = wf_members_find(members, section, name);
    struct wf_value usual;
    if (stated)
        return wf_as_real(stated);
    return wf_default_of(wf_members_type(members, section), wf_str_of(name), &usual)
               ? wf_as_real(&usual)
               : NAN;
}

/* Adds SECTION START REST. */
static void add(struct wf_members *members, struct wf_str section, const char *start,
                struct wf_str rest, struct wf_value value)
{
    const char *name = wf_arena_printf(&members->scratch->arena, "%.*s%s%.*s", (int)section.bytes,
                                       section.data, start, (int)rest.bytes, rest.data);
    if (name)
        wf_settings_add(&members->list, wf_str_of(name), value);
    else
        members->list.items.failed = true;
}

struct wf_str wf_member_word(struct wf_str word)
{
    for (size_t i = 0; i < WF_COUNT(synonyms); i++)
        if (wf_str_is(word, synonyms[i][0]))
            return wf_str_of(synonyms[i][1]);
    return word;
}

static struct wf_value respell_value(struct wf_members *members, struct wf_value value)
{
    if (value.type == WF_STRING)
        return wf_text_value(wf_member_word(value.string));
    if (value.type != WF_ARRAY || value.array.type != WF_STRING)
        return value;
    struct wf_buffer bytes = {0};
    struct wf_array rest = value.array;
    for (struct wf_value element; wf_array_take(&rest, &element);) {
        element = respell_value(members, element);
        wf_value_encode(&bytes, &element);
    }
    const void *kept = wf_arena_copy(&members->scratch->arena, bytes.data, bytes.bytes);
    if (kept && !bytes.failed)
        value = wf_value_array(WF_STRING, value.array.count, kept, bytes.bytes);
    else
        members->list.items.failed = true;
    wf_buffer_free(&bytes);
    return value;
}

/* A few values only spell out that there is no such thing. */
static bool means_none(struct wf_str name, struct wf_value value)
{
    struct wf_value low, high;
    if (wf_str_is(name, "position_embedding_type"))
        return value.type == WF_STRING && wf_str_is(value.string, "nope");
    if (!wf_str_is(name, "time_step_limit") || value.type != WF_ARRAY ||
        !wf_array_take(&value.array, &low) || !wf_array_take(&value.array, &high))
        return false;
    if (high.type == WF_JSON) /* transformers writes {"__float__": "Infinity"} */
        return wf_str_is(low.string, "0.0") && wf_str_contains(high.string, "Infinity");
    return wf_as_real(&low) == 0 && wf_as_real(&high) == INFINITY;
}

struct wf_str wf_member_name(struct wf_str name, struct wf_member_spelling *room)
{
    unsigned turn = 0;
    for (size_t i = 0; i < WF_COUNT(spellings) && name.bytes < sizeof room->text[0] / 2; i++) {
        struct wf_str rest = name;
        if (!wf_str_strip_prefix(&rest, spellings[i][0]) ||
            (rest.bytes > 0 && !wf_str_ends_with(wf_str_of(spellings[i][0]), ".")))
            continue;
        (void)wf_snprintf(room->text[turn], sizeof room->text[0], "%s%.*s", spellings[i][1],
                          (int)rest.bytes, rest.data);
        name = wf_str_of(room->text[turn]);
        turn = !turn;
    }
    return name;
}

static void add_member(struct wf_members *members, struct wf_str name, struct wf_value value)
{
    struct wf_str section = wf_take_section(&name);
    struct wf_member_spelling room;
    name = wf_member_name(name, &room);
    if (means_none(name, value))
        value = (struct wf_value){WF_JSON, .string = wf_str_of("null")};
    bool is_type = wf_str_is(name, "model_type");
    add(members, section, "", name, is_type ? value : respell_value(members, value));
}

/* The first configs of Gemma say "gelu", and transformers knows what they mean. */
static void add_member_of(struct wf_members *members, struct wf_str type, struct wf_str name,
                          struct wf_value value)
{
    for (size_t i = 0; i < WF_COUNT(aliases); i++)
        if (wf_str_is(name, aliases[i].name) && wf_is_among(type, aliases[i].types))
            name = wf_str_of(aliases[i].own_name);
    if (wf_str_is(type, "gemma") && value.type == WF_STRING && wf_str_is(value.string, "gelu"))
        value.string = wf_str_of("gelu_pytorch_tanh");
    add_member(members, name, value);
}

static bool is_special_id(struct wf_str name)
{
    return wf_str_is(name, "bos_token_id") || wf_str_is(name, "eos_token_id") ||
           wf_str_is(name, "pad_token_id");
}

/* A pipeline has a config for each component, whose keys begin with COMPONENT.config. */
static void add_keys(struct wf_members *members, const struct wf_model *model, bool as_text_model)
{
    for (int is_inner = 1; is_inner >= 0; is_inner--) {
        struct wf_setting_list inner = members->list;
        members->list = (struct wf_setting_list){.items.failed = inner.items.failed};
        wf_settings_sort(&inner);
        for (uint32_t i = 0; i < model->key_count; i++) {
            struct wf_str name = model->keys[i]->name.stored;
            if (!wf_str_strip_prefix(&name, "config.") && !wf_str_contains(name, ".config."))
                continue;
            if (is_inner == (as_text_model && wf_str_strip_prefix(&name, "text_config.")) &&
                !wf_is_without_effect(name) && !is_special_id(name) &&
                !wf_settings_find(&inner, name))
                add_member_of(members, model->architecture, name, model->keys[i]->value);
        }
        wf_buffer_add(&members->list.items, inner.items.data, inner.items.bytes);
        wf_buffer_free(&inner.items);
    }
    wf_settings_sort(&members->list);
}

/* Older configs give a period, or the first layer with a window, in place of layer_types. */
static void add_layer_types(struct wf_members *members, struct wf_str section)
{
    double layers = stated_number(members, section, "num_hidden_layers");
    double interval = wf_members_number(members, section, "full_attention_interval");
    double period = wf_members_number(members, section, "sliding_window_pattern");
    double first = stated_number(members, section, "use_sliding_window") == 1
                       ? wf_members_number(members, section, "max_window_layers")
                       : NAN;
    const char *other = interval >= 1 ? "linear_attention" : "sliding_attention";
    period = interval >= 1 ? interval : period;
    if (wf_members_find(members, section, "layer_types") ||
        !(layers >= 1 && layers <= MAX_LAYERS) || !(period >= 1 || first >= 0))
        return;
    struct wf_buffer bytes = {0};
    for (int i = 0; i < (int)layers; i++) {
        bool is_full = period >= 1 ? fmod(i + 1, period) == 0 : i < first;
        struct wf_value type = wf_text_value(wf_str_of(is_full ? "full_attention" : other));
        wf_value_encode(&bytes, &type);
    }
    const void *kept = wf_arena_copy(&members->scratch->arena, bytes.data, bytes.bytes);
    if (kept && !bytes.failed)
        add(members, section, "layer_types", wf_str_of(""),
            wf_value_array(WF_STRING, (uint64_t)layers, kept, bytes.bytes));
    else
        members->list.items.failed = true;
    wf_buffer_free(&bytes);
    wf_settings_sort(&members->list);
}

static bool load_gguf(struct wf_members *members, const struct wf_model *model,
                      const struct wf_decoder *decoder)
{
    struct wf_model *scratch = members->scratch;
    struct wf_buffer text = {0};
    struct wf_buffer assumed = {0};
    const struct wf_json *config =
        wf_names_config(model, decoder, "float32", &text, &assumed, &members->gap)
            ? wf_json_parse((struct wf_str){text.data, text.bytes}, &scratch->arena, &members->gap)
            : NULL;
    wf_buffer_free(&text);
    wf_buffer_free(&assumed);
    members->exists =
        config && wf_json_add_keys(scratch, wf_str_of("config"), config, &members->gap);
    if (!members->exists || !wf_names_check_keys(model, &members->gap))
        return !wf_is_fatal(&members->gap);
    members->gap = (struct wf_error){0};
    return true;
}

bool wf_members_load(struct wf_members *members, const struct wf_model *model,
                     const struct wf_decoder *decoder, bool as_text_model, struct wf_error *error)
{
    *members = (struct wf_members){
        .exists = model->config || wf_model_value(model, "config._class_name"),
        .is_gguf = wf_goes_by_keys(model, model->config != NULL),
        .scratch = wf_model_new(error),
    };
    if (!members->scratch)
        return false;
    if (members->is_gguf && !load_gguf(members, model, decoder)) {
        *error = members->gap;
        return false;
    }
    if (members->exists)
        add_keys(members, members->is_gguf ? members->scratch : model, as_text_model);
    /* Phi-3's own member overrides the one among its rotary parameters, even if it is left out. */
    if (!members->is_gguf && model->config && wf_str_is(model->architecture, "phi3") &&
        !wf_json_get(model->config, "original_max_position_embeddings")) {
        add_member(members, wf_str_of("original_max_position_embeddings"),
                   (struct wf_value){WF_U64, .natural = 4096});
        wf_settings_sort(&members->list);
    }
    add_layer_types(members, wf_str_of(""));
    add_layer_types(members, wf_str_of("text_config."));
    return !members->list.items.failed || wf_fail_memory(error);
}

void wf_members_free(struct wf_members *members)
{
    wf_buffer_free(&members->list.items);
    wf_model_close(members->scratch);
}
