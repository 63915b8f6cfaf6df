#include "core/combine/lora/settings.h"

#include "core/base/regex.h"
#include "core/combine/lora/spelling.h"
#include "core/json/keys.h"

#include <math.h>

#define CONFIG "adapter_config."
#define DEFAULT_ALPHA 8 /* PEFT's */

/* Each setting is tried on each module. */
#define MAX_SETTINGS 1000
#define MAX_PATTERN_BYTES 1024
#define PATH_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.^"
#define PATTERN_COST 2000 /* of compiling one, in steps of matching */

struct setting {
    struct wf_str component; /* "unet." in diffusers' files; else empty */
    struct wf_str name;
    const struct wf_key *key;
};

/* They say how it was trained, or what the tensors tell anyway. */
static const char *const harmless[] = {
    "astra_config",
    "auto_mapping",
    "base_model_name_or_path",
    "bias",
    "corda_config",
    "ensure_weight_tying",
    "eva_config",
    "exclude_modules",
    "inference_mode",
    "layers_pattern",
    "layers_to_transform",
    "loftq_config",
    "lora_bias",
    "lora_dropout",
    "lora_ga_config",
    "megatron_config",
    "megatron_core",
    "merge_weights",
    "modules_to_save",
    "peft_version",
    "qalora_group_size",
    "r",
    "rank_pattern",
    "revision",
    "runtime_config",
    "target_modules",
    "task_type",
};

static const char *const switches[] = {"fan_in_fan_out", "use_dora", "use_rslora"};

/* The other ways to start, such as PiSSA, take their first product out of the base. */
static const char *const plain_starts[] = {"eva", "gaussian", "mica", "nora", "orthogonal"};

static const struct {
    const char *name;
    const char *cause;
} refusals[] = {
    {"alora_invocation_tokens", "it acts only after certain tokens"},
    {"arrow_config", "it routes each token among several adapters"},
    {"enable_lora", "it adapts parts of a fused matrix"},
    {"kasa_config", "it was trained on a truncated base"},
    {"layer_replication", "it repeats layers of the base"},
    {"target_parameters", "it adapts bare parameters, such as stacked experts"},
    {"trainable_token_indices", "it replaces single tokens"},
    {"use_bdlora", "its matrices are block-diagonal"},
    {"use_qalora", "it pools its inputs"},
};

static bool is_among(struct wf_str name, const char *const *names, size_t count)
{
    while (count-- > 0)
        if (wf_str_is(name, names[count]))
            return true;
    return false;
}

/* New versions of PEFT write each new setting out, also where it is not used. */
static bool is_off(const struct wf_value *value)
{
    if (value->type == WF_JSON)
        return wf_str_is(value->string, "null") || wf_str_is(value->string, "{}");
    return value->type == WF_ARRAY ? value->array.count == 0
                                   : value->type == WF_BOOL && !value->natural;
}

static bool is_text(const struct wf_value *value, const char *text)
{
    return value && value->type == WF_STRING && wf_str_is(value->string, text);
}

static double number_of(const struct wf_value *value)
{
    uint64_t natural;
    if (wf_value_as_natural(value, &natural))
        return (double)natural;
    if (value->type == WF_F32 || value->type == WF_F64)
        return value->type == WF_F32 ? value->f32 : value->f64;
    return wf_type_is_signed(value->type) ? (double)value->integer : NAN;
}

static bool check_setting(const struct setting *setting, struct wf_error *error)
{
    const struct wf_value *value = &setting->key->value;
    struct wf_str name = setting->name;
    struct wf_str text = value->type == WF_STRING ? value->string : wf_str_of("unknown");
    if (wf_str_is(name, "lora_alpha"))
        return isfinite(number_of(value)) || wf_fail(error, "lora_alpha is not a finite number");
    if (is_off(value) || is_among(name, harmless, WF_COUNT(harmless)))
        return true;
    if (wf_str_is(name, "peft_type"))
        return is_text(value, "LORA") ||
               wf_fail(error, "not a plain LoRA: its peft_type is %s", WF_ESCAPED(text));
    if (wf_str_is(name, "init_lora_weights"))
        return value->type == WF_BOOL || is_among(text, plain_starts, WF_COUNT(plain_starts)) ||
               wf_fail(error,
                       "not a plain sum: with init_lora_weights %s, it was trained on a "
                       "base that had been changed",
                       WF_ESCAPED(text));
    if (wf_str_is(name, "alpha_pattern"))
        return value->type == WF_JSON || wf_fail(error, "alpha_pattern is not an object");
    if (is_among(name, switches, WF_COUNT(switches)))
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
        if (wf_str_starts_with(model->keys[i]->name.stored, CONFIG))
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
        return list_settings(settings, model, CONFIG, error);
    if (json->type != WF_STRING)
        return wf_fail(error, "lora_adapter_metadata is not a string");
    settings->header = wf_model_new(error);
    return settings->header &&
           (wf_json_parse_members(json->string, add_member, settings->header, error) ||
            wf_fail_in(error, "lora_adapter_metadata")) &&
           list_settings(settings, settings->header, "", error);
}

static bool check_gguf(const struct wf_model *model, struct wf_error *error)
{
    static const char *const known[] = {"adapter.type", "adapter.lora.alpha",
                                        "adapter.lora.task_name", "adapter.lora.prompt_prefix"};
    if (!is_text(wf_model_value(model, "adapter.type"), "lora"))
        return wf_fail(error, "not a LoRA adapter: its adapter.type is not lora");
    for (uint32_t i = 0; i < model->key_count; i++) {
        const struct wf_name *name = &model->keys[i]->name;
        if (wf_str_starts_with(name->stored, "adapter.alora."))
            return wf_fail(error, "not a plain sum: with %s, %s", name->shown, refusals[0].cause);
        if (wf_str_starts_with(name->stored, "adapter.") &&
            !is_among(name->stored, known, WF_COUNT(known)))
            return wf_fail(error, "the key %s is not known, and may change how it merges",
                           name->shown);
    }
    const struct wf_value *alpha = wf_model_value(model, "adapter.lora.alpha");
    return !alpha || isfinite(number_of(alpha)) ||
           wf_fail(error, "adapter.lora.alpha is not a finite number");
}

bool wf_settings_check(const struct wf_adapter *adapter, struct wf_error *error)
{
    if (adapter->is_gguf)
        return check_gguf(adapter->model, error);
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

/* The name of the change's module within the component, or NULL if it lies outside. */
static const char *module_in(const struct wf_change *change, struct wf_str component)
{
    bool is_inside = change->rank > 0 && strlen(change->module) >= component.bytes &&
                     memcmp(change->module, component.data, component.bytes) == 0;
    return is_inside ? change->module + component.bytes : NULL;
}

/* PEFT matches a pattern against all of a module's name, or all that follows one of its dots. */
static struct wf_regex *compile_pattern(struct wf_adapter *adapter, struct wf_str pattern,
                                        struct wf_error *error)
{
    if (pattern.bytes > MAX_PATTERN_BYTES || strlen(pattern.data) != pattern.bytes) {
        wf_error_set(error, "it holds a NUL, or passes the limit of %d bytes", MAX_PATTERN_BYTES);
        return NULL;
    }
    const char *whole =
        wf_check_memory(wf_arena_printf(&adapter->arena, "^(.*\\.)?(%s)$", pattern.data), error);
    return whole ? wf_regex_new(wf_str_of(whole), error) : NULL;
}

/* Most patterns are a module's path, and a config may have one for each of thousands of modules. */
static bool may_end_with(struct wf_str name, struct wf_str path)
{
    while (path.bytes > 0 && name.bytes > 0) {
        char wanted = path.data[--path.bytes];
        if (wanted != '^' && wanted != name.data[--name.bytes] && wanted != '.')
            return false;
    }
    return true;
}

static bool apply_pattern(struct wf_adapter *adapter, struct wf_str component,
                          const struct wf_json *patterns, struct wf_str pattern, uint64_t *budget,
                          struct wf_error *error)
{
    struct wf_regex *regex = compile_pattern(adapter, pattern, error);
    bool is_path = strspn(pattern.data, PATH_CHARACTERS) == pattern.bytes;
    bool ok = regex != NULL;
    double alpha = NAN;
    for (struct wf_change *change = adapter->changes; ok && change; change = change->next) {
        const char *module = change->has_own_alpha ? NULL : module_in(change, component);
        bool matches = false;
        if (!module || (is_path && !may_end_with(wf_str_of(module), pattern)))
            continue;
        ok = wf_regex_search(regex, wf_str_of(module), budget, &matches, error);
        if (!matches)
            continue;
        if (isnan(alpha))
            alpha = wf_json_number(wf_json_get(patterns, pattern.data));
        ok = isfinite(alpha) || wf_fail(error, "it has no finite number");
        change->alpha = alpha;
        change->has_own_alpha = true;
    }
    wf_regex_free(regex);
    return ok || wf_fail_in(error, "the regular expression %s", WF_ESCAPED(pattern));
}

/* The first pattern that matches a module counts. */
static bool apply_patterns(struct wf_adapter *adapter, const struct setting *setting,
                           uint64_t *budget, struct wf_error *error)
{
    const struct wf_json *patterns =
        wf_json_parse(setting->key->value.string, &adapter->arena, error);
    WF_JSON_EACH(member, patterns) {
        uint64_t cost = PATTERN_COST + adapter->by_target.count;
        if (cost > *budget)
            return wf_fail(error, "too many patterns for so many modules");
        *budget -= cost;
        if (!apply_pattern(adapter, setting->component, patterns, wf_json_name(member), budget,
                           error))
            return false;
    }
    return patterns != NULL;
}

static void apply_setting(struct wf_change *change, const struct setting *setting)
{
    if (!change->has_settings)
        change->alpha = DEFAULT_ALPHA;
    change->has_settings = true;
    if (wf_str_is(setting->name, "lora_alpha"))
        change->alpha = number_of(&setting->key->value);
    else if (wf_str_is(setting->name, "use_rslora"))
        change->is_rank_stabilized = !is_off(&setting->key->value);
    else if (wf_str_is(setting->name, "use_dora"))
        change->uses_dora = !is_off(&setting->key->value);
    else if (wf_str_is(setting->name, "fan_in_fan_out"))
        change->fan_in_fan_out = !is_off(&setting->key->value);
}

static bool check_change(const struct wf_change *change, struct wf_error *error)
{
    const struct wf_tensor *down = change->tensors[WF_ROLE_DOWN];
    bool has_alpha = change->tensors[WF_ROLE_ALPHA] != NULL;
    if (!change->has_settings)
        return !down || has_alpha || !wf_str_starts_with(down->name.stored, WF_PEFT_PREFIX) ||
               wf_fail(error, "its alpha is not known without a readable adapter_config.json "
                              "beside it; name the adapter's folder");
    if (has_alpha)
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
            if (module_in(change, settings->items[i].component))
                apply_setting(change, &settings->items[i]);
        if (!check_change(change, error))
            return false;
    }
    uint64_t budget = WF_REGEX_BUDGET;
    for (size_t i = 0; i < settings->count; i++) {
        const struct setting *setting = &settings->items[i];
        if (wf_str_is(setting->name, "alpha_pattern") && !is_off(&setting->key->value) &&
            !apply_patterns(adapter, setting, &budget, error))
            return wf_fail_in(error, "alpha_pattern");
    }
    return true;
}

bool wf_settings_apply(struct wf_adapter *adapter, struct wf_error *error)
{
    if (adapter->is_gguf) {
        /* To llama.cpp, an alpha of 0 means no scaling. */
        const struct wf_value *alpha = wf_model_value(adapter->model, "adapter.lora.alpha");
        for (struct wf_change *change = adapter->changes; change; change = change->next)
            if (alpha && number_of(alpha) != 0)
                change->alpha = number_of(alpha);
        return true;
    }
    struct settings settings = {0};
    bool ok = load_settings(&settings, adapter->model, error) &&
              apply_settings(adapter, &settings, error);
    wf_model_close(settings.header);
    return ok;
}
