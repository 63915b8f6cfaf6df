#include "core/convert/result.h"

#include "core/base/escape.h"
#include "core/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define READ_WIDTH 24 /* of the longest double */

static void print_shortest(char text[READ_WIDTH + 1], double number, bool is_f32)
{
    for (int digits = is_f32 ? 6 : 15; digits <= 17; digits++) {
        if (wf_snprintf(text, READ_WIDTH + 1, "%.*g", digits, number) > 0 &&
            (is_f32 ? strtof_l(text, NULL, wf_c_locale()) == (float)number
                    : wf_strtod(text, NULL) == number))
            break;
    }
}

struct wf_result wf_result_real(double number, bool is_f32)
{
    char text[READ_WIDTH + 1];
    print_shortest(text, number, is_f32);
    return wf_result_number(WF_RESULT_REAL, wf_strtod(text, NULL));
}

void wf_result_print(struct wf_buffer *out, const struct wf_result *result)
{
    char text[READ_WIDTH + sizeof ".0"];
    if (result->type == WF_RESULT_STRING) {
        wf_escape_json(out, result->text);
    } else if (result->type == WF_RESULT_JSON) {
        wf_buffer_add(out, result->text.data, result->text.bytes);
    } else if (result->type == WF_RESULT_BOOL) {
        wf_buffer_add_text(out, result->number != 0 ? "true" : "false");
    } else {
        print_shortest(text, result->number, false);
        if (result->type == WF_RESULT_REAL && !strpbrk(text, ".e"))
            memcpy(text + strlen(text), ".0", sizeof ".0");
        wf_buffer_printf(out, "%*s", result->is_read ? READ_WIDTH : 0, text);
    }
}

struct wf_result wf_result_of(const struct wf_value *value, struct wf_str name)
{
    struct wf_result result;
    if (!value || value->type == WF_STRING || value->type == WF_JSON)
        return wf_result_text(WF_RESULT_MISSING, name);
    if (value->type == WF_ARRAY)
        result = (struct wf_result){.type = WF_RESULT_ARRAY, .array = &value->array};
    else if (value->type == WF_BOOL)
        result = wf_result_number(WF_RESULT_BOOL, value->natural != 0);
    else if (value->type == WF_F32 || value->type == WF_F64)
        result =
            wf_result_real(value->type == WF_F32 ? value->f32 : value->f64, value->type == WF_F32);
    else
        result = wf_result_number(WF_RESULT_INTEGER, wf_type_is_signed(value->type)
                                                         ? (double)value->integer
                                                         : (double)value->natural);
    result.type = isfinite(result.number) ? result.type : WF_RESULT_MISSING;
    result.text = name;
    return result;
}

struct wf_result wf_result_at(const struct wf_array *array, uint64_t index, struct wf_str name)
{
    size_t bytes = wf_type_bytes(array->type);
    if (bytes == 0 || index >= array->count)
        return wf_result_text(WF_RESULT_MISSING, name);
    struct wf_cursor cursor = array->elements;
    wf_cursor_take(&cursor, index * bytes);
    struct wf_value value = wf_value_decode(&cursor, array->type, array->length_bytes);
    return wf_result_of(&value, name);
}

struct wf_result wf_result_list(struct wf_buffer *elements, struct wf_arena *arena,
                                struct wf_error *error)
{
    struct wf_result result = {.type = WF_RESULT_FAILED};
    const char *text = elements->failed ? NULL
                                        : wf_arena_printf(arena, "[%.*s]", (int)elements->bytes,
                                                          elements->data ? elements->data : "");
    if (text)
        result = wf_result_text(WF_RESULT_JSON, wf_str_of(text));
    else
        wf_error_set_memory(error);
    wf_buffer_free(elements);
    return result;
}

void wf_result_list_add(struct wf_buffer *elements, struct wf_result element)
{
    wf_buffer_add_text(elements, elements->bytes > 0 ? ", " : "");
    wf_result_print(elements, &element);
}
