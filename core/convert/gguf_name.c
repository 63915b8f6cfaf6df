#include "core/convert/gguf_name.h"

#define MAX_DIGITS 9

/* Only as printf writes it, so that no two names mean the same. */
static uint32_t parse_number(const char *start, const char *end)
{
    if (end == start || end - start > MAX_DIGITS || (*start == '0' && end - start > 1))
        return WF_NO_NUMBER;
    uint32_t number = 0;
    for (; start < end; start++) {
        if (*start < '0' || *start > '9')
            return WF_NO_NUMBER;
        number = 10 * number + (uint32_t)(*start - '0');
    }
    return number;
}

const char *wf_gguf_name_take_stack(struct wf_str *name)
{
    return wf_str_strip_prefix(name, "enc.")   ? "enc."
           : wf_str_strip_prefix(name, "dec.") ? "dec."
                                               : "";
}

uint32_t wf_name_take_layer(struct wf_str *name, const char *prefix)
{
    struct wf_str rest = *name;
    const char *dot =
        wf_str_strip_prefix(&rest, prefix) ? memchr(rest.data, '.', rest.bytes) : NULL;
    uint32_t layer = dot ? parse_number(rest.data, dot) : WF_NO_NUMBER;
    if (layer != WF_NO_NUMBER)
        *name = (struct wf_str){dot + 1, (size_t)(rest.data + rest.bytes - dot - 1)};
    return layer;
}

uint32_t wf_gguf_name_take_layer(struct wf_str *name, const char **stack)
{
    struct wf_str rest = *name;
    const char *found = wf_gguf_name_take_stack(&rest);
    uint32_t layer = wf_name_take_layer(&rest, "blk.");
    *stack = layer == WF_NO_NUMBER ? "" : found;
    if (layer != WF_NO_NUMBER)
        *name = rest;
    return layer;
}

uint32_t wf_gguf_name_take_expert(struct wf_str *stem)
{
    const char *dot = stem->bytes > 0 ? memrchr(stem->data, '.', stem->bytes) : NULL;
    uint32_t expert = dot ? parse_number(dot + 1, stem->data + stem->bytes) : WF_NO_NUMBER;
    if (expert != WF_NO_NUMBER)
        stem->bytes = (size_t)(dot - stem->data);
    return expert;
}
