#include "core/combine/lora/header.h"

#include "core/base/text.h"
#include "core/combine/lora/keys.h"
#include "core/combine/lora/spelling.h"

#define ALPHA_KEYS "alpha lora_alpha network_alpha ss_network_alpha"
#define RANK_KEYS "r rank lora_r lora_rank lora_dim network_dim network_rank ss_network_dim"

/* Each is tried on each module. */
#define MAX_STATEMENTS 100

/* A key that states alpha or the rank, for the modules whose names start with `component`. */
struct statement {
    const struct wf_key *key;
    struct wf_str component;
    double number;
};

/* In a safetensors file every value is text. */
static double parse_number(const struct wf_value *value)
{
    struct wf_str text = wf_str_trim(wf_text_of(value));
    char copy[40];
    if (text.bytes == 0 || text.bytes >= sizeof copy)
        return wf_number_of(value);
    memcpy(copy, text.data, text.bytes);
    copy[text.bytes] = '\0';
    char *end;
    double number = wf_strtod(copy, &end);
    return end == copy + text.bytes ? number : NAN;
}

static bool says_nothing(const struct wf_value *value)
{
    return wf_is_off(value) || (value->type == WF_STRING && value->string.bytes == 0) ||
           wf_is_among(wf_text_of(value), "None null False false {}");
}

static bool contains_any_case(struct wf_str text, const char *part)
{
    for (; text.bytes > 0; text.data++, text.bytes--)
        if (wf_str_starts_with_any_case(text, part))
            return true;
    return false;
}

/* kohya's ss_alpha_mask is about images, and a world's ranks are its processes. */
static bool names_scale(const struct wf_key *key)
{
    struct wf_str name = key->name.stored;
    struct wf_str text = key->value.type == WF_JSON ? key->value.string : wf_text_of(&key->value);
    if (wf_str_contains(name, "alpha_mask") || wf_str_ends_with(name, "local_rank") ||
        wf_str_ends_with(name, "global_rank"))
        return false;
    if (contains_any_case(name, "alpha") || contains_any_case(name, "rank") ||
        contains_any_case(name, "rslora"))
        return true;
    bool is_config = contains_any_case(name, "config") || contains_any_case(name, "args");
    return wf_str_contains(text, "lora_alpha") || wf_str_contains(text, "network_alpha") ||
           (is_config && (wf_str_contains(text, "alpha\"") || wf_str_contains(text, "alpha'")));
}

static bool is_in_file(const struct wf_key *key)
{
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)); i++)
        if (wf_side_file_gives_key(kind, key->name.stored))
            return false;
    return !wf_str_is(key->name.stored, "lora_adapter_metadata");
}

static bool applies(const struct statement *statement, const struct wf_change *change)
{
    struct wf_str component = statement->component;
    return change->rank > 0 && !change->tensors[WF_ROLE_ALPHA] &&
           strlen(change->module) >= component.bytes &&
           memcmp(change->module, component.data, component.bytes) == 0;
}

static bool apply_alpha(struct wf_adapter *adapter, const struct statement *statement,
                        bool *is_used, struct wf_error *error)
{
    const struct wf_name *name = &statement->key->name;
    for (struct wf_change *change = adapter->changes; change; change = change->next) {
        if (!applies(statement, change))
            continue;
        /* kohya writes an alpha for each module. Tools that drop those fold them into A and B. */
        bool is_converted =
            wf_str_starts_with(name->stored, "ss_") &&
            !wf_str_ends_with(change->tensors[WF_ROLE_DOWN]->name.stored, ".lora_down.weight");
        if (is_converted && statement->number != change->alpha)
            return wf_fail(error,
                           "it was converted from kohya's form, and does not say whether its "
                           "matrices already hold the %s of %g",
                           name->shown, statement->number);
        if (change->has_stated_alpha && !change->is_matched && change->alpha != statement->number)
            return wf_fail(error, "the key %s gives %s an alpha of %g, and another gives it %g",
                           name->shown, change->module, statement->number, change->alpha);
        if (!change->has_stated_alpha)
            change->alpha = statement->number;
        change->has_stated_alpha = *is_used = true;
    }
    return true;
}

static bool has_rank(const struct wf_adapter *adapter, const struct statement *statement)
{
    for (const struct wf_change *change = adapter->changes; change; change = change->next)
        if (applies(statement, change) && (double)change->rank == statement->number)
            return true;
    return false;
}

static bool lacks_alpha(const struct wf_change *change)
{
    return change->rank > 0 && !change->has_stated_alpha && !change->tensors[WF_ROLE_ALPHA];
}

static bool apply_keys(struct wf_adapter *adapter, bool is_needed, struct wf_error *error)
{
    for (uint32_t i = 0, count = 0; i < adapter->model->key_count; i++) {
        const struct wf_key *key = adapter->model->keys[i];
        if (!is_in_file(key) || says_nothing(&key->value))
            continue;
        struct wf_str name = key->name.stored;
        const char *dot = name.bytes > 0 ? memrchr(name.data, '.', name.bytes) : NULL;
        struct statement statement = {
            key, {name.data, dot ? (size_t)(dot + 1 - name.data) : 0}, parse_number(&key->value)};
        name = (struct wf_str){name.data + statement.component.bytes,
                               name.bytes - statement.component.bytes};
        bool is_alpha = wf_is_among(name, ALPHA_KEYS);
        bool is_rank = wf_is_among(name, RANK_KEYS);
        if ((is_alpha || is_rank) && ++count > MAX_STATEMENTS)
            return wf_fail(error, "more keys for alpha and rank than the limit of %d",
                           MAX_STATEMENTS);
        bool is_used = is_rank && has_rank(adapter, &statement);
        if (is_alpha && isfinite(statement.number) &&
            !apply_alpha(adapter, &statement, &is_used, error))
            return false;
        if (is_needed && !is_used && (is_rank || names_scale(key)))
            return wf_fail(error, "the key %s may change its scale, and %s", key->name.shown,
                           is_rank    ? "is not the rank of any module"
                           : is_alpha ? "is no number for any module"
                                      : "is not known");
    }
    return true;
}

bool wf_header_apply(struct wf_adapter *adapter, struct wf_error *error)
{
    bool is_needed = false;
    for (const struct wf_change *change = adapter->changes; change; change = change->next)
        is_needed |= lacks_alpha(change);
    if (!apply_keys(adapter, is_needed, error))
        return false;
    for (const struct wf_change *change = adapter->changes; change; change = change->next)
        if (lacks_alpha(change) && !change->has_settings &&
            wf_str_contains(change->tensors[WF_ROLE_DOWN]->name.stored, WF_PEFT_PREFIX))
            return wf_fail(error, "its alpha is not known without a readable adapter_config.json "
                                  "beside it");
    return true;
}
