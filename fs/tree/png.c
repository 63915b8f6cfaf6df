#include "fs/tree/png.h"

#include <zlib.h>

#define SIGNATURE "\x89PNG\r\n\x1a\n"
#define ZLIB_HEADER "\x78\x01"
#define CHUNKS 4
#define CHUNK_FRAME_BYTES 12 /* length, type and CRC */
#define IHDR_BYTES 13
#define PALETTE_BYTES (WF_PNG_COLORS * sizeof(struct wf_color))
#define BLOCK_HEADER_BYTES 5

_Static_assert(sizeof(struct wf_color) == 3, "a palette is written as it lies in memory");

/* Each line is a stored block of its own: zlib's choice of blocks varies with its version. */
static size_t stream_bytes(unsigned width, unsigned height)
{
    return strlen(ZLIB_HEADER) + (size_t)height * (BLOCK_HEADER_BYTES + 1 + width) +
           sizeof(uint32_t);
}

size_t wf_png_bytes(unsigned width, unsigned height)
{
    return strlen(SIGNATURE) + (size_t)CHUNKS * CHUNK_FRAME_BYTES + IHDR_BYTES + PALETTE_BYTES +
           stream_bytes(width, height);
}

static void add_big_endian(struct wf_buffer *out, uint64_t number)
{
    wf_buffer_add_uint(out, __builtin_bswap32((uint32_t)number), sizeof(uint32_t));
}

/* Returns where the bytes begin that the chunk's CRC covers. */
static size_t begin_chunk(struct wf_buffer *out, const char *type, size_t bytes)
{
    add_big_endian(out, bytes);
    size_t start = out->bytes;
    wf_buffer_add_text(out, type);
    return start;
}

static void end_chunk(struct wf_buffer *out, size_t start)
{
    if (!out->failed)
        add_big_endian(out, crc32_z(0, (const Bytef *)out->data + start, out->bytes - start));
}

static void add_stream(struct wf_buffer *out, const struct wf_picture *picture)
{
    size_t line_bytes = 1 + (size_t)picture->width;
    uLong adler = adler32_z(0, NULL, 0);
    wf_buffer_add_text(out, ZLIB_HEADER);
    for (unsigned y = 0; y < picture->height; y++) {
        wf_buffer_add_uint(out, y + 1 == picture->height, 1); /* This flag marks the last block. */
        wf_buffer_add_uint(out, line_bytes, sizeof(uint16_t));
        wf_buffer_add_uint(out, ~line_bytes, sizeof(uint16_t));
        uint8_t *line = wf_buffer_extend(out, line_bytes);
        if (!line)
            return;
        line[0] = 0; /* no filter */
        picture->paint_row(picture->context, y, line + 1);
        adler = adler32_z(adler, line, line_bytes);
    }
    add_big_endian(out, adler);
}

void wf_png_write(struct wf_buffer *out, const struct wf_picture *picture)
{
    /* 8 bits for a pixel, from a palette; the one compression and filter method; no interlacing. */
    static const uint8_t format[] = {8, 3, 0, 0, 0};

    /* Growing the buffer by doubling would take twice the memory, and leave holes in the heap. */
    size_t bytes = wf_png_bytes(picture->width, picture->height);
    if (wf_buffer_extend(out, bytes))
        out->bytes -= bytes;

    wf_buffer_add_text(out, SIGNATURE);
    size_t start = begin_chunk(out, "IHDR", IHDR_BYTES);
    add_big_endian(out, picture->width);
    add_big_endian(out, picture->height);
    wf_buffer_add(out, format, sizeof format);
    end_chunk(out, start);

    start = begin_chunk(out, "PLTE", PALETTE_BYTES);
    wf_buffer_add(out, picture->palette, PALETTE_BYTES);
    end_chunk(out, start);

    start = begin_chunk(out, "IDAT", stream_bytes(picture->width, picture->height));
    add_stream(out, picture);
    end_chunk(out, start);

    end_chunk(out, begin_chunk(out, "IEND", 0));
}
