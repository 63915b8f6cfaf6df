/*
 * views/index.html: the fixed page of index.html, and then the model as JSON in a script element.
 * The page's own script lays that out, so no text of the model is ever parsed as HTML.
 */
#include "core/base/escape.h"
#include "core/model/print.h"
#include "fs/tree/kind.h"

#define VALUE_WIDTH 200

__asm__(".pushsection .rodata\n"
        "wf_index_page: .incbin \"fs/tree/views/index.html\"\n"
        ".byte 0\n"
        ".popsection");
extern const char wf_index_page[] __attribute__((visibility("hidden")));

extern const struct wf_kind wf_kind_summary;
extern const struct wf_state wf_summary_state;

/* Appends a comma and a JSON string with no `<` in it, which alone could end the element. */
static void add_text(struct wf_buffer *out, struct wf_str text)
{
    struct wf_buffer json = {0};
    wf_escape_json(&json, text);
    wf_buffer_add_char(out, ',');
    for (struct wf_str rest = {json.data, json.failed ? 0 : json.bytes}; rest.bytes > 0;) {
        struct wf_str run = wf_str_take_until(&rest, '<');
        wf_buffer_add(out, run.data, run.bytes);
        if (rest.bytes > 0)
            wf_buffer_add_text(out, "\\u003c");
    }
    out->failed |= json.failed;
    wf_buffer_free(&json);
}

/* The same for what has been printed to a buffer, which it frees. */
static void add_printed(struct wf_buffer *out, struct wf_buffer *text)
{
    add_text(out, (struct wf_str){text->data, text->bytes});
    out->failed |= text->failed;
    wf_buffer_free(text);
}

/* The page may be shared, so its title is only the end of the path. */
static struct wf_str title_of(const struct wf_model *model)
{
    struct wf_str rest = wf_str_of(model->sources[0]->path);
    struct wf_str folder = {0};
    struct wf_str name = {0};
    while (rest.bytes > 0) {
        folder = name;
        name = wf_str_take_until(&rest, '/');
    }
    return model->config && folder.bytes > 0 ? folder : name;
}

static void add_start(const struct wf_file *file, struct wf_buffer *out)
{
    struct wf_buffer text = {0};
    wf_buffer_add_text(out, wf_index_page);
    wf_buffer_add_text(out, "<script type=\"application/json\" id=\"model\">[\n[\"model\"");
    wf_escape_line(&text, title_of(file->model));
    add_printed(out, &text);
    wf_kind_summary.render(file, &(struct wf_place){0}, &text);
    add_printed(out, &text);
    add_text(out, (struct wf_str){file->common->warnings.data, file->common->warnings.bytes});
}

static void add_key(const struct wf_key *key, struct wf_buffer *out)
{
    struct wf_buffer text = {0};
    wf_buffer_add_text(out, ",\n[\"key\"");
    add_text(out, wf_str_of(key->name.shown));
    wf_print_type(&text, &key->value);
    add_printed(out, &text);
    wf_print_brief(&text, &key->value, VALUE_WIDTH);
    add_printed(out, &text);
}

static void add_tensor(const struct wf_tensor *tensor, struct wf_buffer *out)
{
    wf_buffer_add_text(out, tensor->part_of ? ",\n[\"piece\"" : ",\n[\"tensor\"");
    add_text(out, wf_str_of(tensor->name.shown));
    add_text(out, wf_str_of(tensor->dtype_name));
    wf_buffer_add_text(out, ",\"");
    wf_print_shape(out, tensor, "\\u00d7");
    wf_buffer_add_text(out, tensor->has_f32 ? "\",1" : "\",0");
}

static bool render(const struct wf_file *file, struct wf_place *place, struct wf_buffer *out)
{
    const struct wf_model *model = file->model;
    uint64_t step = place->step++;
    if (step == 0)
        add_start(file, out);
    else if (step <= model->key_count)
        add_key(model->keys[step - 1], out);
    else
        add_tensor(model->tensors[step - 1 - model->key_count], out);
    bool has_more = step < (uint64_t)model->key_count + model->tensor_count;
    wf_buffer_add_text(out, has_more ? "]" : "]\n]</script>\n");
    return has_more;
}

const struct wf_kind wf_kind_index = {
    .name = "index.html",
    .state = &wf_summary_state,
    .render = render,
};
