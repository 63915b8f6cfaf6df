#include "core/base/buffer.h"

#include "core/base/text.h"

#include <stdlib.h>

static bool grow(struct wf_buffer *buffer, size_t extra_bytes)
{
    if (extra_bytes > SIZE_MAX / 4 || buffer->capacity > SIZE_MAX / 4)
        return false;
    size_t capacity = (size_t)wf_max(buffer->bytes + extra_bytes, 2 * buffer->capacity + 256);
    char *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void *wf_buffer_extend(struct wf_buffer *buffer, size_t bytes)
{
    if (buffer->failed)
        return NULL;
    if ((!buffer->data || bytes > buffer->capacity - buffer->bytes) && !grow(buffer, bytes)) {
        buffer->failed = true;
        return NULL;
    }
    buffer->bytes += bytes;
    return buffer->data + buffer->bytes - bytes;
}

void wf_buffer_add(struct wf_buffer *buffer, const void *data, size_t bytes)
{
    void *room = bytes > 0 ? wf_buffer_extend(buffer, bytes) : NULL;
    if (room)
        memcpy(room, data, bytes);
}

void wf_buffer_add_text(struct wf_buffer *buffer, const char *text)
{
    wf_buffer_add(buffer, text, strlen(text));
}

void wf_buffer_add_char(struct wf_buffer *buffer, char character)
{
    wf_buffer_add(buffer, &character, 1);
}

void wf_buffer_add_decimal(struct wf_buffer *buffer, uint64_t number)
{
    char digits[20];
    size_t first = sizeof digits;
    do {
        digits[--first] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    wf_buffer_add(buffer, digits + first, sizeof digits - first);
}

void wf_buffer_printf(struct wf_buffer *buffer, const char *format, ...)
{
    /* Most texts fit the first guess; a longer one is formatted again at its exact size. */
    size_t room_bytes = 128;
    for (char *room; (room = wf_buffer_extend(buffer, room_bytes));) {
        va_list arguments;
        va_start(arguments, format);
        int length = wf_vsnprintf(room, room_bytes, format, arguments);
        va_end(arguments);

        buffer->bytes -= room_bytes;
        if (length < 0) {
            buffer->failed = true;
        } else if ((size_t)length < room_bytes) {
            buffer->bytes += (size_t)length;
            return;
        }
        room_bytes = (size_t)length + 1;
    }
}

void wf_buffer_add_uint(struct wf_buffer *buffer, uint64_t number, size_t bytes)
{
    wf_buffer_add(buffer, &number, bytes);
}

void wf_buffer_free(struct wf_buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct wf_buffer){0};
}
