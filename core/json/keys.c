#include "core/json/keys.h"

#include "core/base/escape.h"
#include "core/base/text.h"

#include <math.h>

#define TYPE_BIT(type) (1U << (type))
#define LARGEST_EXACT_DOUBLE (INT64_C(1) << 53)

static bool is_spelled_whole(const struct wf_json *number)
{
    struct wf_str spelling = wf_json_spelling(number);
    return strspn(spelling.data, "-0123456789") == spelling.bytes;
}

static void write_number(struct wf_buffer *out, const struct wf_json *number)
{
    if (isfinite(wf_json_number(number)) || is_spelled_whole(number))
        wf_buffer_add_text(out, wf_json_spelling(number).data);
    else if (isnan(wf_json_number(number)))
        wf_buffer_add_text(out, "\"nan\"");
    else
        wf_buffer_add_text(out, wf_json_number(number) < 0 ? "\"-inf\"" : "\"inf\"");
}

/* Writes one line of strict JSON. cJSON's printer would round numbers and cut strings at NUL. */
static void write_json(struct wf_buffer *out, const struct wf_json *item)
{
    bool is_object = wf_json_is_object(item);
    if (wf_json_is_string(item)) {
        wf_escape_json(out, wf_json_string(item));
    } else if (wf_json_is_number(item)) {
        write_number(out, item);
    } else if (wf_json_is_bool(item)) {
        wf_buffer_add_text(out, wf_json_is_true(item) ? "true" : "false");
    } else if (wf_json_is_null(item)) {
        wf_buffer_add_text(out, "null");
    } else {
        wf_buffer_add_char(out, is_object ? '{' : '[');
        WF_JSON_EACH(child, item) {
            if (is_object) {
                wf_escape_json(out, wf_json_name(child));
                wf_buffer_add_text(out, ": ");
            }
            write_json(out, child);
            if (wf_json_next(child))
                wf_buffer_add_text(out, ", ");
        }
        wf_buffer_add_char(out, is_object ? '}' : ']');
    }
}

/* Returns a bit for each type, other than WF_JSON, that can hold `item` exactly. */
static unsigned fitting_types(const struct wf_json *item)
{
    if (wf_json_is_string(item))
        return TYPE_BIT(WF_STRING);
    if (wf_json_is_bool(item))
        return TYPE_BIT(WF_BOOL);
    if (wf_json_is_array(item))
        return TYPE_BIT(WF_ARRAY);
    if (!wf_json_is_number(item))
        return 0;
    if (!is_spelled_whole(item))
        return TYPE_BIT(WF_F64);

    uint64_t natural;
    int64_t integer;
    unsigned types = wf_json_natural(item, &natural) ? TYPE_BIT(WF_U64) : 0;
    if (!wf_json_integer(item, &integer))
        return types;
    if (integer >= -LARGEST_EXACT_DOUBLE && integer <= LARGEST_EXACT_DOUBLE)
        types |= TYPE_BIT(WF_F64);
    return types | TYPE_BIT(WF_I64);
}

static enum wf_type best_type(unsigned types)
{
    static const enum wf_type order[] = {WF_STRING, WF_BOOL, WF_ARRAY, WF_I64, WF_U64, WF_F64};
    for (size_t i = 0; i < WF_COUNT(order); i++)
        if (types & TYPE_BIT(order[i]))
            return order[i];
    return WF_JSON;
}

static bool is_numeric(enum wf_type type)
{
    return wf_type_bytes(type) > 0 && type != WF_BOOL;
}

/* In strict JSON, such as our metadata.json, NaN and the infinities are strings. */
static double float_of(const struct wf_json *item)
{
    return wf_json_is_string(item) ? wf_strtod(wf_json_string(item).data, NULL)
                                   : wf_json_number(item);
}

static void encode(struct wf_buffer *out, const struct wf_json *item, enum wf_type type);

/* The value points into `item`, or into `bytes`, which must start empty. */
static struct wf_value to_value(const struct wf_json *item, enum wf_type type,
                                struct wf_buffer *bytes)
{
    struct wf_value value = {.type = type};
    if (type == WF_ARRAY) {
        unsigned types = ~0U;
        WF_JSON_EACH(element, item)
            types &= fitting_types(element);
        WF_JSON_EACH(element, item)
            encode(bytes, element, best_type(types));
        return wf_value_array(best_type(types), wf_json_count(item), bytes->data, bytes->bytes);
    }
    if (type == WF_JSON) {
        write_json(bytes, item);
        value.string = (struct wf_str){bytes->data, bytes->bytes};
    } else if (type == WF_STRING) {
        value.string = wf_json_string(item);
    } else if (type == WF_BOOL) {
        value.natural = wf_json_is_true(item) != 0;
    } else if (type == WF_F64) {
        value.f64 = float_of(item);
    } else if (type == WF_F32) {
        value.f32 = (float)float_of(item);
    } else if (wf_type_is_signed(type)) {
        wf_json_integer(item, &value.integer);
    } else {
        wf_json_natural(item, &value.natural);
    }
    return value;
}

static void encode(struct wf_buffer *out, const struct wf_json *item, enum wf_type type)
{
    struct wf_buffer bytes = {0};
    struct wf_value value = to_value(item, type, &bytes);
    if (bytes.failed)
        out->failed = true;
    else
        wf_value_encode(out, &value);
    wf_buffer_free(&bytes);
}

bool wf_json_add_key_as(struct wf_model *model, struct wf_str name, const struct wf_json *item,
                        enum wf_type numbers, struct wf_error *error)
{
    enum wf_type type = best_type(fitting_types(item));
    if (is_numeric(numbers) && type != WF_ARRAY)
        type = numbers;
    struct wf_buffer bytes = {0};
    wf_buffer_add(&bytes, name.data, name.bytes);
    if (is_numeric(numbers) && type == WF_ARRAY) {
        wf_buffer_add_uint(&bytes, numbers, sizeof(uint32_t));
        wf_buffer_add_uint(&bytes, wf_json_count(item), sizeof(uint64_t));
        WF_JSON_EACH(element, item)
            encode(&bytes, element, numbers);
    } else {
        encode(&bytes, item, type);
    }
    const char *kept = bytes.failed ? NULL : wf_arena_copy(&model->arena, bytes.data, bytes.bytes);
    size_t value_bytes = bytes.bytes - name.bytes;
    wf_buffer_free(&bytes);
    if (!kept)
        return wf_fail_memory(error);

    struct wf_cursor encoded = wf_cursor_over(kept + name.bytes, value_bytes);
    struct wf_value value = wf_value_decode(&encoded, type, sizeof(uint64_t));
    return wf_model_add_key(model, (struct wf_str){kept, name.bytes}, value, error);
}

bool wf_json_add_key(struct wf_model *model, struct wf_str name, const struct wf_json *item,
                     struct wf_error *error)
{
    return wf_json_add_key_as(model, name, item, WF_JSON, error);
}

bool wf_json_add_keys(struct wf_model *model, struct wf_str name, const struct wf_json *item,
                      struct wf_error *error)
{
    /* An object with a very long name stays one key, since each member would repeat the name. */
    if (!wf_json_is_object(item) || !wf_json_first(item) || name.bytes > WF_NAME_MAX_BYTES)
        return wf_json_add_key(model, name, item, error);

    struct wf_buffer path = {0};
    bool ok = true;
    for (const struct wf_json *member = wf_json_first(item); member && ok;
         member = wf_json_next(member)) {
        struct wf_str last = wf_json_name(member);
        path.bytes = 0;
        wf_buffer_add(&path, name.data, name.bytes);
        wf_buffer_add_char(&path, '.');
        wf_buffer_add(&path, last.data, last.bytes);
        ok = path.failed
                 ? wf_fail_memory(error)
                 : wf_json_add_keys(model, (struct wf_str){path.data, path.bytes}, member, error);
    }
    wf_buffer_free(&path);
    return ok;
}
