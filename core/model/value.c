#include "core/model/value.h"

static const struct {
    const char *name;
    size_t bytes;
    bool is_signed;
} types[] = {
    [WF_U8] = {"u8", 1, false},       [WF_I8] = {"i8", 1, true},
    [WF_U16] = {"u16", 2, false},     [WF_I16] = {"i16", 2, true},
    [WF_U32] = {"u32", 4, false},     [WF_I32] = {"i32", 4, true},
    [WF_U64] = {"u64", 8, false},     [WF_I64] = {"i64", 8, true},
    [WF_F32] = {"f32", 4, false},     [WF_F64] = {"f64", 8, false},
    [WF_BOOL] = {"bool", 1, false},   [WF_STRING] = {"string", 0, false},
    [WF_ARRAY] = {"array", 0, false}, [WF_JSON] = {"string", 0, false},
};

const char *wf_type_name(enum wf_type type)
{
    return types[type].name;
}

size_t wf_type_bytes(enum wf_type type)
{
    return types[type].bytes;
}

bool wf_type_is_signed(enum wf_type type)
{
    return types[type].is_signed;
}

static struct wf_array decode_array(struct wf_cursor *cursor, uint8_t length_bytes)
{
    struct wf_array array = {.length_bytes = length_bytes};
    array.type = (enum wf_type)wf_cursor_u32(cursor);
    array.count = wf_cursor_uint(cursor, length_bytes);
    array.elements = *cursor;

    if (types[array.type].bytes > 0)
        wf_cursor_take(cursor, array.count * types[array.type].bytes);
    else
        for (uint64_t i = 0; i < array.count; i++)
            wf_value_decode(cursor, array.type, length_bytes);
    array.elements.left -= cursor->left;
    return array;
}

struct wf_value wf_value_decode(struct wf_cursor *cursor, enum wf_type type, uint8_t length_bytes)
{
    struct wf_value value = {.type = type};
    if (type == WF_ARRAY)
        value.array = decode_array(cursor, length_bytes);
    else if (type == WF_STRING || type == WF_JSON)
        value.string = wf_cursor_take(cursor, wf_cursor_uint(cursor, length_bytes));
    else if (types[type].is_signed)
        value.integer = wf_cursor_int(cursor, types[type].bytes);
    else /* the union gives floats their bits */
        value.natural = wf_cursor_uint(cursor, types[type].bytes);
    return value;
}

bool wf_array_take(struct wf_array *array, struct wf_value *element)
{
    if (array->count == 0)
        return false;
    array->count--;
    *element = wf_value_decode(&array->elements, array->type, array->length_bytes);
    return true;
}

void wf_value_encode(struct wf_buffer *out, const struct wf_value *value)
{
    if (value->type == WF_ARRAY) {
        struct wf_array rest = value->array;
        wf_buffer_add_uint(out, rest.type, 4);
        wf_buffer_add_uint(out, rest.count, 8);
        for (struct wf_value element; wf_array_take(&rest, &element);)
            wf_value_encode(out, &element);
    } else if (value->type == WF_STRING || value->type == WF_JSON) {
        wf_buffer_add_uint(out, value->string.bytes, 8);
        wf_buffer_add(out, value->string.data, value->string.bytes);
    } else {
        wf_buffer_add(out, &value->natural, types[value->type].bytes);
    }
}

struct wf_value wf_value_array(enum wf_type type, uint64_t count, const void *encoded, size_t bytes)
{
    return (struct wf_value){
        .type = WF_ARRAY,
        .array = {.type = type,
                  .length_bytes = 8,
                  .count = count,
                  .elements = wf_cursor_over(encoded, bytes)},
    };
}

bool wf_value_as_natural(const struct wf_value *value, uint64_t *natural)
{
    enum wf_type type = value->type;
    bool is_unsigned = type == WF_U8 || type == WF_U16 || type == WF_U32 || type == WF_U64;
    if (!is_unsigned && !(types[type].is_signed && value->integer >= 0))
        return false;
    *natural = value->natural;
    return true;
}

/* The usual case for a vocabulary, and much quicker to tell than the general one. */
static bool are_stored_alike(const struct wf_array *a, const struct wf_array *b)
{
    return a->length_bytes == b->length_bytes && a->elements.big_endian == b->elements.big_endian &&
           wf_str_equal((struct wf_str){(const char *)a->elements.next, a->elements.left},
                        (struct wf_str){(const char *)b->elements.next, b->elements.left});
}

bool wf_values_equal(const struct wf_value *a, const struct wf_value *b)
{
    if (a->type != b->type)
        return false;
    if (a->type == WF_STRING || a->type == WF_JSON)
        return wf_str_equal(a->string, b->string);
    if (a->type == WF_F32)
        return wf_load_u32(&a->f32) == wf_load_u32(&b->f32);
    if (a->type != WF_ARRAY)
        return a->natural == b->natural;

    struct wf_array rest[] = {a->array, b->array};
    if (rest[0].type != rest[1].type || rest[0].count != rest[1].count)
        return false;
    if (are_stored_alike(&rest[0], &rest[1]))
        return true;
    for (struct wf_value x, y; wf_array_take(&rest[0], &x) && wf_array_take(&rest[1], &y);)
        if (!wf_values_equal(&x, &y))
            return false;
    return true;
}
