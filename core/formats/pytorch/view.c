#include "core/formats/pytorch/view.h"

/* Real files nest at most three wrappers: a subclass of a parameter of a subclass. */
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

/* The arguments of _rebuild_from_type. */
enum {
    INNER_FUNCTION,
    INNER_CLASS,
    INNER_ARGUMENTS,
    INNER_STATE
};

static const struct rebuilder {
    const char *function;
    uint8_t dtype_at; /* the index of the dtype argument, or 0 if the storage gives the type */
    uint8_t flags_at; /* the index of the optional flags argument, or 0 */
} rebuilders[] = {
    {"torch._utils._rebuild_tensor_v2", 0, 6},
    {"torch._utils._rebuild_tensor_v3", 6, 7},
    {"torch._utils._rebuild_tensor", 0, 0},
};

static const struct wrapper {
    const char *function;
    bool makes_subclass; /* If false, the result is the first argument. */
} wrappers[] = {
    {"torch._utils._rebuild_parameter", false},
    {"torch._utils._rebuild_parameter_with_state", false},
    {"torch.nn.parameter.Parameter", false},
    {"torch._utils._rebuild_device_tensor_from_cpu_tensor", false}, /* XLA and other devices */
    {"torch._utils._rebuild_device_tensor_from_numpy", false},
    {"torch._tensor._rebuild_from_type_v2", true},
    {"torch._tensor._rebuild_from_type", true},
    {"torch.tensor._rebuild_from_type", true},
};

static struct wf_torch_call call_of(struct wf_py value)
{
    struct wf_py arguments = value.kind == WF_PY_CALL ? value.object->arguments : (struct wf_py){0};
    return (struct wf_torch_call){wf_py_callee(value), arguments, .state = wf_py_state(value)};
}

static const struct wrapper *find_wrapper(struct wf_str function)
{
    for (size_t i = 0; i < WF_COUNT(wrappers); i++)
        if (wf_str_is(function, wrappers[i].function))
            return &wrappers[i];
    return NULL;
}

struct wf_torch_call wf_torch_unwrap(struct wf_py value)
{
    struct wf_torch_call call = call_of(value);
    const struct wrapper *wrapper;
    for (int i = 0; i < MAX_WRAPPERS && (wrapper = find_wrapper(call.function)); i++) {
        struct wf_py outer = call.arguments;
        struct wf_py first = wf_py_at(outer, INNER_FUNCTION);
        call = call_of(first);
        if (wrapper->makes_subclass && first.kind == WF_PY_GLOBAL)
            call = (struct wf_torch_call){
                wf_py_text(first), wf_py_items(wf_py_at(outer, INNER_ARGUMENTS)),
                wf_py_at(outer, INNER_CLASS), wf_py_at(outer, INNER_STATE)};
    }
    return call;
}

struct wf_py wf_torch_attribute(struct wf_py call, const char *name)
{
    struct wf_py slots;
    struct wf_py value = WF_PY_GET(wf_py_attributes(wf_torch_unwrap(call).state, &slots), name);
    return value.kind != WF_PY_NONE ? value : WF_PY_GET(slots, name);
}

/* An unknown flag is refused, since it might change the values as "neg" and "conj" do. */
static const char *parse_flags(struct wf_py flags, struct wf_torch_view *view)
{
    if (flags.kind == WF_PY_NONE)
        return NULL;
    if (flags.kind != WF_PY_DICT || flags.object->count > 2 * MAX_FLAGS)
        return WF_TORCH_MALFORMED;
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

/* Codes of 4 and 2 bits are packed across rows, so the array becomes a flat one of their bytes. */
static const char *place_packed(struct wf_dense *array, uint32_t bits, struct wf_range storage,
                                uint64_t first)
{
    struct wf_dense packed = *array;
    wf_dense_pack(&packed, false);
    for (uint32_t i = 0; i < array->rank; i++)
        if (first != 0 || (array->shape[i] > 1 && packed.strides[i] != array->strides[i]))
            return "it is a slice or a strided view of packed codes";
    if (!wf_dense_place(&packed, (struct wf_range){.bytes = WF_MAX_ELEMENTS}, 0))
        return WF_TORCH_TOO_SHORT;
    array->rank = 1;
    array->shape[0] = wf_divide_up(packed.span.bytes, 8 / bits);
    array->strides[0] = 1;
    return wf_dense_place(array, storage, 0) ? NULL : WF_TORCH_TOO_SHORT;
}

const char *wf_torch_parse_common_arguments(const struct wf_torch_file *file,
                                            struct wf_py arguments,
                                            const struct wf_torch_element *element,
                                            struct wf_torch_view *view)
{
    struct wf_torch_storage storage;
    if (wf_py_items(arguments).count < COMMON_ARGUMENTS)
        return WF_TORCH_MALFORMED;
    if (!wf_torch_find_storage(file, wf_py_at(arguments, STORAGE), &storage))
        return "its storage is not in the file";
    if (!element && !(element = storage.element))
        return "its type is unknown";

    struct wf_dense *array = &view->array;
    *view = (struct wf_torch_view){{element->shown, element->bytes, file->big_endian,
                                    element->holds_pair,
                                    .rank = wf_py_items(wf_py_at(arguments, SHAPE)).count},
                                   .element = element};
    if (array->rank > WF_MAX_RANK)
        return NULL;
    uint64_t first;
    if (!wf_py_as_natural(wf_py_at(arguments, OFFSET), &first) ||
        !wf_py_as_naturals(wf_py_at(arguments, SHAPE), array->rank, array->shape) ||
        !wf_py_as_naturals(wf_py_at(arguments, STRIDES), array->rank, array->strides))
        return WF_TORCH_MALFORMED;
    if (element->code_bits)
        return place_packed(array, element->code_bits, storage.data, first);
    return wf_dense_place(array, storage.data, first) ? NULL : WF_TORCH_TOO_SHORT;
}

static const char *parse(const struct wf_torch_file *file, const struct rebuilder *rebuilder,
                         struct wf_py arguments, struct wf_torch_view *view)
{
    const struct wf_torch_element *element = NULL;
    if (rebuilder->dtype_at &&
        !(element = wf_torch_element_of_dtype(wf_py_at(arguments, rebuilder->dtype_at))))
        return "its type is unknown";
    const char *flaw = wf_torch_parse_common_arguments(file, arguments, element, view);
    return flaw || !rebuilder->flags_at
               ? flaw
               : parse_flags(wf_py_at(arguments, rebuilder->flags_at), view);
}

bool wf_torch_parse_view(const struct wf_torch_file *file, struct wf_py value,
                         struct wf_torch_view *view, const char **flaw)
{
    struct wf_torch_call call = wf_torch_unwrap(value);
    *flaw = NULL;
    for (size_t i = 0; i < WF_COUNT(rebuilders); i++) {
        if (wf_str_is(call.function, rebuilders[i].function)) {
            *flaw = parse(file, &rebuilders[i], call.arguments, view);
            return !*flaw;
        }
    }
    return false;
}
