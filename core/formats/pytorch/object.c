#include "core/formats/pytorch/object.h"

/* Without this bound, many objects could share one huge state, and each lookup would walk it. */
#define MAX_FIELDS 32

struct wf_py wf_py_items(struct wf_py value)
{
    if (wf_py_identity(value))
        return (struct wf_py){WF_PY_TUPLE, value.object->count, .items = value.object->items};
    return value.kind == WF_PY_TUPLE ? value : (struct wf_py){.kind = WF_PY_TUPLE};
}

struct wf_py wf_py_at(struct wf_py value, uint32_t index)
{
    struct wf_py items = wf_py_items(value);
    return index < items.count ? items.items[index] : (struct wf_py){0};
}

struct wf_py wf_py_argument(struct wf_py call, uint32_t index)
{
    return call.kind == WF_PY_CALL ? wf_py_at(call.object->arguments, index) : (struct wf_py){0};
}

struct wf_py wf_py_state(struct wf_py call)
{
    return call.kind == WF_PY_CALL && call.object->state ? *call.object->state : (struct wf_py){0};
}

struct wf_py wf_py_class(struct wf_py call)
{
    struct wf_py callable = call.object->callable;
    bool is_made_by_copyreg = wf_py_is(callable, WF_PY_GLOBAL, "copy_reg._reconstructor") ||
                              wf_py_is(callable, WF_PY_GLOBAL, "copyreg._reconstructor");
    return is_made_by_copyreg ? wf_py_argument(call, 0) : callable;
}

struct wf_str wf_py_callee(struct wf_py call)
{
    struct wf_py callee = call.kind == WF_PY_CALL ? wf_py_class(call) : (struct wf_py){0};
    return callee.kind == WF_PY_GLOBAL ? wf_py_text(callee) : wf_str_of("");
}

struct wf_py wf_py_get(struct wf_py dict, struct wf_str key)
{
    struct wf_py both = wf_py_items(dict);
    for (uint32_t i = both.count & ~1U; i > 0; i -= 2)
        if (both.items[i - 2].kind == WF_PY_STRING &&
            wf_str_equal(wf_py_text(both.items[i - 2]), key))
            return both.items[i - 1];
    return (struct wf_py){0};
}

struct wf_py wf_py_attributes(struct wf_py state, struct wf_py *slots)
{
    struct wf_py first = wf_py_at(state, 0);
    bool is_pair = state.kind == WF_PY_TUPLE && state.count == 2 &&
                   (first.kind == WF_PY_NONE || first.kind == WF_PY_DICT) &&
                   state.items[1].kind == WF_PY_DICT;
    *slots = is_pair ? state.items[1] : (struct wf_py){0};
    if (is_pair)
        return first;
    bool is_dict = state.kind == WF_PY_DICT || (state.kind == WF_PY_CALL && state.object->has_keys);
    return is_dict ? state : (struct wf_py){0};
}

struct wf_py wf_py_field(struct wf_py call, const char *name)
{
    struct wf_py slots;
    struct wf_py attributes = wf_py_attributes(wf_py_state(call), &slots);
    return wf_py_items(attributes).count <= 2 * MAX_FIELDS ? WF_PY_GET(attributes, name)
                                                           : (struct wf_py){0};
}

/* Items come from the call's argument (a dict, or in Python 2 a list of pairs), then SETITEMS. */
bool wf_py_next_pair(struct wf_py_pairs *pairs)
{
    struct wf_py given = wf_py_argument(pairs->mapping, 0);
    uint32_t given_count = given.kind == WF_PY_LIST   ? given.object->count
                           : given.kind == WF_PY_DICT ? given.object->count / 2
                                                      : 0;
    bool is_given = pairs->taken < given_count;
    pairs->place = is_given ? pairs->taken : pairs->taken - given_count;
    pairs->taken++;

    struct wf_py both = wf_py_items(is_given ? given : pairs->mapping);
    uint32_t first = 2 * pairs->place;
    if (is_given && given.kind == WF_PY_LIST) {
        both = wf_py_items(both.items[pairs->place]);
        first = 0;
        pairs->is_malformed = both.count != 2;
    }
    pairs->key = wf_py_at(both, first);
    pairs->value = wf_py_at(both, first + 1);
    return first + 1 < both.count && !pairs->is_malformed;
}

static struct wf_py unwrap_size(struct wf_py values)
{
    return wf_str_is(wf_py_callee(values), "torch.Size") ? wf_py_argument(values, 0) : values;
}

uint32_t wf_py_length(struct wf_py values)
{
    return wf_py_items(unwrap_size(values)).count;
}

bool wf_py_as_naturals(struct wf_py values, uint32_t count, uint64_t *naturals)
{
    values = unwrap_size(values);
    if (values.kind != WF_PY_TUPLE && values.kind != WF_PY_LIST)
        return false;
    values = wf_py_items(values);
    for (uint32_t i = 0; values.count == count && i < count; i++)
        if (!wf_py_as_natural(values.items[i], &naturals[i]))
            return false;
    return values.count == count;
}

struct wf_str wf_py_describe(struct wf_py value)
{
    if (value.kind == WF_PY_BYTES || value.kind == WF_PY_LONG_BYTES)
        return wf_str_of("bytes");
    if (value.kind == WF_PY_SET)
        return wf_str_of("set");
    if (value.kind == WF_PY_CALL)
        value = wf_py_class(value);
    /* The second item of torch's persistent ids is the class of the storage or module. */
    if (value.kind == WF_PY_PERSISTENT && value.count > 1)
        value = value.items[1];
    bool is_named = value.kind == WF_PY_GLOBAL || value.kind == WF_PY_OPAQUE;
    return is_named ? wf_py_text(value) : wf_str_of("object");
}
