#include "fs/tree/print.h"

#include "core/utf8.h"
#include "fs/tree/decimal.h"

#include <inttypes.h>
#include <math.h>

/* Copies the printable ASCII that `text` starts with, which is most of most texts. */
static void copy_plain_run(struct wf_buffer *out, struct wf_str *text)
{
    size_t run = 0;
    while (run < text->bytes && text->data[run] >= ' ' && text->data[run] <= '~' &&
           text->data[run] != '\\' && text->data[run] != '"')
        run++;
    wf_buffer_add(out, text->data, run);
    text->data += run;
    text->bytes -= run;
}

static const char *short_escape(uint32_t code_point, bool is_json)
{
    switch (code_point) {
    case '\\':
        return "\\\\";
    case '\n':
        return "\\n";
    case '\r':
        return "\\r";
    case '\t':
        return "\\t";
    case '"':
        return is_json ? "\\\"" : NULL;
    default:
        return NULL;
    }
}

static void print_character(struct wf_buffer *out, struct wf_char character, bool is_json)
{
    const char *escape = short_escape(character.code_point, is_json);
    if (escape)
        wf_buffer_add_text(out, escape);
    else if (character.class == WF_CHAR_PRINTABLE)
        wf_buffer_add(out, character.encoded.data, character.encoded.bytes);
    else if (is_json && character.class == WF_CHAR_INVALID)
        wf_buffer_add_text(out, u8"\ufffd");
    else if (is_json)
        wf_buffer_printf(out, "\\u%04x", character.code_point);
    else
        for (size_t i = 0; i < character.encoded.bytes; i++)
            wf_buffer_printf(out, "\\x%02x", (uint8_t)character.encoded.data[i]);
}

static void print_text(struct wf_buffer *out, struct wf_str text, bool is_json)
{
    while (text.bytes > 0) {
        copy_plain_run(out, &text);
        if (text.bytes > 0)
            print_character(out, wf_utf8_take(&text), is_json);
    }
}

void wf_print_escaped(struct wf_buffer *out, struct wf_str text)
{
    print_text(out, text, false);
}

void wf_print_json_string(struct wf_buffer *out, struct wf_str text)
{
    wf_buffer_add_char(out, '"');
    print_text(out, text, true);
    wf_buffer_add_char(out, '"');
}

static void print_number(struct wf_buffer *out, const struct wf_value *value)
{
    if (value->type == WF_BOOL) {
        wf_buffer_add_text(out, value->natural ? "true" : "false");
    } else if (value->type == WF_F32) {
        wf_print_float(out, value->f32, true);
    } else if (value->type == WF_F64) {
        wf_print_float(out, value->f64, false);
    } else if (wf_type_is_signed(value->type) && value->integer < 0) {
        wf_buffer_add_char(out, '-');
        wf_buffer_add_decimal(out, -value->natural);
    } else {
        wf_buffer_add_decimal(out, value->natural);
    }
}

static bool is_nonfinite(const struct wf_value *value)
{
    return (value->type == WF_F32 && !isfinite(value->f32)) ||
           (value->type == WF_F64 && !isfinite(value->f64));
}

static void print_json_array(struct wf_buffer *out, struct wf_array rest)
{
    wf_buffer_add_char(out, '[');
    for (struct wf_value element; wf_array_take(&rest, &element);) {
        wf_print_json(out, &element);
        if (rest.count > 0)
            wf_buffer_add_char(out, ',');
    }
    wf_buffer_add_char(out, ']');
}

void wf_print_json(struct wf_buffer *out, const struct wf_value *value)
{
    if (value->type == WF_ARRAY) {
        print_json_array(out, value->array);
    } else if (value->type == WF_STRING) {
        wf_print_json_string(out, value->string);
    } else if (value->type == WF_JSON) {
        wf_buffer_add(out, value->string.data, value->string.bytes);
    } else if (is_nonfinite(value)) {
        wf_buffer_add_char(out, '"');
        print_number(out, value);
        wf_buffer_add_char(out, '"');
    } else {
        print_number(out, value);
    }
}

void wf_print_line(struct wf_buffer *out, const struct wf_value *value)
{
    if (value->type == WF_STRING)
        wf_print_escaped(out, value->string);
    else if (value->type == WF_ARRAY || value->type == WF_JSON)
        wf_print_json(out, value);
    else
        print_number(out, value);
}

/* The two below stop soon after `out` has grown to `limit` bytes. */
static void print_brief_text(struct wf_buffer *out, struct wf_str text, size_t limit)
{
    struct wf_str rest = text;
    while (rest.bytes > 0 && out->bytes < limit && !out->failed)
        print_character(out, wf_utf8_take(&rest), false);
    if (rest.bytes > 0)
        wf_buffer_printf(out, "... (%zu bytes)", text.bytes);
}

static void print_brief_array(struct wf_buffer *out, struct wf_array array, size_t limit)
{
    const size_t least_string_width = 16;
    struct wf_array rest = array;
    wf_buffer_add_char(out, '[');
    for (struct wf_value element;
         out->bytes < limit && !out->failed && wf_array_take(&rest, &element);) {
        const char *quote = element.type == WF_STRING ? "\"" : "";
        size_t width = (size_t)wf_max(limit - out->bytes, *quote ? least_string_width : 0);
        wf_buffer_add_text(out, quote);
        wf_print_brief(out, &element, width);
        wf_buffer_printf(out, "%s%s", quote, rest.count > 0 ? ", " : "");
    }
    if (rest.count > 0)
        wf_buffer_printf(out, "...] (%" PRIu64 " elements)", array.count);
    else
        wf_buffer_add_char(out, ']');
}

void wf_print_brief(struct wf_buffer *out, const struct wf_value *value, size_t width)
{
    if (value->type == WF_ARRAY)
        print_brief_array(out, value->array, out->bytes + width);
    else if (value->type == WF_STRING || value->type == WF_JSON)
        print_brief_text(out, value->string, out->bytes + width);
    else
        print_number(out, value);
}

void wf_print_type(struct wf_buffer *out, const struct wf_value *value)
{
    if (value->type == WF_ARRAY)
        wf_buffer_printf(out, "array[%s]", wf_type_name(value->array.type));
    else
        wf_buffer_add_text(out, wf_type_name(value->type));
}

void wf_print_shape(struct wf_buffer *out, const struct wf_tensor *tensor, const char *separator)
{
    for (uint32_t i = 0; i < tensor->rank; i++) {
        if (i > 0)
            wf_buffer_add_text(out, separator);
        wf_buffer_add_decimal(out, tensor->shape[i]);
    }
}
