/* The rules are those of llama.cpp b9222. */
#include "core/convert/mixes.h"

#include "core/base/text.h"
#include "core/convert/gguf_name.h"
#include "core/dtypes/encode.h"

static const struct wf_mix mixes[WF_MIX_COUNT] = {
    {"BF16", 32, "BF16"},     {"F16", 1, "F16"},        {"F32", 0, "F32"},
    {"IQ4_NL", 25, "IQ4_NL"}, {"IQ4_XS", 30, "IQ4_XS"}, {"Q2_K", 10, "Q2_K"},
    {"Q3_K_L", 13, "Q3_K"},   {"Q3_K_M", 12, "Q3_K"},   {"Q3_K_S", 11, "Q3_K"},
    {"Q4_0", 2, "Q4_0"},      {"Q4_1", 3, "Q4_1"},      {"Q4_K_M", 15, "Q4_K"},
    {"Q4_K_S", 14, "Q4_K"},   {"Q5_0", 8, "Q5_0"},      {"Q5_1", 9, "Q5_1"},
    {"Q5_K_M", 17, "Q5_K"},   {"Q5_K_S", 16, "Q5_K"},   {"Q6_K", 18, "Q6_K"},
    {"Q8_0", 7, "Q8_0"},
};

enum kind {
    OTHER,
    HEAD, /* the output layer, or the embeddings if they are that too */
    V,    /* also where it is fused with K, or with Q and K */
    K,
    ATTENTION_OUTPUT,
    DOWN,
};

/* What may be true of a model, or of a tensor's place among those of its kind. */
enum trait {
    FALCON = 1 << 0,
    HAS_EXPERTS = 1 << 1,
    EIGHT_EXPERTS = 1 << 2,
    GROUPS_OF_FOUR = 1 << 3, /* four or more query heads share each K and V */
    IS_70B = 1 << 4,
    IMATRIX = 1 << 5,
    TIED = 1 << 6,
    FIRST_TWO = 1 << 7,
    FIRST_FOUR = 1 << 8,
    FIRST_SIXTEENTH = 1 << 9,
    FIRST_EIGHTH = 1 << 10,
    FAVOURED = 1 << 11, /* the first and last eighth, and every third between them */
    ODD_ROWS = 1 << 12, /* its rows are not whole blocks of the mix's own dtype */
};

/* The first row that fits counts. NULL for the mixes means all quantized ones. */
static const struct rule {
    enum kind kind;
    const char *mixes;
    const char *dtype;
    unsigned with;    /* traits that must all hold */
    unsigned without; /* traits of which none may hold */
} rules[] = {
    {HEAD, NULL, "Q8_0", .with = FALCON},
    {HEAD, NULL, "Q8_0", .with = ODD_ROWS},
    {HEAD, "Q8_0", .dtype = "Q8_0"},
    {HEAD, NULL, .dtype = "Q6_K"},

    {K, NULL, "Q8_0", .with = EIGHT_EXPERTS},
    {V, NULL, "Q8_0", .with = EIGHT_EXPERTS},
    {V, "Q4_K_M Q5_K_M", "Q6_K", .with = FAVOURED},
    {V, "Q2_K Q3_K_S Q3_K_M Q4_K_S Q4_K_M", "Q5_K", .with = IS_70B},
    {V, "Q2_K", "Q4_K", .with = GROUPS_OF_FOUR},
    {V, "Q2_K", .dtype = "Q3_K"},
    {V, "Q3_K_M", "Q5_K", .with = FIRST_TWO},
    {V, "Q3_K_M", .dtype = "Q4_K"},
    {V, "Q3_K_L", .dtype = "Q5_K"},
    {V, "Q4_K_S", "Q5_K", .with = FIRST_FOUR},
    {V, "IQ4_NL IQ4_XS", "Q5_K", .with = GROUPS_OF_FOUR},

    {ATTENTION_OUTPUT, "Q3_K_L", "Q4_K", .with = FALCON},
    {ATTENTION_OUTPUT, "Q2_K Q3_K_S Q3_K_M Q4_K_S Q4_K_M IQ4_NL IQ4_XS", "Q5_K", EIGHT_EXPERTS,
     FALCON},
    {ATTENTION_OUTPUT, "Q2_K", "Q3_K", .without = FALCON},
    {ATTENTION_OUTPUT, "Q3_K_M", "Q4_K", .without = FALCON},
    {ATTENTION_OUTPUT, "Q3_K_L", "Q5_K", .without = EIGHT_EXPERTS},

    {DOWN, "Q2_K", .dtype = "Q3_K"},
    {DOWN, "Q3_K_M", "Q5_K", .with = FIRST_SIXTEENTH},
    {DOWN, "Q3_K_M", "Q3_K", FALCON, FAVOURED},
    {DOWN, "Q3_K_M", .dtype = "Q4_K"},
    {DOWN, "Q3_K_L", "Q4_K", .with = FALCON},
    {DOWN, "Q3_K_L", .dtype = "Q5_K"},
    {DOWN, "Q4_K_M", "Q5_K", FALCON | FAVOURED, FIRST_SIXTEENTH},
    {DOWN, "Q4_K_M Q5_K_M", "Q6_K", .with = FAVOURED},
    {DOWN, "Q4_K_S", "Q5_K", FIRST_EIGHTH, FALCON},
    {DOWN, "IQ4_NL IQ4_XS", "Q5_K", FIRST_EIGHTH, IMATRIX},
    {DOWN, "Q4_0", "Q4_1", .with = FIRST_EIGHTH | IMATRIX},
    {DOWN, "Q5_0", "Q5_1", .with = FIRST_EIGHTH | IMATRIX},
};

/* For rows that are not whole blocks of 256. Those that are not even blocks of 32 become F16. */
static const char *const fallbacks[][2] = {{"Q2_K", "Q4_0"}, {"Q3_K", "Q4_0"},
                                           {"Q4_K", "Q5_0"}, {"Q5_K", "Q5_1"},
                                           {"Q6_K", "Q8_0"}, {"IQ4_XS", "IQ4_NL"}};

/* Parts of the names of matrices that are too small or too sensitive to be quantized. */
static const char *const spared[] = {
    "_norm.weight",
    "ffn_gate_inp.weight",
    "altup",
    "laurel",
    "per_layer_model_proj",
    "ssm_conv1d",
    "shortconv.conv.weight",
    "time_mix_first.",
    "time_mix_w0.",
    "time_mix_w1.",
    "time_mix_w2.",
    "time_mix_v0.",
    "time_mix_v1.",
    "time_mix_v2.",
    "time_mix_a0.",
    "time_mix_a1.",
    "time_mix_a2.",
    "time_mix_g1.",
    "time_mix_g2.",
    "time_mix_decay_w1.",
    "time_mix_decay_w2.",
    "time_mix_lerp_fused.",
    "attn_rel_b.weight",
    ".position_embd",
    "sam.pos_embd",
    "sam.neck.",
    "sam.net_",
    ".rel_pos",
    ".patch_embd",
    ".patch_merger",
};

const struct wf_mix *wf_mix_at(size_t index)
{
    return &mixes[index];
}

const struct wf_mix *wf_mix_find(struct wf_str name, struct wf_error *error)
{
    struct wf_name_list names = {0};
    for (size_t i = 0; i < WF_COUNT(mixes); i++) {
        if (wf_str_is_any_case(name, mixes[i].name))
            return &mixes[i];
        wf_name_list_add(&names, mixes[i].name);
    }
    wf_error_set(error, "expected one of %s", names.text);
    return NULL;
}

static bool is_writable(const struct wf_dtype *dtype)
{
    return wf_dtype_has_encoder(dtype) || strcmp(dtype->name, "F32") == 0;
}

const struct wf_dtype *wf_mix_find_dtype(struct wf_str name, struct wf_error *error)
{
    struct wf_name_list names = {0};
    const struct wf_dtype *dtype;
    for (size_t i = 0; (dtype = wf_dtype_at(i)); i++)
        if (wf_str_is_any_case(name, dtype->name) && is_writable(dtype))
            return dtype;
    for (size_t i = 0; (dtype = wf_dtype_at(i)); i++)
        if (is_writable(dtype))
            wf_name_list_add(&names, dtype->name);
    wf_error_set(error, "expected one of the types %s", names.text);
    return NULL;
}

static const struct wf_dtype *dtype_named(const char *name)
{
    struct wf_error never;
    return wf_mix_find_dtype(wf_str_of(name), &never);
}

/* The key ARCHITECTURE.NAME, or its first element if it has one for each layer. */
static uint64_t number_of(const struct wf_model *gguf, const char *name, uint64_t fallback)
{
    char key[2 * WF_NAME_MAX_BYTES];
    uint32_t index;
    (void)wf_snprintf(key, sizeof key, "%s.%s", WF_ESCAPED(gguf->architecture), name);
    if (!wf_model_find_key(gguf, key, &index))
        return fallback;
    struct wf_value value = gguf->keys[index]->value;
    struct wf_array layers = value.type == WF_ARRAY ? value.array : (struct wf_array){0};
    wf_array_take(&layers, &value);
    uint64_t number;
    return wf_value_as_natural(&value, &number) ? number : fallback;
}

static enum kind kind_of(struct wf_str name, bool is_tied)
{
    bool is_embedding =
        wf_str_is(name, "token_embd.weight") || wf_str_is(name, "per_layer_token_embd.weight");
    if (wf_str_is(name, "output.weight") || (is_embedding && is_tied))
        return HEAD;
    if (wf_str_contains(name, "attn_v.weight") || wf_str_contains(name, "attn_qkv.weight") ||
        wf_str_contains(name, "attn_kv_b.weight"))
        return V;
    if (wf_str_contains(name, "attn_k.weight"))
        return K;
    if (wf_str_contains(name, "attn_output.weight"))
        return ATTENTION_OUTPUT;
    return wf_str_contains(name, "ffn_down") ? DOWN : OTHER;
}

struct wf_mixer wf_mixer_of(const struct wf_model *gguf, const struct wf_mix *mix, bool has_imatrix)
{
    struct wf_mixer mixer = {mix, .layers = number_of(gguf, "block_count", 0)};
    struct wf_str architecture = gguf->architecture;
    uint64_t experts = number_of(gguf, "expert_count", 0);
    uint64_t heads = number_of(gguf, "attention.head_count", 0);
    uint64_t kv_heads = number_of(gguf, "attention.head_count_kv", heads);
    bool is_70b = mixer.layers == 80
                      ? wf_str_is(architecture, "qwen2") || wf_str_is(architecture, "olmo") ||
                            wf_str_is(architecture, "deci") ||
                            (wf_str_is(architecture, "llama") && heads != kv_heads)
                      : mixer.layers == 68 && wf_str_is(architecture, "jais2");
    mixer.traits = (wf_str_is(architecture, "falcon") ? FALCON : 0) |
                   (experts > 1 ? HAS_EXPERTS : 0) | (experts == 8 ? EIGHT_EXPERTS : 0) |
                   (kv_heads > 0 && heads / kv_heads >= 4 ? GROUPS_OF_FOUR : 0) |
                   (is_70b ? IS_70B : 0) | (has_imatrix ? IMATRIX : 0) |
                   (wf_model_find_tensor(gguf, "output.weight", &(uint32_t){0}) ? 0 : TIED);
    for (uint32_t i = 0; i < gguf->tensor_count; i++)
        mixer.values += kind_of(gguf->tensors[i]->name.unique, false) == V;
    return mixer;
}

/* The N of blk.N., or -1. */
static int64_t layer_of(const struct wf_tensor *tensor)
{
    const char *stack;
    struct wf_str name = tensor->name.unique;
    uint32_t layer = wf_gguf_name_take_layer(&name, &stack);
    return layer == WF_NO_NUMBER || *stack ? -1 : (int64_t)layer;
}

int wf_mix_compare(const void *a, const void *b)
{
    const struct wf_tensor *first = *(const struct wf_tensor *const *)a;
    const struct wf_tensor *second = *(const struct wf_tensor *const *)b;
    int64_t order = layer_of(first) - layer_of(second);
    return order != 0 ? (order > 0) - (order < 0) : strcmp(first->name.shown, second->name.shown);
}

bool wf_mix_applies_to(const struct wf_tensor *tensor)
{
    struct wf_str name = tensor->name.unique;
    bool applies = tensor->rank >= 2 && tensor->elements > tensor->shape[tensor->rank - 1] &&
                   wf_str_ends_with(name, "weight") && !wf_str_is(name, "position_embd.weight") &&
                   !wf_str_is(name, "token_types.weight");
    for (size_t i = 0; applies && i < WF_COUNT(spared); i++)
        applies = !wf_str_contains(name, spared[i]);
    return applies;
}

static unsigned traits_of_place(uint64_t place, uint64_t count)
{
    bool is_favoured = place < count / 8 || place >= 7 * count / 8 || (place - count / 8) % 3 == 2;
    return (place < 2 ? FIRST_TWO : 0) | (place < 4 ? FIRST_FOUR : 0) |
           (place < count / 16 ? FIRST_SIXTEENTH : 0) | (place < count / 8 ? FIRST_EIGHTH : 0) |
           (is_favoured ? FAVOURED : 0);
}

static bool lists(const char *names, const char *name)
{
    for (struct wf_str rest = wf_str_of(names ? names : name); rest.bytes > 0;)
        if (wf_str_is(wf_str_take_until(&rest, ' '), name))
            return true;
    return false;
}

static const struct wf_dtype *apply_rules(struct wf_mixer *mixer, const struct wf_tensor *tensor,
                                          const struct wf_dtype *usual)
{
    enum kind kind = kind_of(tensor->name.unique, mixer->traits & TIED);
    unsigned traits = mixer->traits;
    if (kind == V)
        traits |= traits_of_place(mixer->values_seen++, mixer->values);
    else if (kind == DOWN) /* with experts, a layer has several, so counting them would not do */
        traits |= traits_of_place(
            traits & HAS_EXPERTS ? (uint64_t)layer_of(tensor) : mixer->downs_seen++, mixer->layers);
    if (tensor->shape[tensor->rank - 1] % usual->block_elements != 0)
        traits |= ODD_ROWS;
    for (const struct rule *rule = rules; rule < rules + WF_COUNT(rules); rule++)
        if (rule->kind == kind && (traits & (rule->with | rule->without)) == rule->with &&
            lists(rule->mixes, mixer->mix->name))
            return dtype_named(rule->dtype);
    return usual;
}

const struct wf_dtype *wf_mixer_choose(struct wf_mixer *mixer, const struct wf_tensor *tensor,
                                       const struct wf_dtype *wanted)
{
    const struct wf_dtype *dtype = dtype_named(mixer->mix->dtype);
    if (dtype->number != WF_NUMBER_QUANTIZED)
        return dtype;
    dtype = wanted ? wanted : apply_rules(mixer, tensor, dtype);
    uint64_t columns = tensor->shape[tensor->rank - 1];
    for (size_t i = 0; columns % dtype->block_elements != 0 && i < WF_COUNT(fallbacks); i++)
        if (strcmp(dtype->name, fallbacks[i][0]) == 0)
            dtype = dtype_named(fallbacks[i][1]);
    return columns % dtype->block_elements == 0 ? dtype : dtype_named("F16");
}
