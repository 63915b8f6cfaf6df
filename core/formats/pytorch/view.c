#include "core/formats/pytorch/view.h"

#define MALFORMED "its description is malformed"

/* A subclass of a parameter of a subclass, and some to spare. */
#define MAX_WRAPPERS 8
#define MAX_FLAGS 8

/* The arguments that all rebuilders begin with. */
enum {
    STORAGE,
    OFFSET,
    SHAPE,
    STRIDES,
    COMMON_ARGUMENTS
};

/* Those of _rebuild_from_type. */
enum {
    INNER_FUNCTION,
    INNER_CLASS,
    INNER_ARGUMENTS
};

struct call {
    struct wf_py function;
    struct wf_py arguments;
};

static const struct rebuilder {
    const char *function;
    uint8_t dtype_at; /* 0: the storage tells */
    uint8_t flags_at; /* 0: none. They may be left out */
} rebuilders[] = {
    {"torch._utils._rebuild_tensor_v2", 0, 6},
    {"torch._utils._rebuild_tensor_v3", 6, 7},
    {"torch._utils._rebuild_tensor", 0, 0},
};

static bool calls(const struct call *call, const char *function)
{
    return wf_py_is(call->function, WF_PY_GLOBAL, function);
}

static struct wf_py argument(const struct call *call, uint32_t index)
{
    return index < call->arguments.count ? call->arguments.items[index] : (struct wf_py){0};
}

static struct call call_of(struct wf_py value)
{
    if (value.kind != WF_PY_CALL)
        return (struct call){0};
    return (struct call){value.object->callable, value.object->arguments};
}

/* Parameters and subclasses wrap the call that makes their tensor. */
static struct call unwrap(struct call call)
{
    for (int i = 0; i < MAX_WRAPPERS; i++) {
        if (calls(&call, "torch._utils._rebuild_parameter") ||
            calls(&call, "torch._utils._rebuild_parameter_with_state") ||
            calls(&call, "torch.nn.parameter.Parameter"))
            call = call_of(argument(&call, 0));
        else if (calls(&call, "torch._tensor._rebuild_from_type_v2") ||
                 calls(&call, "torch._tensor._rebuild_from_type") ||
                 calls(&call, "torch.tensor._rebuild_from_type"))
            call = (struct call){argument(&call, INNER_FUNCTION),
                                 wf_py_items(argument(&call, INNER_ARGUMENTS))};
        else
            break;
    }
    return call;
}

static bool parse_naturals(struct wf_py values, uint32_t count, uint64_t *naturals)
{
    if (values.kind != WF_PY_TUPLE && values.kind != WF_PY_LIST)
        return false;
    values = wf_py_items(values);
    for (uint32_t i = 0; values.count == count && i < count; i++)
        if (!wf_py_as_natural(values.items[i], &naturals[i]))
            return false;
    return values.count == count;
}

/* A flag that we do not know might change the values, as these two do. */
static const char *parse_flags(struct wf_py flags, struct wf_torch_view *view)
{
    if (flags.kind == WF_PY_NONE)
        return NULL;
    if (flags.kind != WF_PY_DICT || flags.object->count > 2 * MAX_FLAGS)
        return MALFORMED;
    for (uint32_t i = 0; i < flags.object->count; i += 2) {
        const struct wf_py *flag = &flags.object->items[i];
        /* torch looks only at whether a flag is there. */
        if (wf_py_is(*flag, WF_PY_STRING, "neg"))
            view->negated = true;
        else if (wf_py_is(*flag, WF_PY_STRING, "conj"))
            view->conjugated = view->element->signs == WF_SIGNS_COMPLEX;
        else
            return "it has an unknown flag";
    }
    if (view->negated && view->element->signs == WF_SIGNS_NONE)
        return "it is a negated view of a type with no sign bit";
    return NULL;
}

/* In elements, from the first to just after the last. */
static bool measure(const struct wf_torch_view *view, uint64_t *span)
{
    *span = 0;
    for (uint32_t i = 0; i < view->rank; i++)
        if (view->shape[i] == 0)
            return true;
    *span = 1;
    for (uint32_t i = 0; i < view->rank; i++) {
        uint64_t reach;
        if (!wf_multiply(view->shape[i] - 1, view->strides[i], &reach) ||
            !wf_add(*span, reach, span))
            return false;
    }
    return true;
}

static const char *place(const struct call *call, const struct wf_torch_storage *storage,
                         struct wf_torch_view *view)
{
    uint64_t first;
    if (!wf_py_as_natural(argument(call, OFFSET), &first) ||
        !parse_naturals(argument(call, SHAPE), view->rank, view->shape) ||
        !parse_naturals(argument(call, STRIDES), view->rank, view->strides))
        return MALFORMED;

    uint64_t room = storage->bytes / view->element->bytes;
    uint64_t span;
    if (!measure(view, &span) || (span > 0 && (first > room || span > room - first)))
        return "it reaches past the end of its storage";
    view->offset = storage->offset + wf_min(first, room) * view->element->bytes;
    view->span_bytes = span * view->element->bytes;
    return NULL;
}

static const char *parse(const struct wf_torch_file *file, const struct rebuilder *rebuilder,
                         const struct call *call, struct wf_torch_view *view)
{
    struct wf_torch_storage storage;
    if (call->arguments.count < COMMON_ARGUMENTS)
        return MALFORMED;
    if (!wf_torch_find_storage(file, argument(call, STORAGE), &storage))
        return "its storage is not in the file";

    *view = (struct wf_torch_view){.rank = wf_py_items(argument(call, SHAPE)).count};
    view->element = rebuilder->dtype_at
                        ? wf_torch_element_of_dtype(argument(call, rebuilder->dtype_at))
                        : storage.element;
    if (!view->element)
        return "its type is unknown";
    if (view->rank > WF_MAX_RANK)
        return NULL; /* for the model to refuse, as in every format */
    const char *flaw = place(call, &storage, view);
    return flaw || !rebuilder->flags_at ? flaw
                                        : parse_flags(argument(call, rebuilder->flags_at), view);
}

bool wf_torch_parse_view(const struct wf_torch_file *file, struct wf_py value,
                         struct wf_torch_view *view, const char **flaw)
{
    struct call call = unwrap(call_of(value));
    *flaw = NULL;
    for (size_t i = 0; i < WF_COUNT(rebuilders); i++) {
        if (calls(&call, rebuilders[i].function)) {
            *flaw = parse(file, &rebuilders[i], &call, view);
            return !*flaw;
        }
    }
    return false;
}
