#include "core/io/stream.h"

void wf_stream_over_file(struct wf_stream *stream, const struct wf_source *source, uint64_t end)
{
    stream->window = wf_cursor_over(NULL, 0);
    stream->window_end = 0;
    stream->end = end;
    stream->overrun = false;
    stream->source = source;
    stream->cancel = NULL;
    stream->read_error.code = 0;
}

void wf_stream_over_memory(struct wf_stream *stream, const void *data, size_t bytes)
{
    wf_stream_over_file(stream, NULL, bytes);
    stream->window = wf_cursor_over(data, bytes);
    stream->window_end = bytes;
}

void wf_stream_seek(struct wf_stream *stream, uint64_t offset)
{
    stream->overrun = offset > stream->end || stream->read_error.code != 0;
    stream->window.left = 0;
    stream->window_end = stream->overrun ? stream->end : offset;
}

void wf_stream_refill(struct wf_stream *stream, size_t bytes)
{
    uint64_t offset = wf_stream_offset(stream);
    size_t window_bytes = (size_t)wf_min(wf_stream_left(stream), sizeof stream->buffer);
    if (bytes > window_bytes ||
        !wf_source_read(stream->source, offset, window_bytes, stream->buffer, stream->cancel,
                        &stream->read_error)) {
        wf_stream_seek(stream, UINT64_MAX);
        return;
    }
    stream->window.next = stream->buffer;
    stream->window.left = window_bytes;
    stream->window_end = offset + window_bytes;
}

bool wf_stream_check(const struct wf_stream *stream, struct wf_error *error)
{
    if (stream->read_error.code == 0)
        return true;
    *error = stream->read_error;
    return false;
}
