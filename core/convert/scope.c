#include "core/convert/scope.h"

#include "core/convert/rope.h"
#include "core/model/derived.h"

#include <math.h>
#include <stdio.h>

#define MAX_NAME_BYTES 128

static bool find_key(const struct wf_scope *scope, struct wf_str prefix, struct wf_str name,
                     uint32_t *index)
{
    char whole[MAX_NAME_BYTES];
    (void)snprintf(whole, sizeof whole, "%.*s%s%.*s", (int)prefix.bytes, prefix.data,
                   prefix.bytes ? "." : "", (int)name.bytes, name.data);
    return wf_model_find_key(scope->model, whole, index);
}

static struct wf_result note_use(const struct wf_scope *scope, uint32_t key,
                                 struct wf_result result)
{
    if (scope->key_uses && scope->key_uses[key] != WF_KEY_UNUSABLE)
        scope->key_uses[key] = wf_result_is_lacking(result) ? WF_KEY_UNUSABLE : WF_KEY_READ;
    return result;
}

/* Some converters write a number for each layer, though all are equal. */
static struct wf_result as_one_number(struct wf_result list)
{
    struct wf_result first = wf_result_at(list.array, 0, list.text);
    for (uint64_t i = 1; wf_result_is_number(first) && i < list.array->count; i++)
        if (wf_result_at(list.array, i, list.text).number != first.number)
            return list;
    return first;
}

struct wf_result wf_scope_number(const struct wf_scope *scope, struct wf_str prefix,
                                 struct wf_str name)
{
    uint32_t key;
    if (!find_key(scope, prefix, name, &key))
        return wf_result_text(WF_RESULT_MISSING, name);
    struct wf_result result = wf_result_of(&scope->model->keys[key]->value, name);
    bool is_in_layer = scope->layer != WF_NO_NUMBER;
    if (result.type == WF_RESULT_ARRAY) {
        result =
            is_in_layer ? wf_result_at(result.array, scope->layer, name) : as_one_number(result);
    } else if (is_in_layer && wf_str_is(name, "attention.sliding_window_pattern")) {
        /* One number N says that every layer slides but each Nth. */
        double period = result.number;
        result.number = period == 0 || fmod(scope->layer, period) < period - 1;
    }
    return note_use(scope, key, result);
}

struct wf_result wf_scope_string(const struct wf_scope *scope, struct wf_str name)
{
    uint32_t key;
    if (!find_key(scope, scope->architecture, name, &key))
        return wf_result_text(WF_RESULT_MISSING, name);
    const struct wf_value *value = &scope->model->keys[key]->value;
    return note_use(scope, key,
                    value->type == WF_STRING ? wf_result_text(WF_RESULT_STRING, value->string)
                                             : wf_result_text(WF_RESULT_MISSING, name));
}

struct wf_result wf_scope_field(const struct wf_scope *scope, struct wf_str name)
{
    for (size_t i = 0; i < scope->member_count; i++)
        if (wf_str_equal(scope->members[i].name, name))
            return scope->members[i].value;
    if (wf_model_is_gguf(scope->model))
        return wf_result_text(WF_RESULT_MISSING, name);
    struct wf_result stated = wf_scope_number(scope, wf_str_of("config.text_config"), name);
    return wf_result_is_lacking(stated) ? wf_scope_number(scope, wf_str_of("config"), name)
                                        : stated;
}

/* The tensors of one name. */
struct tensors {
    uint32_t count;
    const struct wf_tensor *first;
    uint32_t layers[2]; /* of the first two */
};

static struct tensors find_named(const struct wf_model *model, const char *name, uint32_t layer)
{
    uint32_t index;
    if (!wf_model_find_tensor(model, name, &index))
        return (struct tensors){0};
    return (struct tensors){1, model->tensors[index], {layer}};
}

static struct tensors find_in_layer(const struct wf_scope *scope, struct wf_str name)
{
    const char *stack = wf_gguf_name_take_stack(&name);
    char whole[MAX_NAME_BYTES];
    (void)snprintf(whole, sizeof whole, "%sblk.%u.%.*s", stack, scope->layer, (int)name.bytes,
                   name.data);
    return find_named(wf_model_before_renaming(scope->model), whole, scope->layer);
}

/* Hugging Face's module for a weight outside the layers that is only renamed; else NULL. */
static const char *renamed_module(const struct wf_family *family, struct wf_str stem)
{
    for (size_t i = 0; i < WF_MAX_LISTS && family->rules[i]; i++)
        for (const struct wf_rule *rule = family->rules[i]; rule->from; rule++)
            if (rule->from[0] == '/' && wf_str_is(stem, rule->from + 1))
                return *rule->to && rule->steps[0].transform == WF_NO_STEP ? rule->to : NULL;
    return NULL;
}

static struct tensors find_anywhere(const struct wf_model *model, struct wf_str name)
{
    struct tensors found = {0};
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_str rest = model->tensors[i]->name.unique;
        struct wf_str wanted = name;
        const char *stack;
        uint32_t layer = wf_gguf_name_take_layer(&rest, &stack);
        if (!wf_str_strip_prefix(&wanted, stack) || !wf_str_equal(rest, wanted))
            continue;
        if (found.count == 0)
            found.first = model->tensors[i];
        if (found.count < WF_COUNT(found.layers))
            found.layers[found.count] = layer;
        found.count++;
    }
    return found;
}

static struct tensors find_tensors(const struct wf_scope *scope, struct wf_str name)
{
    if (scope->layer != WF_NO_NUMBER)
        return find_in_layer(scope, name);
    /* After renaming, an adapter may have added an output layer, or rows to the embeddings. */
    struct wf_str stem = name;
    const char *module =
        scope->model->naming == WF_NAMING_HF && wf_str_strip_suffix(&stem, ".weight")
            ? renamed_module(scope->family, stem)
            : NULL;
    if (!module)
        return find_anywhere(wf_model_before_renaming(scope->model), name);
    char whole[MAX_NAME_BYTES];
    (void)snprintf(whole, sizeof whole, "%s.weight", module);
    return find_named(scope->model, whole, WF_NO_NUMBER);
}

static struct wf_result as_read(struct wf_result result)
{
    result.is_read = true;
    return result;
}

static struct wf_result read_tensor(const struct wf_scope *scope, struct wf_str function,
                                    const struct wf_tensor *tensor, struct wf_error *error)
{
    const struct wf_decoder *decoder = scope->decoder;
    struct wf_rope_factors factors;
    if (!wf_rope_read(decoder, tensor, &factors, error))
        return (struct wf_result){.type = WF_RESULT_FAILED};
    if (wf_str_is(function, "values")) {
        struct wf_buffer elements = {0};
        for (size_t i = 0; i < factors.count; i++)
            wf_result_list_add(&elements, as_read(wf_result_real(factors.values[i], true)));
        return wf_result_list(&elements, scope->arena, error);
    }

    if (wf_str_is(function, "share_of_ones"))
        return as_read(wf_result_number(WF_RESULT_REAL, wf_rope_share_of_ones(&factors)));

    struct wf_result theta =
        wf_scope_number(scope, scope->architecture, wf_str_of("rope.freq_base"));
    struct wf_llama3_scaling scaling = {0};
    if (decoder && !wf_rope_fit_llama3(&factors, wf_result_is_number(theta) ? theta.number : 1e4,
                                       &scaling, error))
        return (struct wf_result){.type = WF_RESULT_FAILED};
    if (wf_str_is(function, "llama3_context"))
        return as_read(wf_result_number(WF_RESULT_INTEGER, scaling.context));
    bool is_factor = wf_str_is(function, "llama3_factor");
    return as_read(wf_result_real(is_factor ? scaling.factor : scaling.high, true));
}

struct wf_result wf_scope_tensor(const struct wf_scope *scope, struct wf_str function,
                                 struct wf_str name, struct wf_error *error)
{
    struct tensors found = find_tensors(scope, name);
    if (wf_str_is(function, "has"))
        return wf_result_number(WF_RESULT_BOOL, found.count > 0);
    if (wf_str_is(function, "count"))
        return wf_result_number(WF_RESULT_INTEGER, found.count);
    if (!found.first || found.first->rank == 0)
        return wf_result_text(WF_RESULT_MISSING, name);
    if (wf_str_is(function, "rows"))
        return wf_result_number(WF_RESULT_INTEGER, (double)found.first->shape[0]);
    if (wf_str_is(function, "offset"))
        return wf_result_number(WF_RESULT_INTEGER, found.layers[0]);
    if (wf_str_is(function, "period"))
        return found.count > 1
                   ? wf_result_number(WF_RESULT_INTEGER, found.layers[1] - found.layers[0])
                   : wf_scope_number(scope, scope->architecture, wf_str_of("block_count"));
    return read_tensor(scope, function, found.first, error);
}
