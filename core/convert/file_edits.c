#include "core/convert/file_edits.h"

#include "core/base/limits.h"
#include "core/base/utf8.h"
#include "core/convert/edit_config.h"
#include "core/convert/settings.h"
#include "core/model/derived.h"
#include "core/model/print.h"

/* A checkpoint can gain a file that transformers reads. */
static bool has_place_for(const struct wf_model *model, const struct wf_side_file_kind *kind)
{
    if (kind->reading == WF_SIDE_CONFIG)
        return model->config != NULL;
    return wf_side_file_find(model->side_files, kind->name) ||
           (kind->in_hf_folder && model->config && !wf_model_is_gguf(model));
}

const struct wf_side_file_kind *wf_file_of_key(const struct wf_model *model, struct wf_str key)
{
    const struct wf_side_file_kind *kind;
    for (size_t i = 0; (kind = wf_side_file_kind_at(i)) && !wf_side_file_gives_key(kind, key);)
        i++;
    while (kind && model && !has_place_for(model, kind))
        model = model->base;
    return model ? kind : NULL;
}

/* The member that a path such as "a.b.c" names or starts with; a name may have dots of its own. */
static const struct wf_json *find_step(const struct wf_json *object, struct wf_str path)
{
    const struct wf_json *found = NULL;
    WF_JSON_EACH(member, object) {
        struct wf_str name = wf_json_name(member);
        if (name.bytes <= path.bytes && memcmp(name.data, path.data, name.bytes) == 0 &&
            (name.bytes == path.bytes || path.data[name.bytes] == '.') &&
            name.bytes >= wf_json_name(found).bytes)
            found = member;
    }
    return found;
}

/* Finds the names along a path, and the member at its end, or NULL if that would be new. */
static bool follow_path(const struct wf_json *object, struct wf_str path,
                        struct wf_member_edit *change, const struct wf_json **member,
                        struct wf_error *error)
{
    for (*member = object; path.bytes > 0;) {
        if (*member && !wf_json_is_object(*member) && !wf_json_is_null(*member))
            return wf_fail(error, "%s has no members", WF_ESCAPED(wf_json_name(*member)));
        if (change->depth == WF_COUNT(change->path))
            return wf_fail(error, "it lies deeper than the limit of %u", WF_MAX_NESTING);
        *member = find_step(*member, path);
        struct wf_str rest = path;
        struct wf_str name = *member ? wf_json_name(*member) : wf_str_take_until(&rest, '.');
        change->path[change->depth++] = name;
        path = wf_str_from(path, wf_min(name.bytes + 1, path.bytes));
    }
    return change->depth > 0 || wf_fail(error, "it names no member");
}

/* A float keeps its point, for Python would take it for an integer. */
static void write_value(struct wf_buffer *out, const struct wf_value *value)
{
    size_t start = out->bytes;
    if (value->type == WF_ARRAY) {
        struct wf_array rest = value->array;
        wf_buffer_add_char(out, '[');
        for (struct wf_value element; wf_array_take(&rest, &element);) {
            write_value(out, &element);
            wf_buffer_add_text(out, rest.count > 0 ? ", " : "");
        }
        wf_buffer_add_char(out, ']');
        return;
    }
    wf_print_json(out, value);
    if (out->failed || (value->type != WF_F32 && value->type != WF_F64))
        return;
    struct wf_str number = {out->data + start, out->bytes - start};
    if (!wf_str_contains(number, ".") && !wf_str_contains(number, "e"))
        wf_buffer_add_text(out, ".0");
}

/* null, objects, and empty, mixed or nested arrays have no type that a value could be held to. */
static bool takes_json(const struct wf_json *member, const struct wf_value *key)
{
    if (!member || wf_json_is_string(member))
        return false;
    return !key || key->type == WF_JSON ||
           (key->type == WF_ARRAY &&
            (key->array.count == 0 || key->array.type == WF_JSON || key->array.type == WF_ARRAY));
}

/* Appends the new value as JSON. In the place of null, what is not JSON is a string. */
static bool write_json(struct wf_model *model, const struct wf_key_edit *edit,
                       const struct wf_json *member, struct wf_buffer *out, struct wf_error *error)
{
    const struct wf_key *key = wf_key_edit_find(model, edit);
    const struct wf_value *old = key ? &key->value : NULL;
    if (edit->type.bytes == 0 && takes_json(member, old)) {
        if (wf_json_parse(edit->text, &model->arena, error)) {
            struct wf_str text = wf_json_skip_lead(edit->text);
            wf_buffer_add(out, text.data, text.bytes);
            return true;
        }
        if (error->code == ENOMEM || !wf_json_is_null(member))
            return error->code != ENOMEM && wf_fail_in(error, "write it as JSON");
    }
    struct wf_value value;
    if (!wf_key_edit_value(model, edit, old, &value, error))
        return false;
    write_value(out, &value);
    return true;
}

static const struct wf_json *parse_file(const struct wf_model *model, const char *name,
                                        struct wf_arena *arena, struct wf_error *error)
{
    struct wf_buffer text;
    if (!wf_read_side_file(model, name, NULL, &text, error))
        return error->code == ENOENT ? wf_json_parse(wf_str_of("{}"), arena, error) : NULL;
    const struct wf_json *object =
        wf_json_parse((struct wf_str){text.data, text.bytes}, arena, error);
    wf_buffer_free(&text);
    if (!object)
        wf_error_prefix(error, "%s", name);
    return object;
}

static bool edit_member(struct wf_model *model, const struct wf_side_file_kind *kind,
                        const struct wf_key_edit *edit, struct wf_error *error)
{
    struct wf_arena arena = {0};
    struct wf_buffer value = {0}, text = {0};
    struct wf_member_edit change = {0};
    const struct wf_json *member;
    const struct wf_json *object = kind->reading == WF_SIDE_CONFIG && model->config
                                       ? model->config
                                       : parse_file(model, kind->name, &arena, error);
    bool ok =
        object &&
        follow_path(object, wf_str_from(edit->name, strlen(kind->key)), &change, &member, error) &&
        (edit->text.data ? write_json(model, edit, member, &value, error)
                         : member || wf_fail_no_key(error));
    if (ok) {
        change.value = (struct wf_str){value.data, value.bytes};
        wf_edited_json_write(&text, object, &change);
        ok = ((!value.failed && !text.failed) || wf_fail_memory(error)) &&
             wf_side_file_replace(model, kind, (struct wf_str){text.data, text.bytes}, error);
    }
    wf_buffer_free(&value);
    wf_buffer_free(&text);
    wf_arena_free(&arena);
    return ok;
}

static bool edit_text(struct wf_model *model, const struct wf_side_file_kind *kind,
                      const struct wf_key_edit *edit, struct wf_error *error)
{
    if (!edit->text.data)
        return wf_key_edit_find(model, edit)
                   ? wf_model_take_side_file(model, NULL, kind->name, error)
                   : wf_fail_no_key(error);
    return edit->type.bytes == 0 || wf_str_is(edit->type, "string")
               ? wf_side_file_replace(model, kind, edit->text, error)
               : wf_fail(error, "%s holds a string", kind->name);
}

bool wf_file_edit_apply(struct wf_model *model, const struct wf_side_file_kind *kind,
                        const struct wf_key_edit *edit, struct wf_error *error)
{
    bool is_text = wf_utf8_is_valid(edit->name) && wf_utf8_is_valid(edit->text);
    bool ok = (is_text || wf_fail(error, "%s can only hold UTF-8", kind->name)) &&
              (kind->reading == WF_SIDE_TEXT ? edit_text : edit_member)(model, kind, edit, error);
    if (ok && wf_str_is(edit->name, "config.model_type") && !wf_model_is_gguf(model))
        model->architecture = wf_json_string(wf_json_get(model->config, "model_type"));
    return ok || wf_fail_in(error, "key %s", WF_ESCAPED(edit->name));
}
