#include "core/formats/pytorch/object.h"

struct wf_py wf_py_items(struct wf_py value)
{
    if (value.kind == WF_PY_LIST || value.kind == WF_PY_DICT || value.kind == WF_PY_CALL)
        return (struct wf_py){WF_PY_TUPLE, value.object->count, .items = value.object->items};
    return value.kind == WF_PY_TUPLE ? value : (struct wf_py){.kind = WF_PY_TUPLE};
}

struct wf_str wf_py_describe(struct wf_py value)
{
    if (value.kind == WF_PY_CALL)
        value = value.object->callable;
    /* torch's ids have a tag and then a class: of a storage, or in the older format of a module. */
    if (value.kind == WF_PY_PERSISTENT && value.count > 1)
        value = value.items[1];
    bool is_named = value.kind == WF_PY_GLOBAL || value.kind == WF_PY_OPAQUE;
    return is_named ? wf_py_text(value) : wf_str_of("object");
}
