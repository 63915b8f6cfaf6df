#include "core/convert/plain_config.h"

#include "core/base/escape.h"

struct writer {
    struct wf_buffer *out;
    const char *dtype;
    bool is_untied;
};

/* transformers 5 reads the first, and 4 the second. */
static bool is_dtype(struct wf_str name)
{
    return wf_str_is(name, "dtype") || wf_str_is(name, "torch_dtype");
}

static bool is_quantization(struct wf_str name)
{
    return wf_str_is(name, "quantization_config") || wf_str_is(name, "compression_config") ||
           wf_str_is(name, "quantization") || wf_str_is(name, "_pre_quantization_dtype");
}

/* Numbers keep their spelling, as Python's Infinity must. */
static void write_scalar(struct wf_buffer *out, const struct wf_json *item)
{
    if (wf_json_is_string(item))
        wf_escape_json(out, wf_json_string(item));
    else if (wf_json_is_number(item))
        wf_buffer_add_text(out, wf_json_spelling(item).data);
    else if (wf_json_is_bool(item))
        wf_buffer_add_text(out, wf_json_is_true(item) ? "true" : "false");
    else
        wf_buffer_add_text(out, "null");
}

/* `is_config` holds for the whole, and for those of its parts, such as text_config. */
static void write_item(const struct writer *writer, const struct wf_json *item, int depth,
                       bool is_config)
{
    struct wf_buffer *out = writer->out;
    bool is_object = wf_json_is_object(item);
    if (!is_object && !wf_json_is_array(item)) {
        write_scalar(out, item);
        return;
    }
    const char *comma = "";
    wf_buffer_add_char(out, is_object ? '{' : '[');
    WF_JSON_EACH(child, item) {
        struct wf_str name = wf_json_name(child);
        if (is_config && (is_quantization(name) || (depth == 0 && is_dtype(name))))
            continue;
        if (is_config && writer->is_untied && wf_str_is(name, "tie_word_embeddings"))
            continue;
        wf_buffer_add_text(out, comma);
        comma = is_object ? "," : ", ";
        if (is_object) {
            wf_buffer_printf(out, "\n%*s", 2 * depth + 2, "");
            wf_escape_json(out, name);
            wf_buffer_add_text(out, ": ");
        }
        if (is_config && is_dtype(name))
            wf_buffer_printf(out, "\"%s\"", writer->dtype);
        else
            write_item(writer, child, depth + is_object,
                       is_config && (wf_str_ends_with(name, "_config") ||
                                     wf_str_ends_with(name, "encoder") ||
                                     wf_str_ends_with(name, "decoder")));
    }
    if (depth == 0)
        wf_buffer_printf(out, "%s\n  \"dtype\": \"%s\",\n  \"torch_dtype\": \"%s\"", comma,
                         writer->dtype, writer->dtype);
    if (is_config && is_object && writer->is_untied)
        wf_buffer_printf(out, "%s\n%*s\"tie_word_embeddings\": false", depth ? comma : ",",
                         2 * depth + 2, "");
    if (is_object)
        wf_buffer_printf(out, "\n%*s", 2 * depth, "");
    wf_buffer_add_char(out, is_object ? '}' : ']');
}

void wf_plain_config_write(struct wf_buffer *out, const struct wf_json *config, const char *dtype,
                           bool is_untied)
{
    write_item(&(struct writer){out, dtype, is_untied}, config, 0, true);
    wf_buffer_add_char(out, '\n');
}
