/* An nn.Module is recognized by its state, since its class may have any name, or none. */
#include "core/formats/pytorch/visitors.h"

/* A quantized convolution's state is a tuple of 15 items, with the weight and bias among them. */
#define CONVOLUTION_ITEMS 15
#define CONVOLUTION_WEIGHT 10
#define CONVOLUTION_BIAS 11

#define ATTRIBUTE_COST 16
#define MAX_ATTRIBUTE_DEPTH 6

static bool has_members(struct wf_py attributes)
{
    return wf_py_identity(WF_PY_GET(attributes, "_parameters")) &&
           wf_py_identity(WF_PY_GET(attributes, "_buffers")) &&
           wf_py_identity(WF_PY_GET(attributes, "_modules"));
}

/* The attributes are the object's state, except that torch.fx passes them as an argument. */
static struct wf_py attributes_of(struct wf_py call)
{
    struct wf_py slots;
    return wf_py_attributes(call.object->state ? wf_py_state(call) : wf_py_argument(call, 0),
                            &slots);
}

static bool is_quantized_convolution(struct wf_py call)
{
    struct wf_py state = wf_py_state(call);
    return state.kind == WF_PY_TUPLE && state.count == CONVOLUTION_ITEMS &&
           wf_str_is(wf_py_callee(state.items[CONVOLUTION_WEIGHT]),
                     "torch._utils._rebuild_qtensor");
}

bool wf_torch_is_module(struct wf_py call)
{
    return has_members(attributes_of(call)) || is_quantized_convolution(call);
}

/* Before protocol 4, a set is a call on a list. */
static struct wf_py items_of_set(struct wf_py set)
{
    return wf_py_items(set.kind == WF_PY_CALL ? wf_py_argument(set, 0) : set);
}

static bool contains(struct wf_py names, struct wf_py name)
{
    for (uint32_t i = 0; name.kind == WF_PY_STRING && i < names.count; i++)
        if (names.items[i].kind == WF_PY_STRING &&
            wf_str_equal(wf_py_text(names.items[i]), wf_py_text(name)))
            return true;
    return false;
}

static bool visit_buffers(struct wf_walk *walk, struct wf_py attributes)
{
    struct wf_py left_out = items_of_set(WF_PY_GET(attributes, "_non_persistent_buffers_set"));
    struct wf_py_pairs pairs = {.mapping = WF_PY_GET(attributes, "_buffers")};
    while (wf_py_next_pair(&pairs)) {
        if (!wf_walk_charge(walk, left_out.count * (1 + (uint64_t)pairs.key.count / 64)))
            return false;
        if (!contains(left_out, pairs.key) &&
            !wf_walk_child(walk, pairs.key, pairs.place, pairs.value))
            return false;
    }
    return true;
}

/* Quantized modules keep their weights in attributes, packed into objects of C++ classes. */
static bool visit_packed(struct wf_walk *walk, struct wf_py attributes)
{
    for (struct wf_py_pairs pairs = {.mapping = attributes}; wf_py_next_pair(&pairs);)
        if (wf_str_is(wf_py_callee(pairs.value), "torch.ScriptObject") &&
            !wf_walk_child(walk, pairs.key, pairs.place, pairs.value))
            return false;
    return true;
}

/* Numbers, texts, and containers of them. A tensor that is no parameter or buffer is left out. */
static bool visit_plain(struct wf_walk *walk, struct wf_py value)
{
    bool is_text = value.kind == WF_PY_STRING || value.kind == WF_PY_GLOBAL;
    if (!wf_walk_afford_attribute(walk, 2 * (walk->path.bytes + ATTRIBUTE_COST) +
                                            (is_text ? value.count : 0)))
        return true;
    if (value.kind <= WF_PY_STRING || is_text)
        return walk->visit_any(walk, value);
    uint64_t items = wf_py_items(value).count;
    if (walk->labels > walk->depth + MAX_ATTRIBUTE_DEPTH ||
        !wf_walk_afford_attribute(walk, items * ATTRIBUTE_COST))
        return true;
    if (value.kind == WF_PY_DICT)
        return wf_walk_mapping(walk, value);
    return (value.kind != WF_PY_TUPLE && value.kind != WF_PY_LIST) || wf_walk_sequence(walk, value);
}

/* Its class, and attributes such as `eps`. Those with an underscore are torch's own. */
static bool visit_settings(struct wf_walk *walk, struct wf_py module)
{
    struct wf_str class = wf_py_describe(module);
    walk->visit_any = walk->visit;
    walk->visit = visit_plain;
    bool ok =
        wf_walk_named(walk, "__class__",
                      (struct wf_py){WF_PY_STRING, (uint32_t) class.bytes, .text = class.data});
    for (struct wf_py_pairs pairs = {.mapping = attributes_of(module)};
         ok && wf_py_next_pair(&pairs);)
        ok = pairs.key.kind != WF_PY_STRING || wf_str_starts_with(wf_py_text(pairs.key), "_") ||
             wf_walk_child(walk, pairs.key, pairs.place, pairs.value);
    walk->visit = walk->visit_any;
    return ok;
}

bool wf_torch_visit_module(struct wf_walk *walk, struct wf_py value)
{
    if (is_quantized_convolution(value))
        return wf_walk_named(walk, "weight", wf_py_at(wf_py_state(value), CONVOLUTION_WEIGHT)) &&
               wf_walk_named(walk, "bias", wf_py_at(wf_py_state(value), CONVOLUTION_BIAS));

    /* A shared child is listed under each of its names, even inside an object that is searched. */
    uint32_t search = walk->search;
    struct wf_py attributes = attributes_of(value);
    walk->search = 0;
    bool ok = visit_settings(walk, value) &&
              wf_walk_mapping(walk, WF_PY_GET(attributes, "_parameters")) &&
              visit_buffers(walk, attributes) && wf_walk_search(walk, attributes, visit_packed) &&
              wf_walk_mapping(walk, WF_PY_GET(attributes, "_modules"));
    walk->search = search;
    return ok;
}
