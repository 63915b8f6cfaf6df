/*
 * safetensors:   u64 N | N bytes of JSON | data
 *
 *     {"__metadata__": {"key": "text"},
 *      "name": {"dtype": "F16", "shape": [2, 3], "data_offsets": [begin, end]}}
 *
 * Offsets count from the start of the data. What the reference reader refuses but has only one
 * meaning is read, with a warning.
 */
#include "core/base/limits.h"
#include "core/base/utf8.h"
#include "core/dtypes/dtype.h"
#include "core/formats/format.h"
#include "core/json/keys.h"

#include <inttypes.h>
#include <stdlib.h>

#define LENGTH_BYTES 8
#define MAX_OFFSET (UINT64_C(1) << 62)
#define REFERENCE_REFUSES "; the safetensors library refuses such a file"

struct reader {
    struct wf_model *model;
    struct wf_source *source;
    uint64_t data_start;
    bool has_metadata;
};

/* There is no magic. We look for a length that is not text, and then the start of an object. */
static bool recognizes(struct wf_str head)
{
    struct wf_cursor cursor = wf_cursor_over(head.data, head.bytes);
    uint64_t header_bytes = wf_cursor_u64(&cursor);
    uint8_t top_byte = (uint8_t)(header_bytes >> 56);
    if (cursor.overrun || header_bytes == 0 || (top_byte >= '\t' && top_byte <= '~'))
        return false;

    struct wf_str json = wf_json_skip_lead(wf_cursor_take(&cursor, cursor.left));
    bool is_plausible = header_bytes <= WF_MAX_JSON_BYTES;
    if (json.bytes == 0)
        return is_plausible;
    if (json.data[0] != '{')
        return false;
    json = wf_json_skip_lead(wf_str_from(json, 1));
    return is_plausible || json.bytes == 0 || json.data[0] == '"' || json.data[0] == '}';
}

static bool add_metadata(struct reader *reader, const struct wf_json *metadata,
                         struct wf_error *error)
{
    struct wf_model *model = reader->model;
    const char *path = reader->source->path;
    if (reader->has_metadata)
        wf_model_warn(model, path, "__metadata__ is given twice" REFERENCE_REFUSES);
    reader->has_metadata = true;

    if (wf_json_is_null(metadata))
        return true;
    if (!wf_json_is_object(metadata)) {
        wf_model_warn(model, path, "__metadata__ is not an object" REFERENCE_REFUSES);
        return wf_json_add_keys(model, wf_json_name(metadata), metadata, error);
    }
    WF_JSON_EACH(member, metadata) {
        if (!wf_json_is_string(member))
            wf_model_warn(model, path, "key %s of __metadata__ is not a string" REFERENCE_REFUSES,
                          WF_ESCAPED(wf_json_name(member)));
        if (!wf_json_add_keys(model, wf_json_name(member), member, error))
            return false;
    }
    return true;
}

/* The reference reader also takes an entry that is an array of the three fields. */
static const struct wf_json *field(const struct wf_json *entry, const char *name, size_t position)
{
    return wf_json_is_array(entry) ? wf_json_at(entry, position) : wf_json_get(entry, name);
}

/* Counts all numbers but stores at most `capacity`, so that an error can name an excessive rank. */
static bool read_naturals(const struct wf_json *array, uint64_t *numbers, uint32_t capacity,
                          uint32_t *count)
{
    *count = 0;
    WF_JSON_EACH(item, array)
        if (++*count <= capacity && !wf_json_natural(item, &numbers[*count - 1]))
            return false;
    return wf_json_is_array(array);
}

static bool set_dtype(struct reader *reader, struct wf_tensor *tensor, struct wf_str name,
                      struct wf_error *error)
{
    struct wf_model *model = reader->model;
    const char *path = reader->source->path;
    const struct wf_dtype *dtype = wf_dtype_of_safetensors(name);
    tensor->dtype_name =
        dtype ? dtype->name : wf_arena_printf(&model->arena, "%s", WF_ESCAPED(name));
    if (!tensor->dtype_name)
        return wf_fail_memory(error);

    uint64_t bytes;
    if (!dtype) {
        wf_model_warn(model, path, "tensor %s has the unknown dtype %s, so it has no f32",
                      WF_ESCAPED(tensor->name.stored), tensor->dtype_name);
    } else if (!wf_dtype_bytes(dtype, tensor->elements, &bytes) || bytes != tensor->raw_bytes) {
        wf_model_warn(model, path,
                      "tensor %s has %" PRIu64 " bytes, which is not the size of %" PRIu64
                      " elements of %s, so it has no f32" REFERENCE_REFUSES,
                      WF_ESCAPED(tensor->name.stored), tensor->raw_bytes, tensor->elements,
                      dtype->name);
    } else {
        tensor->dtype = dtype;
        tensor->has_f32 = wf_dtype_decodes(dtype, false);
        if (!tensor->has_f32)
            wf_model_warn(model, path, "tensor %s has no f32, since %s defines none",
                          WF_ESCAPED(tensor->name.stored), dtype->name);
    }
    return true;
}

static bool add_tensor(struct reader *reader, const struct wf_json *entry, struct wf_error *error)
{
    struct wf_str name = wf_json_name(entry);
    const struct wf_json *dtype = field(entry, "dtype", 0);
    uint64_t shape[WF_MAX_RANK];
    uint64_t range[2];
    uint32_t rank;
    uint32_t count;
    if (!wf_json_is_string(dtype))
        return wf_fail(error, "tensor %s has no dtype", WF_ESCAPED(name));
    if (!read_naturals(field(entry, "shape", 1), shape, WF_MAX_RANK, &rank))
        return wf_fail(error,
                       "the shape of tensor %s is not a list of whole numbers from 0 to 2^64",
                       WF_ESCAPED(name));
    if (!read_naturals(field(entry, "data_offsets", 2), range, 2, &count) || count != 2 ||
        range[0] > range[1] || range[1] > MAX_OFFSET)
        return wf_fail(error, "the data_offsets of tensor %s are not a range of a file",
                       WF_ESCAPED(name));

    name.data = wf_arena_copy(&reader->model->arena, name.data, name.bytes);
    if (!name.data)
        return wf_fail_memory(error);
    struct wf_tensor *tensor = wf_model_add_tensor(reader->model, name, shape, rank, error);
    if (!tensor)
        return false;
    tensor->source = reader->source;
    tensor->offset = reader->data_start + range[0];
    tensor->raw_bytes = range[1] - range[0];
    return set_dtype(reader, tensor, wf_json_string(dtype), error);
}

static bool add_member(const struct wf_json *member, void *reader, struct wf_error *error)
{
    if (wf_str_is(wf_json_name(member), "__metadata__"))
        return add_metadata(reader, member, error);
    return add_tensor(reader, member, error);
}

static bool parse_header(struct reader *reader, struct wf_str header, struct wf_error *error)
{
    struct wf_model *model = reader->model;
    const char *path = reader->source->path;
    struct wf_str json = header;
    while (json.bytes > 0 && json.data[json.bytes - 1] == '\0')
        json.bytes--;
    if (!wf_json_parse_members(json, add_member, reader, error))
        return wf_fail_in(error, "safetensors header");

    if (json.bytes < header.bytes)
        wf_model_warn(model, path, "the header is padded with NUL" REFERENCE_REFUSES);
    if (wf_str_starts_with(json, "\xEF\xBB\xBF"))
        wf_model_warn(model, path, "the header has a byte order mark" REFERENCE_REFUSES);
    if (!wf_utf8_is_valid(json))
        wf_model_warn(model, path, "the header is not valid UTF-8" REFERENCE_REFUSES);
    return true;
}

static bool read_header(struct reader *reader, struct wf_error *error)
{
    const struct wf_source *source = reader->source;
    uint64_t bytes;
    if (!wf_source_read(source, 0, LENGTH_BYTES, &bytes, NULL, error))
        return false;
    if (bytes > WF_MAX_JSON_BYTES)
        return wf_fail(error,
                       "the safetensors header claims %" PRIu64 " bytes, over the limit of 100 MB",
                       bytes);
    reader->data_start = LENGTH_BYTES + bytes;
    if (reader->data_start > source->bytes)
        return wf_fail(error,
                       "truncated at byte %" PRIu64
                       ", in a safetensors header that ends at %" PRIu64
                       "; is the download complete?",
                       source->bytes, reader->data_start);

    char *header = wf_range_read((struct wf_range){reader->source, LENGTH_BYTES, bytes}, error);
    bool ok = header && parse_header(reader, (struct wf_str){header, (size_t)bytes}, error);
    free(header);
    return ok;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct wf_tensor *a = *(const struct wf_tensor *const *)left;
    const struct wf_tensor *b = *(const struct wf_tensor *const *)right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->raw_bytes > b->raw_bytes) - (a->raw_bytes < b->raw_bytes);
}

/* The ranges should cover the data exactly once. Warns of the first place where they do not. */
static void check_tiling(const struct reader *reader, const struct wf_tensor **sorted, size_t count)
{
    const struct wf_source *source = reader->source;
    uint64_t end = reader->data_start;
    for (size_t i = 0; i < count; i++) {
        const struct wf_tensor *tensor = sorted[i];
        if (tensor->offset < end) {
            wf_model_warn(reader->model, source->path, "tensor %s overlaps %s" REFERENCE_REFUSES,
                          WF_ESCAPED(tensor->name.stored), WF_ESCAPED(sorted[i - 1]->name.stored));
            return;
        }
        if (tensor->offset > end) {
            wf_model_warn(reader->model, source->path,
                          "a gap of %" PRIu64 " bytes precedes tensor %s" REFERENCE_REFUSES,
                          tensor->offset - end, WF_ESCAPED(tensor->name.stored));
            return;
        }
        end += tensor->raw_bytes;
    }
    if (end < source->bytes)
        wf_model_warn(reader->model, source->path,
                      "%" PRIu64 " trailing bytes follow the last tensor" REFERENCE_REFUSES,
                      source->bytes - end);
}

static bool check_ranges(const struct reader *reader, struct wf_error *error)
{
    size_t count = reader->model->tensor_count;
    const struct wf_tensor **sorted = calloc(count + 1, sizeof(void *));
    if (!sorted)
        return wf_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        sorted[i] = reader->model->tensors[i];
    qsort(sorted, count, sizeof(void *), compare_ranges);
    check_tiling(reader, sorted, count);
    free(sorted);
    return wf_model_mark_cut(reader->model, error);
}

static bool load(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    model->format = "safetensors";
    model->last_name_wins = true;
    struct reader reader = {.model = model, .source = source};
    return read_header(&reader, error) && check_ranges(&reader, error);
}

const struct wf_format wf_format_safetensors = {
    .title = "safetensors",
    .recognizes = recognizes,
    .load = load,
    .extensions = {"safetensors"},
    .preference = 30,
    .is_checkpoint = true,
};
