#include "core/combine/lora/peft.h"

#include "core/combine/lora/keys.h"

#include <inttypes.h>

#define WRAPPED ".base_layer"

/* Each name of a list is tried on each module. */
#define MAX_TRIALS 200000000

/* transformers defines the parameters of experts in this order, and PEFT wraps them in turn. */
static const char *const expert_parameters[] = {
    "gate_up_proj", "gate_up_proj_bias", "gate_proj", "up_proj", "down_proj", "down_proj_bias",
};

/* Names in target_parameters that only some families have, the rarest first. */
static const char *const optional_parameters[] = {"gate_proj", "up_proj", "gate_up_proj"};

#define MAX_PARAMETERS WF_COUNT(expert_parameters)

struct parameters {
    struct wf_str names[MAX_PARAMETERS];
    size_t count;
};

static bool ends_with(struct wf_str name, struct wf_str end)
{
    return name.bytes >= end.bytes &&
           wf_str_equal((struct wf_str){name.data + name.bytes - end.bytes, end.bytes}, end);
}

static bool ends_with_steps(struct wf_str name, struct wf_str steps)
{
    return ends_with(name, steps) &&
           (name.bytes == steps.bytes || name.data[name.bytes - steps.bytes - 1] == '.');
}

static size_t index_of(const struct parameters *parameters, struct wf_str name)
{
    size_t i = 0;
    while (i < parameters->count && !wf_str_equal(parameters->names[i], name))
        i++;
    return i;
}

/* A name without its module could be in any. Only the experts are known to have bare parameters. */
static struct parameters parameters_of(struct wf_str module, struct wf_array targets)
{
    struct parameters found = {0};
    for (struct wf_value target;
         found.count < MAX_PARAMETERS && wf_array_take(&targets, &target);) {
        struct wf_str name = wf_text_of(&target);
        const char *dot = memrchr(name.data, '.', name.bytes);
        struct wf_str owner =
            dot ? (struct wf_str){name.data, (size_t)(dot - name.data)} : wf_str_of("experts");
        if (dot)
            name = (struct wf_str){dot + 1, name.bytes - owner.bytes - 1};
        if (ends_with_steps(module, owner) && index_of(&found, name) == found.count)
            found.names[found.count++] = name;
    }
    return found;
}

/* Leaves as many as the module has wrappers, with the innermost first. Fails if that is unclear. */
static bool put_in_order(struct parameters *parameters, size_t wrappers)
{
    for (size_t i = 0; i < WF_COUNT(optional_parameters) && parameters->count > wrappers; i++) {
        size_t index = index_of(parameters, wf_str_of(optional_parameters[i]));
        if (index < parameters->count)
            parameters->names[index] = parameters->names[--parameters->count];
    }
    if (parameters->count != wrappers || wrappers == 1)
        return parameters->count == wrappers;
    struct parameters sorted = {0};
    for (size_t i = 0; i < WF_COUNT(expert_parameters); i++)
        if (index_of(parameters, wf_str_of(expert_parameters[i])) < parameters->count)
            sorted.names[sorted.count++] = wf_str_of(expert_parameters[i]);
    *parameters = sorted;
    return sorted.count == wrappers;
}

/* Takes the wrappers off the name of a module, and counts them. */
static size_t unwrap(struct wf_str *module)
{
    size_t depth = 0;
    while (wf_str_strip_suffix(module, WRAPPED))
        depth++;
    return depth;
}

static bool name_parameter(struct wf_adapter *adapter, struct wf_change *change,
                           struct wf_array targets, const struct wf_map *innermost,
                           struct wf_error *error)
{
    struct wf_str module = wf_str_of(change->module);
    size_t depth = unwrap(&module);
    struct wf_str deepest = wf_str_of(wf_map_get(innermost, module));
    size_t wrappers = unwrap(&deepest) + 1;
    struct parameters parameters = parameters_of(module, targets);
    if (parameters.count == 0 && wrappers == 1)
        return true;
    if (!put_in_order(&parameters, wrappers))
        return wf_fail(error, "it does not say which of its target_parameters %s is for",
                       change->tensors[WF_ROLE_DOWN]->name.shown);
    struct wf_str name = parameters.names[wrappers - 1 - depth];
    change->target = change->module = wf_arena_printf(&adapter->arena, "%.*s.%s", (int)module.bytes,
                                                      module.data, WF_ESCAPED(name));
    change->is_parameter = true;
    return change->target || wf_fail_memory(error);
}

static bool name_parameters(struct wf_adapter *adapter, struct wf_array targets,
                            struct wf_error *error)
{
    struct wf_map innermost = {0}; /* by a module's name, its name with the most wrappers */
    bool ok = true;
    for (const struct wf_change *change = adapter->changes; ok && change; change = change->next) {
        struct wf_str module = wf_str_of(change->module);
        unwrap(&module);
        const char *known = wf_map_get(&innermost, module);
        if (change->tensors[WF_ROLE_DOWN] && (!known || strlen(known) < strlen(change->module)))
            ok = wf_map_put(&innermost, module, (void *)change->module) || wf_fail_memory(error);
    }
    for (struct wf_change *change = adapter->changes; ok && change; change = change->next)
        if (change->tensors[WF_ROLE_DOWN])
            ok = name_parameter(adapter, change, targets, &innermost, error);
    wf_map_free(&innermost);
    return ok;
}

/* PEFT saves a module whose name ends with an entry, and so all that lies within it. */
static bool is_saved(const char *target, struct wf_array modules)
{
    for (struct wf_value module; wf_array_take(&modules, &module);)
        for (const char *dot = target; (dot = strchr(dot + 1, '.'));)
            if (ends_with((struct wf_str){target, (size_t)(dot - target)}, wf_text_of(&module)))
                return true;
    return false;
}

/* The setting is a list of tokens for the embeddings, or an object with a list for each module. */
static bool find_tokens(struct wf_adapter *adapter, struct wf_change *change, struct wf_array list,
                        const struct wf_json *lists, struct wf_error *error)
{
    const struct wf_tensor *rows = change->tensors[WF_ROLE_TOKENS];
    const struct wf_json *own = NULL;
    WF_JSON_EACH(member, lists)
        if (ends_with(wf_str_of(change->module), wf_json_name(member)))
            own = member;
    uint64_t count = own ? wf_json_count(own) : list.count;
    if (rows->rank != 2 || rows->elements == 0 || rows->shape[0] != count)
        return wf_fail(error, "%s is not a row for each of the %" PRIu64 " tokens in its config",
                       rows->name.shown, count);
    uint64_t *tokens =
        wf_check_memory(wf_arena_alloc(&adapter->arena, count, sizeof *tokens), error);
    change->tokens = tokens;
    bool ok = tokens != NULL;
    WF_JSON_EACH(token, own)
        ok = ok && wf_json_natural(token, tokens++);
    for (struct wf_value token; ok && !own && wf_array_take(&list, &token);)
        ok = wf_value_as_natural(&token, tokens++);
    return ok || (change->tokens && wf_fail(error, "a token of %s has no id", change->module));
}

bool wf_peft_apply(struct wf_adapter *adapter, struct wf_error *error)
{
    const struct wf_model *model = adapter->model;
    struct wf_array targets =
        wf_array_of(wf_model_value(model, WF_ADAPTER_CONFIG "target_parameters"));
    struct wf_array modules =
        wf_array_of(wf_model_value(model, WF_ADAPTER_CONFIG "modules_to_save"));
    const struct wf_value *tokens =
        wf_model_value(model, WF_ADAPTER_CONFIG "trainable_token_indices");
    tokens = tokens ? tokens : wf_model_value(model, WF_ADAPTER_CONFIG "token_indices");
    const struct wf_json *lists;
    if (!wf_object_of(tokens, &adapter->arena, &lists, error))
        return false;
    if ((targets.count + modules.count + wf_json_count(lists)) * adapter->count > MAX_TRIALS)
        return wf_fail(error, "its config names too many modules for so many tensors");

    bool has_tokens = false;
    for (struct wf_change *change = adapter->changes; change; change = change->next) {
        has_tokens |= change->tensors[WF_ROLE_TOKENS] != NULL;
        change->is_saved_module =
            change->tensors[WF_ROLE_WHOLE] && is_saved(change->target, modules);
        if (change->tensors[WF_ROLE_TOKENS] &&
            !find_tokens(adapter, change, wf_array_of(tokens), lists, error))
            return false;
    }
    if (!has_tokens && !wf_is_off(tokens))
        return wf_fail(error,
                       "its config has trainable_token_indices, but it has no rows for them");
    return name_parameters(adapter, targets, error);
}
