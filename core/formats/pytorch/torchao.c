/*
 * torchao's 4-bit tensors. Each becomes what torchao itself writes to safetensors: its inner
 * tensors, and a key of JSON with its class and other attributes. core/assemble/ decodes those.
 */
#include "core/formats/pytorch/visitors.h"

#include "core/base/escape.h"
#include "core/formats/pytorch/view.h"

#include <inttypes.h>

/* Among the arguments of _rebuild_wrapper_subclass. */
#define SHAPE_AT 2

#define MAX_NAME_BYTES 64

static struct wf_str last_part(struct wf_str name)
{
    const char *dot = name.bytes > 0 ? memrchr(name.data, '.', name.bytes) : NULL;
    return dot ? (struct wf_str){dot + 1, (size_t)(name.data + name.bytes - dot - 1)} : name;
}

static void add_name(struct wf_buffer *json, struct wf_str name)
{
    wf_escape_json(json, (struct wf_str){name.data, (size_t)wf_min(name.bytes, MAX_NAME_BYTES)});
}

/* A value of any other kind becomes `true`, since only its presence matters. */
static void add_value(struct wf_buffer *json, struct wf_py value)
{
    uint64_t extents[WF_MAX_RANK];
    if (wf_str_is(wf_py_callee(value), "torch.Size"))
        value = wf_py_argument(value, 0);
    uint32_t rank = wf_py_items(value).count;
    if (value.kind == WF_PY_INTEGER) {
        wf_buffer_printf(json, "%" PRId64, value.integer);
    } else if (value.kind == WF_PY_GLOBAL) {
        wf_buffer_add_text(json, "{\"_data\": ");
        add_name(json, last_part(wf_py_text(value)));
        wf_buffer_add_char(json, '}');
    } else if (rank > 0 && rank <= WF_MAX_RANK && wf_py_as_naturals(value, rank, extents)) {
        for (uint32_t i = 0; i < rank; i++)
            wf_buffer_printf(json, "%s%" PRIu64, i == 0 ? "[" : ", ", extents[i]);
        wf_buffer_add_char(json, ']');
    } else {
        wf_buffer_add_text(json, value.kind == WF_PY_BOOL && !value.natural ? "false" : "true");
    }
}

bool wf_torch_visit_packed_torchao(struct wf_walk *walk, struct wf_py value)
{
    struct wf_torch_call call = wf_torch_unwrap(value);
    if (call.subclass.kind != WF_PY_GLOBAL)
        return wf_walk_flaw(walk, WF_TORCH_MALFORMED);
    struct wf_buffer json = {0};
    wf_buffer_add_text(&json, "{\"_type\": ");
    add_name(&json, last_part(wf_py_text(call.subclass)));
    wf_buffer_add_text(&json, ", \"_data\": {\"shape\": ");
    add_value(&json, wf_py_at(call.arguments, SHAPE_AT));

    struct wf_py slots;
    struct wf_py_pairs pairs = {.mapping = wf_py_attributes(call.state, &slots)};
    bool ok = true;
    while (ok && wf_py_next_pair(&pairs)) {
        struct wf_torch_view view;
        const char *flaw;
        ok = wf_walk_charge(walk, MAX_NAME_BYTES);
        if (wf_torch_parse_view(walk->file, pairs.value, &view, &flaw) || flaw) {
            ok = ok && wf_walk_child(walk, pairs.key, pairs.place, pairs.value);
        } else if (pairs.key.kind == WF_PY_STRING && pairs.value.kind != WF_PY_NONE) {
            wf_buffer_add_text(&json, ", ");
            add_name(&json, wf_py_text(pairs.key));
            wf_buffer_add_text(&json, ": ");
            add_value(&json, pairs.value);
        }
    }
    wf_buffer_add_text(&json, "}}");
    ok = ok && (!json.failed || wf_fail_memory(walk->error)) &&
         wf_walk_add_key(walk, (struct wf_value){WF_STRING, .string = {json.data, json.bytes}});
    wf_buffer_free(&json);
    return ok;
}
