/*
 * The values of keys. An array is not unpacked: it stays a run of bytes in GGUF's encoding, which
 * for a GGUF file is a range of its header. Other formats write theirs with wf_value_encode.
 */
#ifndef WF_VALUE_H
#define WF_VALUE_H

#include "core/base/buffer.h"
#include "core/base/cursor.h"

/* Up to WF_F64, the numbers are GGUF's. */
enum wf_type {
    WF_U8,
    WF_I8,
    WF_U16,
    WF_I16,
    WF_U32,
    WF_I32,
    WF_F32,
    WF_BOOL,
    WF_STRING,
    WF_ARRAY,
    WF_U64,
    WF_I64,
    WF_F64,
    WF_JSON, /* a string that is one line of strict JSON: null, or an element of a mixed array */
};

/* Elements that their parser has checked: all are there, with known types and bounded nesting. */
struct wf_array {
    enum wf_type type;
    uint8_t length_bytes; /* of the lengths and counts inside: 8, or 4 in GGUF v1 */
    uint64_t count;
    struct wf_cursor elements;
};

struct wf_value {
    enum wf_type type;
    union {
        uint64_t natural; /* unsigned types and WF_BOOL, where anything but 0 is true */
        int64_t integer;  /* signed types */
        float f32;
        double f64;
        struct wf_str string; /* WF_STRING and WF_JSON */
        struct wf_array array;
    };
};

/* "u8" to "array". WF_JSON is a "string". */
const char *wf_type_name(enum wf_type type);

/* The encoded size of a number or bool; 0 for the other types. */
size_t wf_type_bytes(enum wf_type type);

bool wf_type_is_signed(enum wf_type type);

/* Takes one value off checked bytes. Strings and arrays in it point into those bytes. */
struct wf_value wf_value_decode(struct wf_cursor *cursor, enum wf_type type, uint8_t length_bytes);

/* Takes the first element off `array`, or returns false if there is none. Iterate over a copy. */
bool wf_array_take(struct wf_array *array, struct wf_value *element);

/* Appends a value without its type, as little-endian GGUF v3 does. */
void wf_value_encode(struct wf_buffer *out, const struct wf_value *value);

/* An array over `count` values that wf_value_encode wrote. It borrows the bytes. */
struct wf_value wf_value_array(enum wf_type type, uint64_t count, const void *encoded,
                               size_t bytes);

/* True for an integer of any width that is not negative. */
bool wf_value_as_natural(const struct wf_value *value, uint64_t *natural);

/* Types count, and floats are compared by their bits. A GGUF's version and byte order do not. */
bool wf_values_equal(const struct wf_value *a, const struct wf_value *b);

#endif
