#include "core/convert/edit_config.h"

#include "core/base/escape.h"
#include "core/json/keys.h"

struct writer {
    struct wf_buffer *out;
    const char *dtype; /* NULL keeps the dtype and the quantization */
    const char *name;  /* NULL, or a member to set */
    const char *value;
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

/* `is_config` is true for the top object, and for the configs within it, such as text_config. */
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
        if (is_config && writer->dtype && (is_quantization(name) || (depth == 0 && is_dtype(name))))
            continue;
        if (is_config && writer->name && wf_str_is(name, writer->name))
            continue;
        wf_buffer_add_text(out, comma);
        comma = is_object ? "," : ", ";
        if (is_object) {
            wf_buffer_printf(out, "\n%*s", 2 * depth + 2, "");
            wf_escape_json(out, name);
            wf_buffer_add_text(out, ": ");
        }
        if (is_config && writer->dtype && is_dtype(name))
            wf_buffer_printf(out, "\"%s\"", writer->dtype);
        else
            write_item(writer, child, depth + is_object,
                       is_config && (wf_str_ends_with(name, "_config") ||
                                     wf_str_ends_with(name, "encoder") ||
                                     wf_str_ends_with(name, "decoder")));
    }
    if (depth == 0 && writer->dtype)
        wf_buffer_printf(out, "%s\n  \"dtype\": \"%s\",\n  \"torch_dtype\": \"%s\"", comma,
                         writer->dtype, writer->dtype);
    if (is_config && is_object && writer->name)
        wf_buffer_printf(out, "%s\n%*s\"%s\": %s", comma, 2 * depth + 2, "", writer->name,
                         writer->value);
    if (is_object)
        wf_buffer_printf(out, "\n%*s", 2 * depth, "");
    wf_buffer_add_char(out, is_object ? '}' : ']');
}

void wf_plain_config_write(struct wf_buffer *out, const struct wf_json *config, const char *dtype)
{
    write_item(&(struct writer){out, .dtype = dtype}, config, 0, true);
    wf_buffer_add_char(out, '\n');
}

bool wf_config_set(struct wf_model *model, const char *name, const char *value,
                   struct wf_error *error)
{
    if (!model->config)
        return true;
    struct wf_buffer text = {0};
    write_item(&(struct writer){&text, NULL, name, value}, model->config, 0, true);
    model->config =
        text.failed ? wf_check_memory(NULL, error)
                    : wf_json_parse((struct wf_str){text.data, text.bytes}, &model->arena, error);
    wf_buffer_free(&text);
    wf_model_remove_keys(model, "config.");
    return model->config && wf_json_add_keys(model, wf_str_of("config"), model->config, error);
}
