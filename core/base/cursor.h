/*
 * The one way to read untrusted bytes in memory. A read past the end sets `overrun` and gives
 * zeros from then on, so a parser reads a group of fields and checks once.
 */
#ifndef WF_CURSOR_H
#define WF_CURSOR_H

#include "core/base/base.h"

struct wf_cursor {
    const uint8_t *next;
    size_t left;
    bool big_endian;
    bool overrun;
};

static inline struct wf_cursor wf_cursor_over(const void *data, size_t bytes)
{
    return (struct wf_cursor){.next = data, .left = bytes};
}

/* Returns the next `bytes` bytes, or an empty string on overrun. */
static inline struct wf_str wf_cursor_take(struct wf_cursor *cursor, uint64_t bytes)
{
    if (bytes > cursor->left) {
        cursor->overrun = true;
        cursor->left = 0;
        return (struct wf_str){"", 0};
    }
    struct wf_str taken = {(const char *)cursor->next, (size_t)bytes};
    if (bytes > 0) /* An empty cursor may be NULL, and even NULL + 0 is undefined. */
        cursor->next += bytes;
    cursor->left -= (size_t)bytes;
    return taken;
}

/* Takes an unsigned integer of 1 to 8 bytes, in the cursor's byte order. */
static inline uint64_t wf_cursor_uint(struct wf_cursor *cursor, size_t bytes)
{
    uint64_t value = 0;
    struct wf_str field = wf_cursor_take(cursor, bytes);
    if (field.bytes == 0)
        return 0;
    memcpy(&value, field.data, bytes);
    return cursor->big_endian ? __builtin_bswap64(value) >> (64 - 8 * bytes) : value;
}

/* Takes a signed integer in the same way. */
static inline int64_t wf_cursor_int(struct wf_cursor *cursor, size_t bytes)
{
    uint64_t sign = UINT64_C(1) << (8 * bytes - 1);
    return (int64_t)((wf_cursor_uint(cursor, bytes) ^ sign) - sign);
}

static inline uint32_t wf_cursor_u32(struct wf_cursor *cursor)
{
    return (uint32_t)wf_cursor_uint(cursor, 4);
}

static inline uint64_t wf_cursor_u64(struct wf_cursor *cursor)
{
    return wf_cursor_uint(cursor, 8);
}

#endif
