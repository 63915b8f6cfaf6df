#include "core/open/mounted.h"

#include "core/base/escape.h"
#include "core/base/limits.h"
#include "core/base/map.h"
#include "core/base/text.h"
#include "core/io/bounds.h"
#include "core/json/keys.h"
#include "core/open/load.h"
#include "core/ops/read.h"

#define SUMMARY "summary.txt"
#define TENSORS "tensors.tsv"

struct tree {
    struct wf_search *search;
    struct wf_model *model;
    struct wf_side_files files;
    struct wf_str summary;
};

static bool refuse(const struct tree *tree, const char *file)
{
    return wf_fail(tree->search->error, "%s: %s is not in the form that weightfs writes",
                   tree->files.folder, file);
}

static bool read_text(const struct tree *tree, const char *file, struct wf_str *text)
{
    const struct wf_str *found;
    if (!wf_side_file_load_text(&tree->files, file, &found, tree->search->error))
        return false;
    if (!found)
        return wf_fail(tree->search->error, "%s: %s cannot be read", tree->files.folder, file);
    *text = *found;
    return true;
}

static bool read_rows(const struct tree *tree, const char *file, struct wf_str *rows)
{
    if (!read_text(tree, file, rows))
        return false;
    wf_str_take_until(rows, '\n');
    return true;
}

/* Returns the value of a line of summary.txt, or "" if there is none. */
static struct wf_str summary_of(const struct tree *tree, const char *name)
{
    for (struct wf_str rest = tree->summary; rest.bytes > 0;) {
        struct wf_str line = wf_str_take_until(&rest, '\n');
        if (wf_str_is(wf_str_take_until(&line, ':'), name) &&
            wf_str_take_until(&line, ' ').bytes == 0 && !wf_str_is(line, "-"))
            return line;
    }
    return wf_str_of("");
}

/* Undoes wf_name_escape, in the model's arena. The data is NULL when memory runs out. */
static struct wf_str unescape(const struct tree *tree, struct wf_str shown)
{
    char *name =
        wf_search_checked(tree->search, wf_arena_alloc(&tree->model->arena, shown.bytes + 1, 1));
    size_t bytes = 0;
    for (size_t i = 0; name && i < shown.bytes; i++) {
        if (shown.data[i] != '%') {
            name[bytes++] = shown.data[i];
        } else if (i + 2 < shown.bytes) {
            name[bytes++] = wf_byte_of_hex(shown.data + i + 1);
            i += 2;
        }
    }
    return (struct wf_str){name, bytes};
}

/* Copies a format's or a dtype's name, escaped again in case someone has edited the tree. */
static const char *keep_word(const struct tree *tree, struct wf_str word)
{
    word = unescape(tree, word);
    return word.data ? wf_search_checked(tree->search, wf_arena_printf(&tree->model->arena, "%s",
                                                                       WF_ESCAPED(word)))
                     : NULL;
}

static bool describe(const struct tree *tree)
{
    struct wf_model *model = tree->model;
    struct wf_str warnings;
    if (!read_text(tree, "warnings.txt", &warnings))
        return false;
    while (warnings.bytes > 0) {
        struct wf_str line = wf_str_take_until(&warnings, '\n');
        wf_model_warn(model, tree->files.folder, "%.*s", (int)line.bytes, line.data);
    }
    uint64_t version;
    model->version =
        wf_str_to_natural(summary_of(tree, "version"), &version) ? (uint32_t)version : 0;
    model->big_endian = wf_str_is(summary_of(tree, "byte_order"), "big");
    if (wf_str_is(summary_of(tree, "incomplete"), "yes"))
        wf_warnings_add_obstacle(&model->warnings, WF_INCOMPLETE, wf_str_of(""), NULL);
    model->warnings.is_rotated = wf_str_is(summary_of(tree, "rotated"), "yes");
    if (wf_str_is(summary_of(tree, "names"), "hf"))
        model->naming = WF_NAMING_HF;
    else if (wf_str_is(summary_of(tree, "format"), "gguf"))
        model->naming = WF_NAMING_GGUF;
    else if (wf_str_is(summary_of(tree, "format"), "onnx"))
        model->naming = WF_NAMING_ONNX;
    wf_model_forbid_conversion(model, "the model is a mount point, whose own views may have them");
    model->architecture = unescape(tree, summary_of(tree, "architecture"));
    model->format = keep_word(tree, summary_of(tree, "format"));
    return model->architecture.data && model->format;
}

static bool may_have_lost_bytes(struct wf_str text)
{
    return wf_str_contains(text, u8"\ufffd");
}

/* metadata.json has U+FFFD for invalid UTF-8. This takes the true bytes from the key's own file. */
static bool restore_bytes(const struct tree *tree, struct wf_str shown, struct wf_value *value)
{
    struct wf_array rest = value->type == WF_ARRAY ? value->array : (struct wf_array){0};
    struct wf_str stored = {(const char *)rest.elements.next, rest.elements.left};
    if (value->type == WF_STRING ? !may_have_lost_bytes(value->string)
                                 : rest.type != WF_STRING || !may_have_lost_bytes(stored))
        return true;
    if (!wf_path_stays_inside(shown))
        return refuse(tree, "metadata.tsv");
    const char *file =
        wf_search_printf(tree->search, "metadata/%.*s.txt", (int)shown.bytes, shown.data);
    struct wf_str text;
    if (!file || !read_text(tree, file, &text))
        return false;

    struct wf_buffer bytes = {0};
    struct wf_buffer line = {0};
    if (value->type == WF_STRING && wf_str_strip_suffix(&text, "\n"))
        wf_buffer_add(&bytes, text.data, text.bytes);
    for (struct wf_value element; wf_array_take(&rest, &element);) {
        line.bytes = 0;
        wf_unescape_line(&line, wf_str_take_until(&text, '\n'));
        if (may_have_lost_bytes(element.string))
            element.string = (struct wf_str){line.data, line.bytes};
        wf_value_encode(&bytes, &element);
    }
    const char *kept = bytes.failed || line.failed
                           ? NULL
                           : wf_arena_copy(&tree->model->arena, bytes.data, bytes.bytes);
    if (kept && value->type == WF_STRING)
        value->string = (struct wf_str){kept, bytes.bytes};
    else if (kept)
        *value = wf_value_array(WF_STRING, value->array.count, kept, bytes.bytes);
    wf_buffer_free(&bytes);
    wf_buffer_free(&line);
    return kept || wf_fail_memory(tree->search->error);
}

/* metadata.json has the values, and metadata.tsv their types, in the same order. */
static bool add_keys(const struct tree *tree)
{
    const char *path = wf_search_join(tree->search, tree->files.folder, "metadata.json");
    const struct wf_json *keys =
        path && wf_store_check_bounds(tree->search->store, tree->files.folder, NULL, path,
                                      tree->search->error)
            ? wf_search_read_json(tree->search, path, &tree->model->access)
            : NULL;
    struct wf_str rows;
    if (!keys || !read_rows(tree, "metadata.tsv", &rows))
        return false;
    WF_JSON_EACH(key, keys) {
        struct wf_str row = wf_str_take_until(&rows, '\n');
        struct wf_str shown = wf_str_take_until(&row, '\t');
        struct wf_str name = wf_str_take_until(&row, '\t');
        if (wf_str_strip_suffix(&name, "]"))
            wf_str_take_until(&name, '[');
        enum wf_type type = 0;
        while (type < WF_JSON && !wf_str_is(name, wf_type_name(type)))
            type++;
        if (!wf_json_add_key_as(tree->model, wf_json_name(key), key, type, tree->search->error) ||
            !restore_bytes(tree, shown, &tree->model->keys[tree->model->key_count - 1]->value))
            return false;
    }
    return true;
}

/* What tensors.tsv and views/locations.tsv say of a tensor. */
struct row {
    struct wf_tensor *tensor;
    struct wf_str name;
    struct wf_str part_of;
    struct wf_str location;
    bool has_parts;
};

static bool add_tensor(const struct tree *tree, struct wf_str cells, struct row *row)
{
    row->name = wf_str_take_until(&cells, '\t');
    struct wf_str dtype = wf_str_take_until(&cells, '\t');
    struct wf_str extents = wf_str_take_until(&cells, '\t');
    wf_str_take_until(&cells, '\t');
    uint64_t bytes;
    bool is_sound = wf_str_to_natural(wf_str_take_until(&cells, '\t'), &bytes) &&
                    wf_path_stays_inside(row->name);
    row->part_of = wf_str_take_until(&cells, '\t');

    uint64_t shape[WF_MAX_RANK];
    uint32_t rank = 0;
    while (is_sound && extents.bytes > 0 && !wf_str_is(extents, "-"))
        is_sound = rank < WF_MAX_RANK &&
                   wf_str_to_natural(wf_str_take_until(&extents, ' '), &shape[rank++]);
    if (!is_sound)
        return refuse(tree, TENSORS);

    struct wf_str name = unescape(tree, row->name);
    if (name.data)
        row->tensor = wf_model_add_tensor(tree->model, name, shape, rank, tree->search->error);
    if (!row->tensor)
        return false;
    row->tensor->raw_bytes = bytes;
    row->tensor->dtype_name = keep_word(tree, dtype);
    return row->tensor->dtype_name != NULL;
}

static const char *path_of(const struct tree *tree, const struct row *row, const char *file)
{
    return wf_search_printf(tree->search, "%s/tensors/%.*s/%s", tree->files.folder,
                            (int)row->name.bytes, row->name.data, file);
}

/* Makes `run` the whole file. A mount fails with EIO to open a tensor that it cannot read. */
static bool open_stored_file(const struct tree *tree, const char *path, struct wf_tensor *run)
{
    struct wf_error *error = tree->search->error;
    if (!wf_store_check_bounds(tree->search->store, tree->files.folder, NULL, path, error))
        return false;
    run->source = wf_store_open_file(tree->search->store, path, error);
    if (!run->source) {
        run->source = tree->model->sources[0];
        run->unreadable = true;
        return error->code == EIO;
    }
    return wf_model_add_source(tree->model, run->source, error) &&
           (run->source->bytes == run->raw_bytes || refuse(tree, TENSORS));
}

static bool read_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t first, size_t count, float *out, struct wf_error *error)
{
    return wf_input_read_raw(decoder, tensor->inputs[1], first * sizeof *out, count * sizeof *out,
                             out, error);
}

/* Makes the tensor read its `raw` and its `f32` from those two files of the mount. */
static bool leave_decoding_to_mount(const struct tree *tree, struct wf_tensor *tensor,
                                    const char *f32_path)
{
    static const struct wf_op op = {.read_f32 = read_f32};
    struct wf_tensor *runs =
        wf_search_checked(tree->search, wf_arena_alloc(&tree->model->arena, 2, sizeof *runs));
    if (!runs)
        return false;
    runs[0] = runs[1] = *tensor;
    runs[1].raw_bytes = tensor->elements * sizeof(float);
    tensor->op = &op;
    return open_stored_file(tree, f32_path, &runs[1]) &&
           wf_model_set_inputs(tree->model, tensor, (const struct wf_tensor *[]){runs, runs + 1}, 2,
                               tree->search->error);
}

/* Plain dtypes are decoded here. A quantized one's name is ambiguous, so its `f32` is read. */
static bool open_values(const struct tree *tree, const struct row *row)
{
    struct wf_tensor *tensor = row->tensor;
    const char *path = path_of(tree, row, "f32");
    if (!path)
        return false;
    tensor->has_f32 = !wf_search_is_missing(tree->search, path);
    if (!tensor->has_f32)
        return true;

    const struct wf_dtype *dtype = wf_dtype_of_safetensors(wf_str_of(tensor->dtype_name));
    bool big_endian = tree->model->big_endian;
    bool may_be_computed = big_endian && strcmp(tensor->dtype_name, "F32") == 0;
    if (!dtype || dtype->block_elements > 1 || !wf_dtype_decodes(dtype, big_endian) ||
        row->has_parts || may_be_computed)
        return leave_decoding_to_mount(tree, tensor, path);
    tensor->dtype = dtype;
    tensor->big_endian = big_endian;
    uint64_t bytes;
    return (wf_dtype_bytes(dtype, tensor->elements, &bytes) && bytes == tensor->raw_bytes) ||
           refuse(tree, TENSORS);
}

static bool link_parts(const struct tree *tree, struct row *rows, size_t count)
{
    struct wf_map weights = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = !wf_str_is(rows[i].part_of, "-") || wf_map_put(&weights, rows[i].name, &rows[i]);
    for (struct row *row = rows; ok && row < rows + count; row++) {
        struct row *weight =
            wf_str_is(row->part_of, "-") ? NULL : wf_map_get(&weights, row->part_of);
        if (!weight)
            continue;
        row->tensor->part_of = weight->tensor;
        weight->has_parts = true;
        /* A weight and its codes share their bytes, so they share a source and are counted once. */
        if (!wf_str_starts_with(row->location, "-") &&
            wf_str_equal(row->location, weight->location) &&
            row->tensor->raw_bytes == weight->tensor->raw_bytes)
            row->tensor->source = weight->tensor->source;
    }
    wf_map_free(&weights);
    return ok || wf_fail_memory(tree->search->error);
}

static bool add_tensors(const struct tree *tree)
{
    struct wf_str table;
    struct wf_str locations;
    if (!read_rows(tree, TENSORS, &table) || !read_rows(tree, "views/locations.tsv", &locations))
        return false;
    struct wf_buffer list = {0};
    bool ok = true;
    while (ok && table.bytes > 0) {
        struct row row = {.location = wf_str_take_until(&locations, '\n')};
        wf_str_take_until(&row.location, '\t');
        const char *raw = add_tensor(tree, wf_str_take_until(&table, '\n'), &row)
                              ? path_of(tree, &row, "raw")
                              : NULL;
        ok = raw && open_stored_file(tree, raw, row.tensor);
        wf_buffer_add(&list, &row, sizeof row);
    }
    struct row *rows = (struct row *)list.data;
    size_t count = list.bytes / sizeof *rows;
    ok = ok && (!list.failed || wf_fail_memory(tree->search->error)) &&
         link_parts(tree, rows, count);
    for (size_t i = 0; ok && i < count; i++)
        ok = open_values(tree, &rows[i]);
    wf_buffer_free(&list);
    return ok;
}

static bool has_file(struct wf_search *search, const char *folder, const char *name)
{
    const char *path = wf_search_join(search, folder, name);
    return path && wf_search_stat(search, path) == WF_PATH_FILE;
}

bool wf_is_mounted_tree(struct wf_search *search, const char *folder)
{
    return has_file(search, folder, TENSORS) && has_file(search, folder, SUMMARY);
}

bool wf_mounted_load(struct wf_search *search, const char *folder)
{
    /* A GGUF is read from this one file, whose blocks are also smaller than their f32 values. */
    const char *gguf = wf_search_join(search, folder, "views/model.gguf");
    const char *summary = wf_search_join(search, folder, SUMMARY);
    struct wf_file_set set;
    if (!gguf || !summary)
        return false;
    if (!wf_search_is_missing(search, gguf))
        return wf_file_set_of_one(search, gguf, &set) && wf_file_set_load(search, &set, "");

    struct tree tree = {search,
                        search->model,
                        {.store = search->store,
                         .folder = folder,
                         .arena = &search->scratch,
                         .notes = search->model},
                        {0}};
    struct wf_source *source = wf_store_open_file(search->store, summary, search->error);
    return source && wf_model_add_source(tree.model, source, search->error) &&
           read_text(&tree, SUMMARY, &tree.summary) && describe(&tree) && add_keys(&tree) &&
           add_tensors(&tree);
}
