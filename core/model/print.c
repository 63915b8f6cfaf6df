#include "core/model/print.h"

#include "core/base/decimal.h"
#include "core/base/utf8.h"

#include <inttypes.h>
#include <math.h>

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
    double real = value->type == WF_F32 ? value->f32 : value->type == WF_F64 ? value->f64 : 0;
    if (value->type == WF_ARRAY) {
        print_json_array(out, value->array);
    } else if (value->type == WF_STRING) {
        wf_escape_json(out, value->string);
    } else if (value->type == WF_JSON) {
        wf_buffer_add(out, value->string.data, value->string.bytes);
    } else if (real == 0 && signbit(real)) {
        wf_buffer_add_text(out, "-0.0"); /* Python reads -0 as an integer, which has no sign */
    } else if (!isfinite(real)) {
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
        wf_escape_line(out, value->string);
    else if (value->type == WF_ARRAY || value->type == WF_JSON)
        wf_print_json(out, value);
    else
        print_number(out, value);
}

/* The next two functions stop soon after `out` has grown to `limit` bytes. */
static void print_brief_text(struct wf_buffer *out, struct wf_str text, size_t limit)
{
    struct wf_str rest = text;
    while (rest.bytes > 0 && out->bytes < limit && !out->failed)
        wf_escape_line(out, wf_utf8_take(&rest).encoded);
    if (rest.bytes > 0)
        wf_buffer_printf(out, "... (%zu bytes)", text.bytes);
}

static void print_brief_array(struct wf_buffer *out, struct wf_array array, size_t limit)
{
    const size_t min_string_width = 16;
    struct wf_array rest = array;
    wf_buffer_add_char(out, '[');
    for (struct wf_value element;
         out->bytes < limit && !out->failed && wf_array_take(&rest, &element);) {
        const char *quote = element.type == WF_STRING ? "\"" : "";
        size_t width = (size_t)wf_max(limit - out->bytes, *quote ? min_string_width : 0);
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
