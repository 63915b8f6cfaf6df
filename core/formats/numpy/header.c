#include "core/formats/numpy/header.h"

#include "core/base/text.h"

static bool take(struct wf_str *rest, const char *token)
{
    *rest = wf_str_trim(*rest);
    return wf_str_strip_prefix(rest, token);
}

/* Takes a quoted string. Backslash escapes in it are not decoded. */
static bool take_string(struct wf_str *rest, struct wf_str *string)
{
    if (!take(rest, "'") && !take(rest, "\"") && !take(rest, "u'"))
        return false;
    for (size_t i = 0; i < rest->bytes; i += rest->data[i] == '\\' ? 2 : 1) {
        if (rest->data[i] == rest->data[-1]) {
            *string = (struct wf_str){rest->data, i};
            *rest = wf_str_from(*rest, i + 1);
            return true;
        }
    }
    return false;
}

/* numpy writes "|O", and also reads such spellings as "object" and "i4,O". */
static bool names_objects(struct wf_str type)
{
    return memchr(type.data, 'O', type.bytes) || memmem(type.data, type.bytes, "object", 6);
}

/* Skips the fields of a structured type. In each, a string after a comma is a type. */
static bool skip_list(struct wf_str *rest, bool *has_objects)
{
    size_t depth = take(rest, "[");
    while (depth > 0 && rest->bytes > 0) {
        struct wf_str string;
        bool follows_comma = take(rest, ",");
        if (take_string(rest, &string)) {
            *has_objects |= follows_comma && names_objects(string);
            continue;
        }
        if (rest->bytes == 0)
            break;
        depth += rest->data[0] == '[';
        depth -= rest->data[0] == ']';
        *rest = wf_str_from(*rest, 1);
        if (depth == 0)
            return true;
    }
    return false;
}

static bool take_natural(struct wf_str *rest, uint64_t *natural)
{
    *rest = wf_str_trim(*rest);
    if (!wf_str_take_natural(rest, natural))
        return false;
    take(rest, "L"); /* Python 2 wrote long integers with this suffix. */
    return true;
}

static bool take_shape(struct wf_str *rest, struct wf_dense *array)
{
    array->rank = 0;
    if (!take(rest, "("))
        return false;
    while (!take(rest, ")")) {
        uint64_t extent;
        if (!take_natural(rest, &extent))
            return false;
        if (array->rank++ < WF_MAX_RANK)
            array->shape[array->rank - 1] = extent;
        if (!take(rest, ","))
            return take(rest, ")");
    }
    return true;
}

bool wf_npy_parse_header(struct wf_str text, struct wf_npy_header *header, struct wf_dense *array)
{
    bool has_descr = false;
    bool has_order = false;
    bool has_shape = false;
    *header = (struct wf_npy_header){.descr = wf_str_of("")};
    if (!take(&text, "{"))
        return false;
    for (struct wf_str name; take_string(&text, &name);) {
        bool ok = false;
        if (!take(&text, ":"))
            return false;
        if (wf_str_is(name, "descr") && !has_descr) {
            ok = has_descr =
                take_string(&text, &header->descr) || skip_list(&text, &header->has_objects);
            header->has_objects |= names_objects(header->descr);
        } else if (wf_str_is(name, "fortran_order")) {
            header->fortran_order = take(&text, "True");
            ok = has_order = header->fortran_order || take(&text, "False");
        } else if (wf_str_is(name, "shape")) {
            ok = has_shape = take_shape(&text, array);
        }
        if (!ok)
            return false;
        if (!take(&text, ","))
            break;
    }
    return take(&text, "}") && has_descr && has_order && has_shape;
}
