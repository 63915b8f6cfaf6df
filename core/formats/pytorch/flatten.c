/* From the saved object to keys and tensors, named by their dotted paths. */
#include "core/formats/pytorch/view.h"

#include <inttypes.h>
#include <stdio.h>

/*
 * A container may be reached by many paths, so a tiny pickle can stand for an endless tree. The
 * walk pays for its steps, and for the bytes that it adds to the model, out of an allowance.
 */
#define BASE_ALLOWANCE (8 * WF_MIB)
#define ALLOWANCE_FOR_PICKLE_BYTE 64
#define STEP_COST 16
#define TENSOR_COST 256

/* Values that were passed over for one reason. They share a warning. */
struct omission {
    struct wf_str what; /* a type, or a flaw */
    bool is_type;
    struct wf_str first_name;
    uint64_t others;
    struct omission *next;
};

struct walk {
    struct wf_torch_file *file;
    struct wf_error *error;
    uint64_t allowance;

    struct wf_buffer path;
    uint32_t depth;
    const void *ancestors[WF_MAX_NESTING];

    struct wf_map omissions_by_reason;
    struct omission *omissions;
    struct omission **next_omission;
};

static bool visit(struct walk *walk, struct wf_py value);

static bool pay(struct walk *walk, uint64_t cost)
{
    if (cost > walk->allowance)
        return wf_fail(walk->error,
                       "the pickle's names and shared containers unfold to more than the limit of "
                       "8 MiB and %d times its size, or 1 GiB",
                       ALLOWANCE_FOR_PICKLE_BYTE);
    walk->allowance -= cost;
    return true;
}

static bool keep(struct walk *walk, struct wf_str *text)
{
    if (!pay(walk, text->bytes))
        return false;
    text->data = wf_arena_copy(&walk->file->model->arena, text->data, text->bytes);
    return text->data || wf_fail_memory(walk->error);
}

static bool keep_name(struct walk *walk, const char *name_of_root, struct wf_str *name)
{
    *name = walk->depth > 0 ? (struct wf_str){walk->path.data, walk->path.bytes}
                            : wf_str_of(name_of_root);
    return keep(walk, name);
}

static bool omit(struct walk *walk, struct wf_str what, bool is_type)
{
    struct omission *omission = wf_map_get(&walk->omissions_by_reason, what);
    if (omission) {
        omission->others++;
        return true;
    }
    omission = wf_arena_alloc(&walk->file->pickle.arena, 1, sizeof *omission);
    if (!omission || !wf_map_put(&walk->omissions_by_reason, what, omission))
        return wf_fail_memory(walk->error);
    *omission = (struct omission){.what = what, .is_type = is_type};
    *walk->next_omission = omission;
    walk->next_omission = &omission->next;
    return keep_name(walk, "the saved object", &omission->first_name);
}

static void warn_of_omissions(const struct walk *walk)
{
    for (const struct omission *omission = walk->omissions; omission; omission = omission->next) {
        char others[48] = "";
        if (omission->others > 0)
            (void)snprintf(others, sizeof others, " (and %" PRIu64 " more)", omission->others);
        wf_model_warn(walk->file->model, walk->file->source->path, "passed over %s%s: %s%s",
                      WF_ESCAPED(omission->first_name), others,
                      omission->is_type ? "weightfs does not read " : "",
                      WF_ESCAPED(omission->what));
    }
}

static bool add_key(struct walk *walk, struct wf_value value)
{
    struct wf_str name;
    return keep_name(walk, "value", &name) &&
           (value.type != WF_STRING || keep(walk, &value.string)) &&
           wf_model_add_key(walk->file->model, name, value, walk->error);
}

/* A key with no short text of its own, such as a tuple, is named after its place. */
static void add_label(struct wf_buffer *path, struct wf_py key, uint32_t place)
{
    if (key.kind == WF_PY_STRING)
        wf_buffer_add(path, key.text, key.count);
    else if (key.kind == WF_PY_INTEGER)
        wf_buffer_printf(path, "%" PRId64, key.integer);
    else if (key.kind == WF_PY_UNSIGNED)
        wf_buffer_add_decimal(path, key.natural);
    else if (key.kind == WF_PY_BOOL)
        wf_buffer_add_text(path, key.natural ? "True" : "False");
    else if (key.kind == WF_PY_NONE)
        wf_buffer_add_text(path, "None");
    else
        wf_buffer_printf(path, "#%u", place);
}

static bool visit_child(struct walk *walk, struct wf_py key, uint32_t place, struct wf_py value)
{
    size_t parent_bytes = walk->path.bytes;
    if (walk->depth > 1)
        wf_buffer_add_char(&walk->path, '.');
    add_label(&walk->path, key, place);
    if (walk->path.failed)
        return wf_fail_memory(walk->error);
    bool ok = pay(walk, STEP_COST + walk->path.bytes - parent_bytes) && visit(walk, value);
    walk->path.bytes = parent_bytes;
    return ok;
}

static bool visit_sequence(struct walk *walk, struct wf_py sequence)
{
    struct wf_py values = wf_py_items(sequence);
    for (uint32_t i = 0; i < values.count; i++)
        if (!visit_child(walk, (struct wf_py){WF_PY_INTEGER, .integer = i}, i, values.items[i]))
            return false;
    return true;
}

static bool visit_dict(struct walk *walk, struct wf_py dict)
{
    struct wf_py both = wf_py_items(dict);
    for (uint32_t i = 0; i + 1 < both.count; i += 2)
        if (!visit_child(walk, both.items[i], i / 2, both.items[i + 1]))
            return false;
    return true;
}

static struct wf_py first_argument(struct wf_py call)
{
    struct wf_py arguments = call.object->arguments;
    return arguments.count > 0 ? arguments.items[0] : (struct wf_py){0};
}

/* Items are added after the call, or given to it: as a dict, or by Python 2 as a list of pairs. */
static bool visit_mapping(struct walk *walk, struct wf_py call)
{
    struct wf_py given = first_argument(call);
    if (given.kind == WF_PY_DICT && !visit_dict(walk, given))
        return false;
    struct wf_py pairs = wf_py_items(given);
    for (uint32_t i = 0; given.kind == WF_PY_LIST && i < pairs.count; i++) {
        struct wf_py pair = wf_py_items(pairs.items[i]);
        if (pair.count != 2)
            return omit(walk, wf_str_of("its items are not pairs"), false);
        if (!visit_child(walk, pair.items[0], i, pair.items[1]))
            return false;
    }
    return visit_dict(walk, call);
}

static bool visit_size(struct walk *walk, struct wf_py call)
{
    return visit_sequence(walk, first_argument(call));
}

typedef bool visitor(struct walk *walk, struct wf_py container);

/* The classes that are no more than containers. */
static const struct {
    const char *name;
    visitor *visit_items;
} containers[] = {
    {"collections.OrderedDict", visit_mapping},
    {"collections.defaultdict", visit_mapping},
    {"collections.Counter", visit_mapping},
    {"torch.Size", visit_size},
};

static bool enter(struct walk *walk, struct wf_py container, visitor *visit_items)
{
    /* A tuple cannot hold itself, except by way of a container that can. */
    const void *identity = container.kind == WF_PY_TUPLE ? NULL : container.object;
    for (uint32_t i = 0; identity && i < walk->depth; i++)
        if (walk->ancestors[i] == identity)
            return omit(walk, wf_str_of("it leads back to a container that holds it"), false);
    if (walk->depth == WF_MAX_NESTING)
        return wf_fail(walk->error, "containers are nested deeper than the limit of %u",
                       WF_MAX_NESTING);

    walk->ancestors[walk->depth++] = identity;
    bool ok = visit_items(walk, container);
    walk->depth--;
    return ok;
}

static bool visit_tensor(struct walk *walk, struct wf_py call)
{
    struct wf_torch_view view;
    const char *flaw;
    if (!wf_torch_parse_view(walk->file, call, &view, &flaw))
        return omit(walk, flaw ? wf_str_of(flaw) : wf_py_describe(call), !flaw);
    struct wf_str name;
    return pay(walk, TENSOR_COST) && keep_name(walk, "tensor", &name) &&
           wf_torch_add_tensor(walk->file, name, &view, walk->error);
}

static bool visit_call(struct walk *walk, struct wf_py call)
{
    for (size_t i = 0; i < WF_COUNT(containers); i++)
        if (wf_py_is(call.object->callable, WF_PY_GLOBAL, containers[i].name))
            return enter(walk, call, containers[i].visit_items);
    return visit_tensor(walk, call);
}

static bool visit(struct walk *walk, struct wf_py value)
{
    switch (value.kind) {
    case WF_PY_NONE:
        return true;
    case WF_PY_BOOL:
        return add_key(walk, (struct wf_value){WF_BOOL, .natural = value.natural});
    case WF_PY_INTEGER:
        return add_key(walk, (struct wf_value){WF_I64, .integer = value.integer});
    case WF_PY_UNSIGNED:
        return add_key(walk, (struct wf_value){WF_U64, .natural = value.natural});
    case WF_PY_FLOAT:
        return add_key(walk, (struct wf_value){WF_F64, .f64 = value.real});
    case WF_PY_STRING:
        return add_key(walk, (struct wf_value){WF_STRING, .string = wf_py_text(value)});
    case WF_PY_TUPLE:
    case WF_PY_LIST:
        return enter(walk, value, visit_sequence);
    case WF_PY_DICT:
        return enter(walk, value, visit_dict);
    case WF_PY_CALL:
        return visit_call(walk, value);
    default:
        return omit(walk, wf_py_describe(value), true);
    }
}

bool wf_torch_flatten(struct wf_torch_file *file, struct wf_error *error)
{
    uint64_t allowance = BASE_ALLOWANCE + ALLOWANCE_FOR_PICKLE_BYTE * file->pickle.bytes;
    struct walk walk = {
        .file = file, .error = error, .allowance = wf_min(allowance, WF_MAX_HEADER_BYTES)};
    walk.next_omission = &walk.omissions;

    bool ok = visit(&walk, file->pickle.root) && wf_torch_mark_cut(file, error);
    if (ok)
        warn_of_omissions(&walk);
    wf_buffer_free(&walk.path);
    wf_map_free(&walk.omissions_by_reason);
    return ok;
}
