/*
 * A growing run of bytes, also used as an array of structs. A zeroed buffer is empty. When memory
 * runs out it sets `failed` and ignores further additions, so that writers check once, at the end.
 */
#ifndef WF_BUFFER_H
#define WF_BUFFER_H

#include "core/base/base.h"

struct wf_buffer {
    char *data; /* NULL while empty; no terminator */
    size_t bytes;
    size_t capacity;
    bool failed;
};

/* Appends `bytes` uninitialized bytes and returns them, or NULL. */
void *wf_buffer_extend(struct wf_buffer *buffer, size_t bytes);

void wf_buffer_add(struct wf_buffer *buffer, const void *data, size_t bytes);
void wf_buffer_add_text(struct wf_buffer *buffer, const char *text);
void wf_buffer_add_char(struct wf_buffer *buffer, char character);
void wf_buffer_add_decimal(struct wf_buffer *buffer, uint64_t number);
void wf_buffer_printf(struct wf_buffer *buffer, const char *format, ...) WF_PRINTF(2, 3);

/* Appends the low `bytes` bytes of `number`, little-endian. */
void wf_buffer_add_uint(struct wf_buffer *buffer, uint64_t number, size_t bytes);

/* Leaves the buffer empty and usable. */
void wf_buffer_free(struct wf_buffer *buffer);

#endif
