#include "core/combine/lora/settings.h"

#include "core/base/regex.h"
#include "core/base/text.h"
#include "core/combine/lora/keys.h"
#include "core/combine/lora/patterns.h"
#include "core/json/keys.h"

#include <inttypes.h>
#include <math.h>

/* These two are PEFT's. */
#define DEFAULT_ALPHA 8
#define DEFAULT_RANK 8

/* Each setting is tried on each module. */
#define MAX_SETTINGS 1000

struct setting {
    struct wf_str component; /* "unet." in diffusers' files; else empty */
    struct wf_str name;
    const struct wf_key *key;
};

/* They say how it was trained, or what the tensors tell anyway. */
static const char harmless[] =
    "astra_config auto_mapping base_model_name_or_path bias corda_config eva_config "
    "exclude_modules inference_mode init_weights layers_pattern layers_to_transform loftq_config "
    "lora_bias lora_dropout lora_dtype lora_ga_config lorap_emb_lr lorap_lr_ratio megatron_config "
    "megatron_core merge_weights peft_version qalora_group_size r revision runtime_config "
    "target_modules task_type";

/* peft.c reads these, and only from adapter_config.json. */
static const char lists[] =
    "modules_to_save target_parameters token_indices trainable_token_indices";

static const char switches[] = "ensure_weight_tying fan_in_fan_out use_dora use_rslora";

/* The other ways to start, such as PiSSA, take their first product out of the base. */
static const char plain_starts[] = "eva gaussian mica nora orthogonal";

static const struct {
    const char *name;
    const char *cause;
} refusals[] = {
    {"alora_invocation_tokens", "it acts only after certain tokens"},
    {"arrow_config", "it routes each token among several adapters"},
    {"enable_lora", "it adapts parts of a fused matrix"},
    {"kasa_config", "it was trained on a truncated base"},
    {"layer_replication", "it repeats layers of the base"},
    {"use_bdlora", "its matrices are block-diagonal"},
    {"use_qalora", "it pools its inputs"},
};

static bool check_setting(const struct setting *setting, struct wf_error *error)
{
    const struct wf_value *value = &setting->key->value;
    struct wf_str name = setting->name;
    struct wf_str text = value->type == WF_STRING ? value->string : wf_str_of("unknown");
    if (wf_str_is(name, "lora_alpha"))
        return isfinite(wf_number_of(value)) || wf_fail(error, "lora_alpha is not a finite number");
    /* New versions of PEFT write each new setting out, also where it is not used. */
    if (wf_is_off(value) || wf_is_among(name, harmless) ||
        (setting->component.bytes == 0 && wf_is_among(name, lists)))
        return true;
    if (wf_str_is(name, "peft_type"))
        return wf_is_among(text, "LORA TRAINABLE_TOKENS") ||
               wf_fail(error, "not a plain LoRA: its peft_type is %s", WF_ESCAPED(text));
    if (wf_str_is(name, "init_lora_weights"))
        return value->type == WF_BOOL || wf_is_among(text, plain_starts) ||
               wf_fail(error,
                       "not a plain sum: with init_lora_weights %s, it was trained on a "
                       "base that PEFT had changed; have PEFT convert it to a plain LoRA",
                       WF_ESCAPED(text));
    if (wf_is_among(name, "alpha_pattern rank_pattern"))
        return value->type == WF_JSON || wf_fail(error, "%s is not an object", WF_ESCAPED(name));
    if (wf_is_among(name, switches))
        return value->type == WF_BOOL ||
               wf_fail(error, "%s is neither true nor false", WF_ESCAPED(name));
    for (size_t i = 0; i < WF_COUNT(refusals); i++)
        if (wf_str_is(name, refusals[i].name))
            return wf_fail(error, "not a plain sum: with %s, %s", refusals[i].name,
                           refusals[i].cause);
    return wf_fail(error, "the setting %s is not known, and may change how it merges",
                   WF_ESCAPED(name));
}

bool wf_settings_are_in_config(const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->key_count; i++)
        if (wf_str_starts_with(model->keys[i]->name.stored, WF_ADAPTER_CONFIG))
            return true;
    return false;
}

struct settings {
    struct wf_model *header; /* has the members of diffusers' JSON as keys */
    struct setting items[MAX_SETTINGS];
    size_t count;
};

/* Of two with one name the later counts, as in Python. */
static void add_setting(struct settings *settings, struct setting setting)
{
    for (struct setting *old = settings->items; old < settings->items + settings->count; old++)
        if (wf_str_equal(old->key->name.stored, setting.key->name.stored)) {
            *old = setting.key->sequence >= old->key->sequence ? setting : *old;
            return;
        }
    settings->items[settings->count++] = setting;
}

static bool list_settings(struct settings *settings, const struct wf_model *model,
                          const char *prefix, struct wf_error *error)
{
    for (uint32_t i = 0, listed = 0; i < model->key_count; i++) {
        struct wf_str name = model->keys[i]->name.stored;
        if (!wf_str_starts_with(name, prefix))
            continue;
        if (++listed > MAX_SETTINGS)
            return wf_fail(error, "more settings than the limit of %d", MAX_SETTINGS);
        name = (struct wf_str){name.data + strlen(prefix), name.bytes - strlen(prefix)};
        const char *dot = *prefix ? NULL : memrchr(name.data, '.', name.bytes);
        size_t lead = dot ? (size_t)(dot + 1 - name.data) : 0;
        add_setting(settings, (struct setting){{name.data, lead},
                                               {name.data + lead, name.bytes - lead},
                                               model->keys[i]});
    }
    return true;
}

static bool add_member(const struct wf_json *member, void *header, struct wf_error *error)
{
    return wf_json_add_key(header, wf_json_name(member), member, error);
}

/* Close `settings->header` also if this fails. */
static bool load_settings(struct settings *settings, const struct wf_model *model,
                          struct wf_error *error)
{
    const struct wf_value *json = wf_model_value(model, "lora_adapter_metadata");
    if (wf_settings_are_in_config(model) || !json)
        return list_settings(settings, model, WF_ADAPTER_CONFIG, error);
    if (json->type != WF_STRING)
        return wf_fail(error, "lora_adapter_metadata is not a string");
    settings->header = wf_model_new(error);
    return settings->header &&
           (wf_json_parse_members(json->string, add_member, settings->header, error) ||
            wf_fail_in(error, "lora_adapter_metadata")) &&
           list_settings(settings, settings->header, "", error);
}

/* The converter writes into the adapter's folder, where the config tells what it has dropped. */
static bool check_conversion(const struct wf_model *model, double alpha, struct wf_error *error)
{
    static const char *const dropped[] = {WF_ADAPTER_CONFIG "use_rslora",
                                          WF_ADAPTER_CONFIG "alpha_pattern"};
    double trained = wf_number_of(wf_model_value(model, WF_ADAPTER_CONFIG "lora_alpha"));
    for (size_t i = 0; i < WF_COUNT(dropped); i++)
        if ((double)(float)trained == alpha && !wf_is_off(wf_model_value(model, dropped[i])))
            return wf_fail(error,
                           "the adapter_config.json beside it has %s, which llama.cpp's converter "
                           "drops; name the folder's adapter_model file",
                           dropped[i] + strlen(WF_ADAPTER_CONFIG));
    return true;
}

static bool check_gguf(const struct wf_model *model, struct wf_error *error)
{
    static const char known[] =
        "adapter.type adapter.lora.alpha adapter.lora.task_name adapter.lora.prompt_prefix";
    if (!wf_str_is(wf_text_of(wf_model_value(model, "adapter.type")), "lora"))
        return wf_fail(error, "not a LoRA adapter: its adapter.type is not lora");
    for (uint32_t i = 0; i < model->key_count; i++) {
        const struct wf_name *name = &model->keys[i]->name;
        if (wf_str_starts_with(name->stored, "adapter.alora."))
            return wf_fail(error, "not a plain sum: with %s, %s", name->shown, refusals[0].cause);
        if (wf_str_starts_with(name->stored, "adapter.") && !wf_is_among(name->stored, known))
            return wf_fail(error, "the key %s is not known, and may change how it merges",
                           name->shown);
    }
    const struct wf_value *alpha = wf_model_value(model, "adapter.lora.alpha");
    if (alpha && !isfinite(wf_number_of(alpha)))
        return wf_fail(error, "adapter.lora.alpha is not a finite number");
    return check_conversion(model, wf_number_of(alpha), error);
}

/* To llama.cpp, an alpha of 0 means no scaling. */
static void apply_gguf(struct wf_adapter *adapter)
{
    double alpha = wf_number_of(wf_model_value(adapter->model, "adapter.lora.alpha"));
    for (struct wf_change *change = adapter->changes; change; change = change->next)
        if (isfinite(alpha) && alpha != 0)
            change->alpha = alpha;
}

/* The config of mlx-lm has all the options of its training, and only the scale bears on a merge. */
static bool apply_mlx(struct wf_adapter *adapter, struct wf_error *error)
{
    const struct wf_model *model = adapter->model;
    const struct wf_json *parameters;
    if (!wf_object_of(wf_model_value(model, WF_ADAPTER_CONFIG "lora_parameters"), &adapter->arena,
                      &parameters, error))
        return false;
    double scale = wf_json_number(wf_json_get(parameters, "scale"));
    if (!isfinite(scale))
        return wf_fail(error, "its scale is not known without an adapter_config.json beside it "
                              "that has a number for lora_parameters.scale");
    const struct wf_json *alpha = wf_json_get(parameters, "alpha");
    if (alpha && wf_json_number(alpha) != wf_json_number(wf_json_get(parameters, "rank")) &&
        !wf_model_value(model, WF_ADAPTER_CONFIG "fine_tune_type"))
        return wf_fail(error, "its lora_parameters have an alpha, which early versions of mlx-lm "
                              "apply and later ones ignore; leave only the true scale there");
    for (struct wf_change *change = adapter->changes; change; change = change->next)
        change->alpha = scale * (double)change->rank;
    return true;
}

bool wf_settings_check(const struct wf_adapter *adapter, struct wf_error *error)
{
    if (adapter->library == WF_LIBRARY_GGUF)
        return check_gguf(adapter->model, error);
    if (adapter->library == WF_LIBRARY_MLX)
        return !wf_str_is(
                   wf_text_of(wf_model_value(adapter->model, WF_ADAPTER_CONFIG "fine_tune_type")),
                   "full") ||
               wf_fail(error, "not a LoRA adapter: its fine_tune_type is full");
    struct settings settings = {0};
    bool ok = load_settings(&settings, adapter->model, error);
    /* Another kind of adapter has many settings that are unknown here, but its kind says most. */
    for (int is_kind = 1; is_kind >= 0; is_kind--)
        for (size_t i = 0; ok && i < settings.count; i++)
            if (wf_str_is(settings.items[i].name, "peft_type") == is_kind)
                ok = check_setting(&settings.items[i], error);
    wf_model_close(settings.header);
    return ok;
}

static bool take_alpha(struct wf_change *change, double alpha, struct wf_error *error)
{
    (void)error;
    change->alpha = alpha;
    change->has_stated_alpha = true;
    return true;
}

/* The factors of a parameter hold those of all its experts, and only the rank tells how many. */
static bool take_rank(struct wf_change *change, double rank, struct wf_error *error)
{
    uint64_t total = change->tensors[WF_ROLE_DOWN]->shape[0];
    if (!(rank >= 1 && rank <= (double)total) || total % (uint64_t)rank != 0)
        return wf_fail(error, "%s has %" PRIu64 " rows, which is no multiple of its rank of %g",
                       change->tensors[WF_ROLE_DOWN]->name.shown, total, rank);
    change->rank = (uint64_t)rank;
    change->experts = total / change->rank;
    change->layout = change->experts > 1 ? WF_LAYOUT_INTERLEAVED : WF_LAYOUT_USUAL;
    return true;
}

static bool apply_ranks(struct wf_adapter *adapter, uint64_t *budget, struct wf_error *error)
{
    const struct wf_value *rank = wf_model_value(adapter->model, WF_ADAPTER_CONFIG "r");
    const struct wf_value *patterns =
        wf_model_value(adapter->model, WF_ADAPTER_CONFIG "rank_pattern");
    bool has_parameters = false;
    for (struct wf_change *change = adapter->changes; change; change = change->next) {
        change->is_matched = !change->is_parameter;
        has_parameters |= change->is_parameter;
    }
    if (has_parameters && patterns && patterns->type == WF_JSON &&
        !wf_patterns_apply(adapter, wf_str_of(""), patterns->string, take_rank, budget, error))
        return wf_fail_in(error, "rank_pattern");
    for (struct wf_change *change = adapter->changes; change; change = change->next) {
        if (!change->is_matched &&
            !take_rank(change, rank ? wf_number_of(rank) : DEFAULT_RANK, error))
            return false;
        change->is_matched = false;
    }
    return true;
}

static void apply_setting(struct wf_change *change, const struct setting *setting)
{
    if (!change->has_settings)
        change->alpha = DEFAULT_ALPHA;
    change->has_settings = true;
    if (wf_str_is(setting->name, "lora_alpha"))
        take_alpha(change, wf_number_of(&setting->key->value), NULL);
    else if (wf_str_is(setting->name, "use_rslora"))
        change->is_rank_stabilized = !wf_is_off(&setting->key->value);
    else if (wf_str_is(setting->name, "use_dora"))
        change->uses_dora = !wf_is_off(&setting->key->value);
    else if (wf_str_is(setting->name, "fan_in_fan_out"))
        change->fan_in_fan_out = !wf_is_off(&setting->key->value);
}

static bool check_change(const struct wf_change *change, struct wf_error *error)
{
    if (!change->has_settings)
        return true;
    if (change->tensors[WF_ROLE_ALPHA])
        return wf_fail(error, "%s has an alpha both as a tensor and as a setting", change->module);
    return change->uses_dora == (change->tensors[WF_ROLE_MAGNITUDE] != NULL) ||
           wf_fail(error, "use_dora is %s, but %s has %s magnitude vector",
                   change->uses_dora ? "true" : "false", change->module,
                   change->uses_dora ? "no" : "a");
}

static bool apply_settings(struct wf_adapter *adapter, const struct settings *settings,
                           struct wf_error *error)
{
    for (struct wf_change *change = adapter->changes; change; change = change->next) {
        for (size_t i = 0; i < settings->count; i++)
            if (wf_module_in(change, settings->items[i].component))
                apply_setting(change, &settings->items[i]);
        if (!check_change(change, error))
            return false;
    }
    uint64_t budget = WF_REGEX_BUDGET;
    if (!apply_ranks(adapter, &budget, error))
        return false;
    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];
        if (wf_str_is(setting->name, "alpha_pattern") && !wf_is_off(&setting->key->value) &&
            !wf_patterns_apply(adapter, setting->component, setting->key->value.string, take_alpha,
                               &budget, error))
            return wf_fail_in(error, "alpha_pattern");
    }
    return true;
}

bool wf_settings_apply(struct wf_adapter *adapter, struct wf_error *error)
{
    if (adapter->library == WF_LIBRARY_MLX)
        return apply_mlx(adapter, error);
    if (adapter->library == WF_LIBRARY_GGUF) {
        apply_gguf(adapter);
        return true;
    }
    struct settings settings = {0};
    bool ok = load_settings(&settings, adapter->model, error) &&
              apply_settings(adapter, &settings, error);
    wf_model_close(settings.header);
    return ok;
}
