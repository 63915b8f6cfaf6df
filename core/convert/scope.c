#include "core/convert/scope.h"

#include "core/convert/rope.h"

#include <stdio.h>

#define MAX_NAME_BYTES 128

static const struct wf_value *find_key(const struct wf_scope *scope, struct wf_str prefix,
                                       struct wf_str name)
{
    char whole[MAX_NAME_BYTES];
    (void)snprintf(whole, sizeof whole, "%.*s%s%.*s", (int)prefix.bytes, prefix.data,
                   prefix.bytes ? "." : "", (int)name.bytes, name.data);
    uint32_t index;
    if (!wf_model_find_key(scope->model, whole, &index))
        return NULL;
    if (scope->used_keys)
        scope->used_keys[index] = true;
    return &scope->model->keys[index]->value;
}

struct wf_result wf_scope_number(const struct wf_scope *scope, struct wf_str prefix,
                                 struct wf_str name)
{
    struct wf_result result = wf_result_of(find_key(scope, prefix, name), name);
    return result.type == WF_RESULT_ARRAY && scope->layer != WF_NO_NUMBER
               ? wf_result_at(result.array, scope->layer, name)
               : result;
}

struct wf_result wf_scope_string(const struct wf_scope *scope, struct wf_str name)
{
    const struct wf_value *value = find_key(scope, scope->architecture, name);
    return value && value->type == WF_STRING ? wf_result_text(WF_RESULT_STRING, value->string)
                                             : wf_result_text(WF_RESULT_MISSING, name);
}

/* The tensors of one name. */
struct tensors {
    uint32_t count;
    const struct wf_tensor *first;
    uint32_t layers[2]; /* of the first two */
};

static struct tensors find_in_layer(const struct wf_scope *scope, struct wf_str name)
{
    const char *stack = wf_str_strip_prefix(&name, "enc.")   ? "enc."
                        : wf_str_strip_prefix(&name, "dec.") ? "dec."
                                                             : "";
    char whole[MAX_NAME_BYTES];
    (void)snprintf(whole, sizeof whole, "%sblk.%u.%.*s", stack, scope->layer, (int)name.bytes,
                   name.data);
    uint32_t index;
    if (!wf_model_find_tensor(scope->model, whole, &index))
        return (struct tensors){0};
    return (struct tensors){1, scope->model->tensors[index], {scope->layer}};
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
    if (!wf_result_is_number(theta))
        return theta;
    struct wf_llama3_scaling scaling = {0};
    if (decoder && !wf_rope_fit_llama3(&factors, theta.number, &scaling, error))
        return (struct wf_result){.type = WF_RESULT_FAILED};
    if (wf_str_is(function, "llama3_context"))
        return as_read(wf_result_number(WF_RESULT_INTEGER, scaling.context));
    bool is_factor = wf_str_is(function, "llama3_factor");
    return as_read(wf_result_real(is_factor ? scaling.factor : scaling.high, true));
}

struct wf_result wf_scope_tensor(const struct wf_scope *scope, struct wf_str function,
                                 struct wf_str name, struct wf_error *error)
{
    struct tensors found = scope->layer == WF_NO_NUMBER ? find_anywhere(scope->model, name)
                                                        : find_in_layer(scope, name);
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
