/* `weightfs info`: the summary, the keys and the tensors, laid out for people. */
#include "core/combine/lora/lora.h"
#include "core/model/print.h"
#include "fs/commands/command.h"
#include "fs/terminal/output.h"

#define MAX_COLUMNS 4
#define VALUE_WIDTH 60
#define WIDEST_COLUMN 72 /* one odd name must not push every row off the screen */

struct table {
    const char *headings[MAX_COLUMNS];
    size_t columns;
    unsigned right_aligned; /* a bit for each column */
    void (*print_cell)(struct wf_buffer *out, const struct wf_model *model, uint32_t row,
                       size_t column);
};

static void print_key_cell(struct wf_buffer *out, const struct wf_model *model, uint32_t row,
                           size_t column)
{
    const struct wf_key *key = model->keys[row];
    if (column == 0)
        wf_buffer_add_text(out, key->name.shown);
    else if (column == 1)
        wf_print_type(out, &key->value);
    else
        wf_print_brief(out, &key->value, VALUE_WIDTH);
}

static void print_tensor_cell(struct wf_buffer *out, const struct wf_model *model, uint32_t row,
                              size_t column)
{
    const struct wf_tensor *tensor = model->tensors[row];
    if (column == 0)
        wf_buffer_add_text(out, tensor->name.shown);
    else if (column == 1 && tensor->rank == 0)
        wf_buffer_add_text(out, "scalar");
    else if (column == 1)
        wf_print_shape(out, tensor, " x ");
    else if (column == 2)
        wf_buffer_add_decimal(out, tensor->elements);
    else
        wf_buffer_printf(out, "%s%s", tensor->dtype_name, tensor->part_of ? " (piece)" : "");
}

static const struct table keys = {{"key", "type", "value"}, 3, 0, print_key_cell};
static const struct table tensors = {
    {"name", "shape", "elements", "type"}, 4, 1U << 2, print_tensor_cell};

/* Replaces `cell` with that of a line, 0 being the headings, and returns its characters. */
static int make_cell(struct wf_buffer *cell, const struct table *table,
                     const struct wf_model *model, uint32_t line, size_t column)
{
    cell->bytes = 0;
    if (line == 0)
        wf_buffer_add_text(cell, table->headings[column]);
    else
        table->print_cell(cell, model, line - 1, column);

    int characters = 0;
    for (size_t i = 0; i < cell->bytes && characters < WIDEST_COLUMN; i++)
        characters += (cell->data[i] & 0xc0) != 0x80;
    return characters;
}

static bool print_table(const struct table *table, const struct wf_model *model, uint32_t rows)
{
    if (rows == 0)
        return true;
    struct wf_buffer cell = {0};
    int widths[MAX_COLUMNS] = {0};
    for (uint32_t line = 0; line <= rows; line++)
        for (size_t column = 0; column + 1 < table->columns; column++) {
            int width = make_cell(&cell, table, model, line, column);
            widths[column] = width > widths[column] ? width : widths[column];
        }

    struct wf_buffer out = {0};
    bool ok = true;
    wf_buffer_add_char(&out, '\n');
    for (uint32_t line = 0; ok && line <= rows; line++) {
        for (size_t column = 0; column < table->columns; column++) {
            int gap = widths[column] - make_cell(&cell, table, model, line, column);
            int before = table->right_aligned >> column & 1 ? gap : 0;
            wf_buffer_printf(&out, "%*s", before, "");
            wf_buffer_add(&out, cell.data, cell.bytes);
            if (column + 1 < table->columns)
                wf_buffer_printf(&out, "%*s", gap - before + 2, "");
        }
        wf_buffer_add_char(&out, '\n');
        out.failed |= cell.failed;
        ok = wf_output_if_full(&out);
    }
    ok = ok && wf_output(&out);
    wf_buffer_free(&out);
    wf_buffer_free(&cell);
    return ok;
}

static bool print_adapter(const struct wf_model *model)
{
    if (!wf_lora_is_adapter(model))
        return true;
    struct wf_buffer out = {0};
    wf_buffer_add_char(&out, '\n');
    wf_lora_describe(model, &out);
    bool ok = wf_output(&out);
    wf_buffer_free(&out);
    return ok;
}

static bool print_notes(const struct wf_tree *tree)
{
    struct wf_buffer out = {0};
    wf_buffer_add_char(&out, '\n');
    wf_tree_explain(tree, &out);
    bool ok = (out.bytes == 1 && !out.failed) || wf_output(&out);
    wf_buffer_free(&out);
    return ok;
}

int wf_command_info(const struct wf_options *options)
{
    struct wf_opened opened;
    wf_output_escape_bidi();
    bool ok = wf_opened_load(&opened, options->operands[0], options) &&
              wf_output_file(&opened, "summary.txt") && print_adapter(opened.model) &&
              print_table(&keys, opened.model, opened.model->key_count) &&
              print_table(&tensors, opened.model, opened.model->tensor_count) &&
              print_notes(opened.tree);
    wf_opened_close(&opened);
    return ok ? WF_EXIT_OK : WF_EXIT_FAILURE;
}
