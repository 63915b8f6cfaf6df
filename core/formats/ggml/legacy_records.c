/*
 * The tensor records of a legacy file. Each is found from the size of the one before.
 *
 *   u32 rank, u32 name length, u32 ggml type, rank x u32 extents (fastest first), name,
 *   padding to the container's alignment, data
 */
#include "core/formats/ggml/legacy_walk.h"

#include "core/dtypes/dtype.h"
#include "core/formats/ggml/tensor.h"

#include <inttypes.h>

#define MAX_NAME_BYTES 4096U

static bool is_readable(struct wf_str name)
{
    for (size_t i = 0; i < name.bytes; i++)
        if (name.data[i] <= ' ' || name.data[i] > '~')
            return false;
    return name.bytes > 0;
}

/* Reads a record up to its data. The name is valid until the next read. */
static enum wf_legacy_end take_record(struct wf_legacy_walk *walk, struct wf_ggml_tensor *record)
{
    struct wf_stream *stream = walk->stream;
    record->rank = wf_stream_u32(stream);
    uint32_t name_bytes = wf_stream_u32(stream);
    record->type = wf_stream_u32(stream);
    if (record->rank > WF_MAX_RANK || name_bytes > MAX_NAME_BYTES)
        return WF_LEGACY_JUNK;
    /* Zeros, as in a preallocated download, would otherwise read as endless nameless scalars. */
    if (record->rank == 0 && name_bytes == 0 && !stream->overrun)
        return WF_LEGACY_JUNK;

    for (uint32_t axis = record->rank; axis-- > 0;)
        record->shape[axis] = wf_stream_u32(stream);
    record->name = wf_cursor_take(wf_stream_need(stream, name_bytes), name_bytes);
    uint32_t alignment = walk->container->alignment;
    record->offset = wf_round_up(wf_stream_offset(stream), alignment);
    return stream->overrun ? WF_LEGACY_CUT : WF_LEGACY_WHOLE;
}

static bool find_size(const struct wf_ggml_tensor *record, uint64_t *bytes)
{
    uint64_t elements = 1;
    for (uint32_t axis = 0; axis < record->rank; axis++)
        if (!wf_multiply(elements, record->shape[axis], &elements))
            return false;
    const struct wf_dtype *dtype = wf_dtype_of_ggml(record->type, record->quantization_version);
    return dtype && elements <= WF_MAX_ELEMENTS && wf_dtype_bytes(dtype, elements, bytes);
}

static bool add_record(struct wf_legacy_walk *walk, struct wf_ggml_tensor *record,
                       struct wf_error *error)
{
    record->name.data = wf_arena_copy(&walk->model->arena, record->name.data, record->name.bytes);
    if (!record->name.data)
        return wf_fail_memory(error);
    return wf_ggml_tensor_add(walk->model, walk->source, record, error) != NULL;
}

/* If junk follows a quantized tensor, its blocks may have another size than we assumed. */
static void warn_of_junk(struct wf_legacy_walk *walk, uint64_t offset)
{
    struct wf_model *model = walk->model;
    wf_model_warn_incomplete(
        model, walk->source->path,
        "the %" PRIu64 " bytes from byte %" PRIu64
        " on are not a tensor record, and are left out. Is the download complete?",
        walk->source->bytes - offset, offset);
    struct wf_tensor *last = walk->fit.records > 0 ? model->tensors[model->tensor_count - 1] : NULL;
    if (last && last->dtype->block_elements > 1) {
        last->has_f32 = false;
        wf_model_warn(model, walk->source->path,
                      "tensor %s has no f32: unreadable bytes follow it, so it may not be %s",
                      WF_ESCAPED(last->name.stored), last->dtype_name);
    }
}

/* Warns of why the walk ended at the record at `offset`. */
static bool warn_of_end(struct wf_legacy_walk *walk, const struct wf_ggml_tensor *record,
                        uint64_t offset, struct wf_error *error)
{
    const char *path = walk->source->path;
    wf_model_mark_partial(walk->model, WF_PARTIAL_SKIPPED);
    if (walk->fit.end == WF_LEGACY_JUNK) {
        warn_of_junk(walk, offset);
        return true;
    }
    if (walk->fit.end == WF_LEGACY_UNSIZED) {
        wf_model_warn_incomplete(
            walk->model, path,
            "tensor %s and any after it are left out: its type %u and its shape give no "
            "size in quantization version %u, so the next record cannot be found",
            WF_ESCAPED(record->name), record->type, record->quantization_version);
        return true;
    }
    wf_model_warn_incomplete(walk->model, path,
                             "truncated: found %" PRIu64
                             " bytes, expected the rest of the record at byte %" PRIu64
                             ". Is the download complete?",
                             walk->source->bytes, offset);
    return wf_source_allow_growth(walk->source, error);
}

static bool walk_record(struct wf_legacy_walk *walk, struct wf_error *error)
{
    struct wf_legacy_fit *fit = &walk->fit;
    uint64_t start = wf_stream_offset(walk->stream);
    uint64_t data_bytes = 0;
    struct wf_ggml_tensor record = {.quantization_version = walk->quantization_version};
    fit->end = take_record(walk, &record);
    if (fit->end == WF_LEGACY_WHOLE) {
        bool readable = is_readable(record.name);
        fit->has_readable_name |= readable;
        fit->has_typical_name |= wf_str_starts_with(record.name, walk->family->typical_prefix);
        if (!find_size(&record, &data_bytes))
            fit->end = readable ? WF_LEGACY_UNSIZED : WF_LEGACY_JUNK;
    }
    if (fit->end != WF_LEGACY_WHOLE)
        return !walk->model || warn_of_end(walk, &record, start, error);

    if (fit->records++ == WF_MAX_TENSORS)
        return wf_fail(error, "more tensors than the limit of %u", WF_MAX_TENSORS);
    if (walk->model && !add_record(walk, &record, error))
        return false;
    wf_stream_skip(walk->stream, record.offset - wf_stream_offset(walk->stream) + data_bytes);
    if (walk->stream->overrun)
        fit->end = WF_LEGACY_CUT;
    return true;
}

bool wf_legacy_walk_records(struct wf_legacy_walk *walk, struct wf_error *error)
{
    while (walk->fit.end == WF_LEGACY_WHOLE && wf_stream_left(walk->stream) > 0)
        if (!walk_record(walk, error))
            return false;
    return true;
}
