#include "core/convert/edit_config.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/json/keys.h"
#include "core/model/derived.h"

struct writer {
    struct wf_buffer *out;
    const char *dtype; /* NULL keeps the dtype and the quantization */
    const char *name;  /* NULL, or a member to set */
    const char *value;
    bool is_top_only;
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

/* Whether a member of a config is a config too, in which the writer has work to do. */
static bool is_inner_config(const struct writer *writer, struct wf_str name)
{
    if (writer->name)
        return !writer->is_top_only &&
               wf_is_among(name, "text_config llm_config language_config decoder");
    return wf_str_ends_with(name, "_config") || wf_str_ends_with(name, "encoder") ||
           wf_str_ends_with(name, "decoder");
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
                       is_config && is_inner_config(writer, name));
    }
    if (depth == 0 && writer->dtype)
        wf_buffer_printf(out, "%s\n  \"dtype\": \"%s\",\n  \"torch_dtype\": \"%s\"", comma,
                         writer->dtype, writer->dtype);
    if (is_config && is_object && writer->value)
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

static void begin_member(struct wf_buffer *out, struct wf_str name, int depth)
{
    bool is_first = wf_str_ends_with((struct wf_str){out->data, out->bytes}, "{");
    wf_buffer_printf(out, "%s\n%*s", is_first ? "" : ",", 2 * depth + 2, "");
    wf_escape_json(out, name);
    wf_buffer_add_text(out, ": ");
}

/* `item` is NULL where the path leads into the new. Of two members with a name the last counts. */
static void write_edited(struct wf_buffer *out, const struct wf_json *item,
                         const struct wf_member_edit *edit, int depth)
{
    if (depth == edit->depth) {
        wf_buffer_add(out, edit->value.data, edit->value.bytes);
        return;
    }
    bool is_removed = depth + 1 == edit->depth && edit->value.bytes == 0;
    const struct wf_json *changed = NULL;
    WF_JSON_EACH(child, item)
        changed = wf_str_equal(wf_json_name(child), edit->path[depth]) ? child : changed;
    wf_buffer_add_char(out, '{');
    WF_JSON_EACH(child, item) {
        if (wf_str_equal(wf_json_name(child), edit->path[depth]) &&
            (is_removed || child != changed))
            continue;
        begin_member(out, wf_json_name(child), depth);
        if (child == changed)
            write_edited(out, child, edit, depth + 1);
        else
            write_item(&(struct writer){.out = out}, child, depth + 1, false);
    }
    if (!changed && !is_removed) {
        begin_member(out, edit->path[depth], depth);
        write_edited(out, NULL, edit, depth + 1);
    }
    wf_buffer_printf(out, "\n%*s}", 2 * depth, "");
}

void wf_edited_json_write(struct wf_buffer *out, const struct wf_json *object,
                          const struct wf_member_edit *edit)
{
    write_edited(out, object, edit, 0);
    wf_buffer_add_char(out, '\n');
}

static bool parse_config(struct wf_model *model, struct wf_str text, struct wf_error *error)
{
    model->config = wf_json_parse(text, &model->arena, error);
    wf_model_remove_keys(model, "config.");
    return model->config && wf_json_add_keys(model, wf_str_of("config"), model->config, error);
}

/* Frees the buffer. */
static bool take_config(struct wf_model *model, struct wf_buffer *text, struct wf_error *error)
{
    bool ok = (!text->failed || wf_fail_memory(error)) &&
              parse_config(model, (struct wf_str){text->data, text->bytes}, error);
    wf_buffer_free(text);
    return ok;
}

static bool set_in_config(struct wf_model *model, struct writer writer, struct wf_error *error)
{
    struct wf_buffer text = {0};
    writer.out = &text;
    if (!model->config || (!writer.value && !wf_json_get(model->config, writer.name)))
        return true;
    write_item(&writer, model->config, 0, true);
    return take_config(model, &text, error);
}

bool wf_config_set(struct wf_model *model, const char *name, const char *value,
                   struct wf_error *error)
{
    return set_in_config(model, (struct writer){.name = name, .value = value}, error);
}

bool wf_config_set_top(struct wf_model *model, const char *name, const char *value,
                       struct wf_error *error)
{
    return set_in_config(model, (struct writer){NULL, NULL, name, value, true}, error);
}

bool wf_config_replace(struct wf_model *model, const struct wf_json *other, const char *kept,
                       struct wf_error *error)
{
    if (!model->config)
        return true;
    struct wf_buffer text = {0};
    wf_buffer_add_char(&text, '{');
    for (int is_own = 0; is_own < 2; is_own++)
        WF_JSON_EACH(member, is_own ? model->config : other) {
            if (wf_is_among(wf_json_name(member), kept) != is_own)
                continue;
            wf_buffer_add_text(&text, text.bytes > 1 ? "," : "");
            wf_escape_json(&text, wf_json_name(member));
            wf_buffer_add_char(&text, ':');
            write_item(&(struct writer){.out = &text}, member, 1, false);
        }
    wf_buffer_add_char(&text, '}');
    return take_config(model, &text, error);
}

/* A side file that has been changed, and so lies in the model's arena. */
struct edited_file {
    struct wf_source source;
    const char *text;
};

static bool read_edited(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                        const struct wf_cancel *cancel, struct wf_error *error)
{
    (void)cancel, (void)error;
    memcpy(out, ((const struct edited_file *)source)->text + offset, bytes);
    return true;
}

/* Appends the text of a side file with one member changed. */
static bool edit_file(struct wf_source *source, const struct writer *writer, struct wf_error *error)
{
    if (!wf_json_check_size(source->bytes, error))
        return false;
    struct wf_arena arena = {0};
    char *text = wf_check_memory(wf_arena_alloc(&arena, source->bytes + 1, 1), error);
    const struct wf_json *object =
        text && wf_side_file_read(source, 0, (size_t)source->bytes, text, NULL, error)
            ? wf_json_parse((struct wf_str){text, (size_t)source->bytes}, &arena, error)
            : NULL;
    if (object)
        write_item(writer, object, 0, true);
    wf_buffer_add_char(writer->out, '\n');
    wf_arena_free(&arena);
    return object && (!writer->out->failed || wf_fail_memory(error));
}

static bool add_keys(struct wf_model *model, const struct wf_side_file_kind *kind,
                     struct wf_str text, struct wf_error *error)
{
    if (kind->reading == WF_SIDE_TEXT)
        return wf_model_add_key(model, wf_str_of(kind->key),
                                (struct wf_value){WF_STRING, .string = text}, error);
    const struct wf_json *object = wf_json_parse(text, &model->arena, error);
    WF_JSON_EACH(member, object) {
        const char *key =
            wf_model_printf(model, error, "%s%s", kind->key, wf_json_name(member).data);
        if (!key || !wf_json_add_key(model, wf_str_of(key), member, error))
            return false;
    }
    return object != NULL;
}

bool wf_side_file_replace(struct wf_model *model, const struct wf_side_file_kind *kind,
                          struct wf_str text, struct wf_error *error)
{
    static const struct wf_source_ops ops = {.read = read_edited};
    if (kind->reading == WF_SIDE_CONFIG)
        return parse_config(model, text, error);
    const struct wf_source *old = wf_side_file_find(model->side_files, kind->name);
    const struct wf_source *like = old ? old : model->sources[0];
    struct edited_file edited = {{.ops = &ops,
                                  .store = like->store,
                                  .path = old ? old->path : kind->name,
                                  .bytes = text.bytes,
                                  .access = like->access},
                                 wf_model_copy(model, text.data, text.bytes, error)};
    struct wf_side_file *file = wf_model_alloc(model, 1, sizeof *file, error);
    if (!file || !edited.text || !wf_model_take_side_file(model, NULL, kind->name, error))
        return false;
    *file = (struct wf_side_file){kind->name, wf_model_copy(model, &edited, sizeof edited, error),
                                  .next = model->side_files};
    model->side_files = file;
    return file->source && add_keys(model, kind, (struct wf_str){edited.text, text.bytes}, error);
}

bool wf_side_file_set(struct wf_model *model, const char *file, const char *name, const char *value,
                      struct wf_error *error)
{
    struct wf_source *source = wf_side_file_find(model->side_files, file);
    struct wf_buffer text = {0};
    bool ok =
        !source || ((edit_file(source, &(struct writer){&text, NULL, name, value, true}, error) ||
                     wf_fail_in(error, "%s", source->path)) &&
                    wf_side_file_replace(model, wf_side_file_kind_named(file),
                                         (struct wf_str){text.data, text.bytes}, error));
    wf_buffer_free(&text);
    return ok;
}
