/* metadata/, metadata.json and metadata.tsv */
#include "core/model/print.h"
#include "fs/tree/kind.h"

/* Renders any value but a string as one line, or an array as a line for each element. */
static bool render_lines(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    struct wf_value value = file->model->keys[file->item]->value;
    if (value.type == WF_ARRAY) {
        if (!place->in_array)
            *place = (struct wf_place){.in_array = true, .rest = value.array};
        if (!wf_array_take(&place->rest, &value))
            return false;
    }
    wf_print_line(out, &value);
    wf_buffer_add_char(out, '\n');
    return place->in_array;
}

static bool size_key(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    const struct wf_value *value = &file->model->keys[file->item]->value;
    if (value->type != WF_STRING)
        return wf_text_size(file, render_lines, bytes, error);
    *bytes = (uint64_t)value->string.bytes + 1;
    return true;
}

static bool read_key(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    const struct wf_value *value = &file->model->keys[file->item]->value;
    if (value->type != WF_STRING)
        return wf_text_read(file, render_lines, read, error);
    wf_read_take_from(read, value->string.data, value->string.bytes);
    wf_read_take_filler(read, '\n', 1);
    return true;
}

static const struct wf_kind key = {
    .name = ".txt",
    .each = WF_EACH_KEY,
    .size = size_key,
    .read = read_key,
};

const struct wf_kind wf_kind_metadata = WF_DIRECTORY("metadata", &key);

static void render_json_element(struct wf_place *place, struct wf_buffer *out)
{
    struct wf_value element;
    if (wf_array_take(&place->rest, &element))
        wf_print_json(out, &element);
    place->in_array = place->rest.count > 0;
    wf_buffer_add_char(out, place->in_array ? ',' : ']');
}

/* Renders one key on each line. `step` counts the keys that have been started. */
static bool render_json(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    if (place->in_array) {
        render_json_element(place, out);
        return true;
    }
    if (place->step == file->model->key_count) {
        wf_buffer_add_text(out, place->step == 0 ? "{}\n" : "\n}\n");
        return false;
    }

    wf_buffer_add_text(out, place->step == 0 ? "{\n  " : ",\n  ");
    const struct wf_key *next = file->model->keys[place->step++];
    wf_escape_json(out, wf_name_for_json(&next->name));
    wf_buffer_add_text(out, ": ");
    if (next->value.type == WF_ARRAY) {
        wf_buffer_add_char(out, '[');
        place->in_array = true;
        place->rest = next->value.array;
    } else {
        wf_print_json(out, &next->value);
    }
    return true;
}

const struct wf_kind wf_kind_metadata_json = {.name = "metadata.json", .render = render_json};

static bool render_table(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    if (place->step == 0) {
        wf_buffer_add_text(out, "key\ttype\tcount\n");
    } else {
        const struct wf_key *row = file->model->keys[place->step - 1];
        wf_buffer_printf(out, "%s\t", row->name.shown);
        wf_print_type(out, &row->value);
        wf_buffer_add_char(out, '\t');
        wf_buffer_add_decimal(out, row->value.type == WF_ARRAY ? row->value.array.count : 1);
        wf_buffer_add_char(out, '\n');
    }
    return place->step++ < file->model->key_count;
}

const struct wf_kind wf_kind_metadata_table = {.name = "metadata.tsv", .render = render_table};
