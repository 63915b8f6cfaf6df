#include "core/convert/key_edits.h"

#include "core/json/json.h"

#include <float.h>
#include <math.h>

#define MAX_ALIGNMENT (1U << 20)

/* The type of a value, or of the elements of an array. */
struct type {
    enum wf_type element;
    bool is_array;
};

static bool parse_type(struct wf_str text, struct type *type)
{
    type->is_array = wf_str_strip_prefix(&text, "array[") && wf_str_strip_suffix(&text, "]");
    for (type->element = WF_U8; type->element <= WF_F64; type->element++)
        if (type->element != WF_ARRAY && wf_str_is(text, wf_type_name(type->element)))
            return true;
    return false;
}

bool wf_key_edit_parse(struct wf_key_edit *edit, const char *text, bool has_value,
                       struct wf_error *error)
{
    const char *equals = has_value ? strchr(text, '=') : text + strlen(text);
    if (!equals || equals == text)
        return wf_fail(error, has_value ? "expected KEY=VALUE" : "expected a key");
    *edit = (struct wf_key_edit){.name = {text, (size_t)(equals - text)}};
    if (!has_value)
        return true;
    edit->text = wf_str_of(equals + 1);
    const char *colon = memrchr(text, ':', edit->name.bytes);
    if (!colon)
        return true;
    edit->name.bytes = (size_t)(colon - text);
    edit->type = (struct wf_str){colon + 1, (size_t)(equals - colon - 1)};
    return (colon > text && parse_type(edit->type, &(struct type){0})) ||
           wf_fail(
               error,
               "expected KEY:TYPE=VALUE, with a type such as u32, f32, bool, string or array[i32]");
}

/* A number such as 1e6 is an integer too. */
static bool convert_integer(const struct wf_json *item, struct wf_value *value)
{
    unsigned bits = 8 * (unsigned)wf_type_bytes(value->type);
    double number = wf_json_number(item);
    bool is_exact = fabs(number) < 0x1p53 && number == floor(number);
    if (!wf_type_is_signed(value->type)) {
        value->natural = is_exact && number >= 0 ? (uint64_t)number : 0;
        return ((is_exact && number >= 0) || wf_json_natural(item, &value->natural)) &&
               value->natural <= UINT64_MAX >> (64 - bits);
    }
    value->integer = is_exact ? (int64_t)number : 0;
    int64_t most = INT64_MAX >> (64 - bits);
    return (is_exact || wf_json_integer(item, &value->integer)) && value->integer <= most &&
           value->integer >= -most - 1;
}

static bool convert(const struct wf_json *item, enum wf_type type, struct wf_value *value)
{
    double number = wf_json_number(item);
    *value = (struct wf_value){.type = type};
    switch (type) {
    case WF_STRING:
        value->string = wf_json_string(item);
        return wf_json_is_string(item);
    case WF_BOOL:
        value->natural = wf_json_is_true(item);
        return wf_json_is_bool(item);
    case WF_F64:
        value->f64 = number;
        return isfinite(number);
    case WF_F32:
        value->f32 = fabs(number) <= FLT_MAX ? (float)number : 0;
        return fabs(number) <= FLT_MAX && (value->f32 != 0 || number == 0);
    case WF_ARRAY:
    case WF_JSON:
        return false;
    default:
        return convert_integer(item, value);
    }
}

/* Fails with ENOMEM, or else leaves the message to the caller. */
static bool convert_array(struct wf_model *model, const struct wf_json *list, enum wf_type type,
                          struct wf_value *value, struct wf_error *error)
{
    struct wf_buffer encoded = {0};
    uint64_t count = 0;
    bool fits = wf_json_is_array(list);
    for (const struct wf_json *item = wf_json_first(list); fits && item;
         item = wf_json_next(item)) {
        fits = convert(item, type, value);
        if (fits)
            wf_value_encode(&encoded, value);
        count++;
    }
    const void *kept = encoded.failed ? wf_check_memory(NULL, error)
                                      : wf_model_copy(model, encoded.data, encoded.bytes, error);
    *value = wf_value_array(type, count, kept, encoded.bytes);
    wf_buffer_free(&encoded);
    return fits && kept;
}

static bool parse_value(struct wf_model *model, struct wf_str text, struct type type,
                        struct wf_value *value, struct wf_error *error)
{
    if (type.element == WF_STRING && !type.is_array) {
        *value = (struct wf_value){WF_STRING, .string = text};
        return true;
    }
    error->code = 0;
    const struct wf_json *item = wf_json_parse(text, &model->arena, error);
    if (item && (type.is_array ? convert_array(model, item, type.element, value, error)
                               : convert(item, type.element, value)))
        return true;
    return error->code != ENOMEM &&
           wf_fail(error, "%s does not fit the type %s%s%s", WF_ESCAPED(text),
                   type.is_array ? "array[" : "", wf_type_name(type.element),
                   type.is_array ? "]; write it as JSON" : "");
}

/* Two keys mean something to weightfs itself. */
static bool follow(struct wf_model *model, struct wf_str name, const struct wf_value *value,
                   struct wf_error *error)
{
    uint64_t bytes;
    if (wf_str_is(name, "general.architecture") && wf_model_is_gguf(model))
        model->architecture = value && value->type == WF_STRING ? value->string : wf_str_of("");
    return !value || !wf_str_is(name, "general.alignment") ||
           (value->type == WF_U32 && wf_value_as_natural(value, &bytes) && bytes > 0 &&
            bytes <= MAX_ALIGNMENT && (bytes & (bytes - 1)) == 0) ||
           wf_fail(error, "expected a u32 that is a power of two, up to %u", MAX_ALIGNMENT);
}

static uint32_t index_of(const struct wf_model *model, const struct wf_key_edit *edit)
{
    uint32_t index = 0;
    while (index < model->key_count && !wf_str_equal(model->keys[index]->name.stored, edit->name))
        index++;
    return index;
}

struct wf_key *wf_key_edit_find(const struct wf_model *model, const struct wf_key_edit *edit)
{
    uint32_t index = index_of(model, edit);
    return index < model->key_count ? model->keys[index] : NULL;
}

bool wf_key_edit_value(struct wf_model *model, const struct wf_key_edit *edit,
                       const struct wf_value *old, struct wf_value *value, struct wf_error *error)
{
    struct type type = {WF_STRING, false};
    if (edit->type.bytes > 0)
        parse_type(edit->type, &type);
    else if (old && old->type == WF_ARRAY)
        type = (struct type){old->array.type, true};
    else if (old && old->type != WF_JSON)
        type.element = old->type;
    return parse_value(model, edit->text, type, value, error);
}

bool wf_fail_no_key(struct wf_error *error)
{
    wf_error_set(error, "the model has no such key");
    error->code = ENOENT;
    return false;
}

static bool apply(struct wf_model *model, const struct wf_key_edit *edit, struct wf_error *error)
{
    struct wf_key *key = wf_key_edit_find(model, edit);
    if (!edit->text.data) {
        if (!key)
            return wf_fail_no_key(error);
        uint32_t index = index_of(model, edit);
        memmove(model->keys + index, model->keys + index + 1,
                (--model->key_count - index) * sizeof *model->keys);
        return follow(model, edit->name, NULL, error);
    }

    struct wf_value value;
    if (!wf_key_edit_value(model, edit, key ? &key->value : NULL, &value, error) ||
        !follow(model, edit->name, &value, error))
        return false;
    if (key)
        key->value = value;
    return key || wf_model_add_key(model, edit->name, value, error);
}

bool wf_key_edit_apply(struct wf_model *model, const struct wf_key_edit *edit,
                       struct wf_error *error)
{
    return apply(model, edit, error) || wf_fail_in(error, "key %s", WF_ESCAPED(edit->name));
}
