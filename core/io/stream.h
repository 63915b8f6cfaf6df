/*
 * A cursor over a file, for headers whose length is only known once they have been walked. It holds
 * one small window, and what is skipped is never read. As with wf_cursor, a read past the end sets
 * `overrun` and gives zeros from then on. So does an I/O error, which wf_stream_check reports.
 */
#ifndef WF_STREAM_H
#define WF_STREAM_H

#include "core/base/cursor.h"
#include "core/io/source.h"

#define WF_STREAM_WINDOW_BYTES (16 * WF_KIB)

struct wf_stream {
    struct wf_cursor window; /* the buffered bytes, and the byte order */
    uint64_t window_end;     /* the file offset of the byte after the window */
    uint64_t end;
    bool overrun;

    const struct wf_source *source;
    const struct wf_cancel *cancel; /* NULL, unless its user sets it */
    struct wf_error read_error;     /* its code is 0 until a read fails */
    uint8_t buffer[WF_STREAM_WINDOW_BYTES];
};

/* Starts a stream over the first `end` bytes of a file, which must have that many. */
void wf_stream_over_file(struct wf_stream *stream, const struct wf_source *source, uint64_t end);

/* Starts a stream whose window is all of `data`, so what is taken stays valid as long as `data`. */
void wf_stream_over_memory(struct wf_stream *stream, const void *data, size_t bytes);

/* Seeks to any offset. One within the stream clears `overrun`, unless a read has failed. */
void wf_stream_seek(struct wf_stream *stream, uint64_t offset);

/* Moves the window to hold the next `bytes` bytes, which must fit in it. */
void wf_stream_refill(struct wf_stream *stream, size_t bytes);

/* Fails if a read has failed. Call it before reporting an overrun as a truncated file. */
bool wf_stream_check(const struct wf_stream *stream, struct wf_error *error);

static inline uint64_t wf_stream_offset(const struct wf_stream *stream)
{
    return stream->window_end - stream->window.left;
}

static inline uint64_t wf_stream_left(const struct wf_stream *stream)
{
    return stream->end - wf_stream_offset(stream);
}

/* Returns the window, with the next `bytes` bytes in it if the stream has that many. */
static inline struct wf_cursor *wf_stream_need(struct wf_stream *stream, size_t bytes)
{
    if (bytes > stream->window.left)
        wf_stream_refill(stream, bytes);
    return &stream->window;
}

static inline uint32_t wf_stream_u32(struct wf_stream *stream)
{
    return wf_cursor_u32(wf_stream_need(stream, 4));
}

static inline uint64_t wf_stream_u64(struct wf_stream *stream)
{
    return wf_cursor_u64(wf_stream_need(stream, 8));
}

static inline void wf_stream_skip(struct wf_stream *stream, uint64_t bytes)
{
    if (bytes <= stream->window.left)
        wf_cursor_take(&stream->window, bytes);
    else if (bytes <= wf_stream_left(stream))
        wf_stream_seek(stream, wf_stream_offset(stream) + bytes);
    else
        wf_stream_seek(stream, UINT64_MAX);
}

#endif
