/* Turns the saved object into keys and tensors. Classes with rules of their own are in a table. */
#include "core/formats/pytorch/tensor.h"
#include "core/formats/pytorch/visitors.h"

#define SCANS_OF_ATTRIBUTES 4

/* A larger dict with plain attributes is one that repeats each item as an attribute. */
#define MAX_SCANNED_ITEMS 512

static bool visit_first_argument(struct wf_walk *walk, struct wf_py call)
{
    return walk->visit(walk, wf_py_argument(call, 0));
}

static bool visit_size(struct wf_walk *walk, struct wf_py call)
{
    return wf_walk_sequence(walk, wf_py_argument(call, 0));
}

/* Visits an object's attributes by name. Any other state is visited in place of the object. */
static bool visit_state(struct wf_walk *walk, struct wf_py call)
{
    struct wf_py state = wf_torch_unwrap(call).state;
    struct wf_py slots;
    struct wf_py attributes = wf_py_attributes(state, &slots);
    if (attributes.kind == WF_PY_NONE && slots.kind == WF_PY_NONE)
        return walk->visit(walk, state);
    return wf_walk_mapping(walk, attributes) && wf_walk_mapping(walk, slots);
}

/* OmegaConf keeps a container's items in _content, and a leaf's value in _val. */
static bool visit_omegaconf(struct wf_walk *walk, struct wf_py call)
{
    return walk->visit(walk, wf_torch_attribute(call, "_content")) &&
           walk->visit(walk, wf_torch_attribute(call, "_val"));
}

/* A ScriptObject's state is a pair: the state of a C++ object, and the name of its class. */
static bool visit_script_object(struct wf_walk *walk, struct wf_py call)
{
    return walk->visit(walk, wf_py_at(wf_py_state(call), 0));
}

/* A meta tensor has no values, and those of a sparse one mean little without their indices. */
static bool visit_lost(struct wf_walk *walk, struct wf_py call)
{
    return wf_walk_remark(walk, WF_REMARK_LOST, wf_torch_unwrap(call).function);
}

/* The order of a set's items changes from run to run, so each plain one becomes a name. */
static bool visit_set(struct wf_walk *walk, struct wf_py set)
{
    struct wf_py items = wf_py_items(set.kind == WF_PY_CALL ? wf_py_argument(set, 0) : set);
    for (uint32_t i = 0; i < items.count; i++) {
        struct wf_py item = items.items[i];
        bool is_name = item.kind == WF_PY_STRING || item.kind == WF_PY_INTEGER;
        if (!(is_name ? wf_walk_child(walk, item, i, (struct wf_py){WF_PY_BOOL, .natural = true})
                      : wf_walk_child(walk, (struct wf_py){WF_PY_INTEGER, .integer = i}, i, item)))
            return false;
    }
    return true;
}

static bool search_set(struct wf_walk *walk, struct wf_py set)
{
    return wf_walk_search(walk, set, visit_set);
}

/* A row with an `end` matches any name with that start and end, since classes change modules. */
static const struct {
    const char *start;
    const char *end;
    wf_visitor *visit;
} classes[] = {
    {"collections.OrderedDict", NULL, wf_walk_mapping},
    {"collections.defaultdict", NULL, wf_walk_mapping},
    {"collections.Counter", NULL, wf_walk_mapping},
    {"torch.Size", NULL, visit_size},
    {"builtins.set", NULL, search_set},
    {"__builtin__.set", NULL, search_set},

    {"argparse.Namespace", NULL, visit_state},
    {"types.SimpleNamespace", NULL, visit_state},
    {"omegaconf.", "Config", visit_omegaconf},
    {"omegaconf.nodes.", "Node", visit_omegaconf},

    {"numpy.", "core.multiarray._reconstruct", wf_torch_visit_array},
    {"numpy.", "core.numeric._frombuffer", wf_torch_visit_buffer_array},
    {"numpy.", "core.multiarray.scalar", wf_torch_visit_scalar},

    {"torch._utils._rebuild_qtensor", NULL, wf_torch_visit_qtensor},
    {"torchao.quantization.", ".Int8Tensor", wf_torch_visit_torchao},
    {"torchao.quantization.", ".Float8Tensor", wf_torch_visit_torchao},
    {"torchao.quantization.", ".IntxUnpackedToInt8Tensor", wf_torch_visit_torchao},
    {"torchao.", ".Int4Tensor", wf_torch_visit_packed_torchao},
    {"torchao.", ".Int4TilePackedTo4dTensor", wf_torch_visit_packed_torchao},
    {"torchao.", ".MXTensor", wf_torch_visit_packed_torchao},
    {"torchao.", ".NF4Tensor", wf_torch_visit_packed_torchao},
    {"torchao.", ".NVFP4Tensor", wf_torch_visit_packed_torchao},
    {"torch._utils._rebuild_sparse", "", visit_lost},
    {"torch._utils._rebuild_meta_tensor", "", visit_lost},
    {"torch.distributed.", ".DTensor", wf_torch_visit_dtensor},

    {"__torch__.", "", visit_state}, /* any class of TorchScript */
    {"torch.jit._pickle.", "", visit_first_argument},
    {"torch.ScriptObject", NULL, visit_script_object},
};

static wf_visitor *find_visitor(struct wf_str name)
{
    for (size_t i = 0; i < WF_COUNT(classes); i++)
        if (classes[i].end ? wf_str_starts_with(name, classes[i].start) &&
                                 wf_str_ends_with(name, classes[i].end)
                           : wf_str_is(name, classes[i].start))
            return classes[i].visit;
    return NULL;
}

static struct wf_str class_of(struct wf_py value)
{
    struct wf_torch_call call = wf_torch_unwrap(value);
    if (call.subclass.kind == WF_PY_GLOBAL)
        return wf_py_text(call.subclass);
    return call.function.bytes > 0 ? call.function : wf_py_describe(value);
}

static bool is_plain(struct wf_py value)
{
    return value.kind > WF_PY_NONE && value.kind <= WF_PY_GLOBAL;
}

/* An enum, a device or a path is a call with one argument, which stands for the whole object. */
static bool visit_parts(struct wf_walk *walk, struct wf_py object)
{
    struct wf_torch_call call = wf_torch_unwrap(object);
    struct wf_py first = wf_py_at(call.arguments, 0);
    if (call.arguments.count == 1 && is_plain(first) && call.state.kind == WF_PY_NONE &&
        wf_py_items(object).count == 0)
        return walk->visit(walk, first);
    return visit_state(walk, object) && wf_walk_sequence(walk, object) &&
           wf_walk_sequence(walk, call.arguments);
}

static bool visit_unknown_object(struct wf_walk *walk, struct wf_py object)
{
    return wf_walk_search(walk, object, visit_parts) &&
           wf_walk_remark(walk, WF_REMARK_SEARCHED, class_of(object));
}

/* Visits the attributes of a dict subclass, except those that only repeat one of its items. */
static bool visit_further_attributes(struct wf_walk *walk, struct wf_py call)
{
    struct wf_py slots;
    struct wf_py_pairs pairs = {.mapping = wf_py_attributes(wf_py_state(call), &slots)};
    while (wf_py_next_pair(&pairs)) {
        bool may_hold_tensors = pairs.value.kind >= WF_PY_TUPLE;
        if (pairs.key.kind != WF_PY_STRING ||
            (!may_hold_tensors && call.object->count > MAX_SCANNED_ITEMS))
            continue;
        if (!wf_walk_charge(walk, call.object->count * (1 + (uint64_t)pairs.key.count / 64) / 8))
            return false;
        if (wf_py_get(call, wf_py_text(pairs.key)).kind == WF_PY_NONE &&
            !wf_walk_child(walk, pairs.key, pairs.place, pairs.value))
            return false;
    }
    return true;
}

static bool visit_dict_subclass(struct wf_walk *walk, struct wf_py call)
{
    struct wf_py items = {WF_PY_DICT, .object = call.object};
    return wf_walk_mapping(walk, items) && wf_walk_search(walk, call, visit_further_attributes);
}

static bool visit_object(struct wf_walk *walk, struct wf_py call)
{
    struct wf_py slots;
    struct wf_py attributes = wf_py_attributes(wf_torch_unwrap(call).state, &slots);
    uint64_t scanned = (uint64_t)wf_py_items(attributes).count + wf_py_items(slots).count +
                       wf_py_items(wf_py_argument(call, 0)).count;
    if (!wf_walk_charge(walk, SCANS_OF_ATTRIBUTES * scanned))
        return false;
    wf_visitor *visit_class = find_visitor(class_of(call));
    if (visit_class)
        return visit_class(walk, call);
    bool is_module = wf_torch_is_module(call);
    if (!is_module && !call.object->has_keys)
        return visit_unknown_object(walk, call);
    wf_import_mark_read(wf_py_class(call));
    return is_module ? wf_torch_visit_module(walk, call) : visit_dict_subclass(walk, call);
}

static bool visit_call(struct wf_walk *walk, struct wf_py call)
{
    struct wf_torch_view view;
    const char *flaw;
    if (!wf_torch_parse_view(walk->file, call, &view, &flaw))
        return flaw ? wf_walk_flaw(walk, flaw) : wf_walk_enter(walk, call, visit_object);
    wf_import_mark_read(wf_torch_unwrap(call).subclass);
    struct wf_str name;
    return wf_walk_name_tensor(walk, &name) &&
           (walk->is_dry ||
            wf_walk_list(walk, wf_torch_new_tensor(walk->file->model, name, &view, walk->error)));
}

static bool visit(struct wf_walk *walk, struct wf_py value)
{
    switch (value.kind) {
    case WF_PY_NONE:
        return true;
    case WF_PY_BOOL:
        return wf_walk_add_key(walk, (struct wf_value){WF_BOOL, .natural = value.natural});
    case WF_PY_INTEGER:
        return wf_walk_add_key(walk, (struct wf_value){WF_I64, .integer = value.integer});
    case WF_PY_UNSIGNED:
        return wf_walk_add_key(walk, (struct wf_value){WF_U64, .natural = value.natural});
    case WF_PY_FLOAT:
        return wf_walk_add_key(walk, (struct wf_value){WF_F64, .f64 = value.real});
    case WF_PY_STRING:
    case WF_PY_BYTES:
    case WF_PY_GLOBAL:
        return wf_walk_add_key(walk, (struct wf_value){WF_STRING, .string = wf_py_text(value)});
    case WF_PY_TUPLE:
    case WF_PY_LIST:
        return wf_walk_enter(walk, value, wf_walk_sequence);
    case WF_PY_DICT:
        return wf_walk_enter(walk, value, wf_walk_mapping);
    case WF_PY_SET:
        return wf_walk_enter(walk, value, search_set);
    case WF_PY_CALL:
        return visit_call(walk, value);
    default:
        if (value.kind == WF_PY_PERSISTENT && value.count > 0 &&
            wf_py_is(value.items[0], WF_PY_STRING, "storage"))
            return wf_walk_flaw(walk, "it is a storage without a tensor that weightfs knows");
        return wf_walk_remark(walk, WF_REMARK_UNREAD, wf_py_describe(value));
    }
}

bool wf_torch_flatten(struct wf_torch_file *file, const struct wf_str *root, struct wf_error *error)
{
    return wf_walk_run(&(struct wf_walk){.file = file, .error = error, .visit = visit}, root);
}
