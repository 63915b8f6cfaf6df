/*
 * llama.cpp's importance matrix from before it was a GGUF. All numbers are little-endian i32:
 *
 *     the number of entries
 *     for each:  the name's length, the name, a number of calls, a number of values, those floats
 *     perhaps:   a number of chunks, the length of the data set's name, that name
 *
 * It is shown with the names of the GGUF form: NAME.in_sum2 and NAME.counts.
 */
#include "core/base/limits.h"
#include "core/dtypes/dtype.h"
#include "core/formats/format.h"
#include "core/io/stream.h"

#define MAX_NAME_BYTES 256
#define MAX_DATASET_BYTES 4096

/* The file has no magic number, so this goes by the first entry's name. */
static bool recognizes(struct wf_str head)
{
    uint32_t entries = head.bytes >= 8 ? wf_load_u32(head.data) : 0;
    uint32_t bytes = entries ? wf_load_u32(head.data + 4) : 0;
    return entries >= 1 && entries <= WF_MAX_TENSORS &&
           bytes <= wf_min(MAX_NAME_BYTES, head.bytes - 8) &&
           wf_str_ends_with((struct wf_str){head.data + 8, bytes}, ".weight");
}

static bool add_tensor(struct wf_model *model, const char *name, const char *suffix,
                       const char *dtype, uint64_t count, struct wf_stream *stream,
                       struct wf_error *error)
{
    const char *whole = wf_model_printf(model, error, "%s%s", name, suffix);
    struct wf_tensor *tensor =
        whole ? wf_model_add_tensor(model, wf_str_of(whole), &count, 1, error) : NULL;
    if (!tensor)
        return false;
    tensor->dtype = wf_dtype_of_safetensors(wf_str_of(dtype));
    tensor->dtype_name = dtype;
    tensor->has_f32 = true;
    tensor->source = model->sources[0];
    tensor->offset = wf_stream_offset(stream);
    tensor->raw_bytes = 4 * count;
    wf_stream_skip(stream, tensor->raw_bytes);
    return true;
}

/* Takes a length and that many bytes, of which the copy has a NUL after it. */
static const char *take_text(struct wf_model *model, struct wf_stream *stream, uint32_t most,
                             struct wf_error *error)
{
    uint32_t bytes = wf_stream_u32(stream);
    if (bytes <= most) {
        struct wf_str text = wf_cursor_take(wf_stream_need(stream, bytes), bytes);
        if (!stream->overrun && !stream->window.overrun)
            return wf_model_copy(model, text.data, text.bytes, error);
    }
    if (wf_stream_check(stream, error))
        wf_error_set(error, "the imatrix is damaged or truncated: a name is cut off or too long");
    return NULL;
}

static bool load(struct wf_model *model, struct wf_source *source, struct wf_error *error)
{
    struct wf_stream stream;
    wf_stream_over_file(&stream, source, source->bytes);
    model->format = "imatrix";
    for (uint32_t left = wf_stream_u32(&stream); left > 0; left--) {
        const char *name = take_text(model, &stream, MAX_NAME_BYTES, error);
        if (!name || !add_tensor(model, name, ".counts", "I32", 1, &stream, error) ||
            !add_tensor(model, name, ".in_sum2", "F32", wf_stream_u32(&stream), &stream, error))
            return false;
    }
    if (stream.overrun)
        return wf_stream_check(&stream, error) &&
               wf_fail(error, "the imatrix is truncated. Is the download complete?");
    if (wf_stream_left(&stream) == 0)
        return true;
    struct wf_value chunks = {WF_U32, .natural = wf_stream_u32(&stream)};
    const char *dataset = take_text(model, &stream, MAX_DATASET_BYTES, error);
    return dataset && wf_model_add_key(model, wf_str_of("imatrix.chunk_count"), chunks, error) &&
           wf_model_add_key(model, wf_str_of("imatrix.datasets"),
                            (struct wf_value){WF_STRING, .string = wf_str_of(dataset)}, error);
}

const struct wf_format wf_format_imatrix = {
    .title = "imatrix",
    .recognizes = recognizes,
    .load = load,
    .is_fallback = true,
};
