/*
 * Reads protobuf's wire format forwards from a file. Fields that are not asked for are never read.
 * The first failure ends every loop over fields, so that a parser checks once, at the end.
 */
#ifndef WF_PROTOBUF_H
#define WF_PROTOBUF_H

#include "core/io/stream.h"

#define WF_MAX_VARINT_BYTES 10

/* A field's tag: its number, and in the low three bits how it is encoded. */
#define WF_VARINT(number) ((number) << 3 | 0)
#define WF_FIXED64(number) ((number) << 3 | 1)
#define WF_BYTES(number) ((number) << 3 | 2)
#define WF_FIXED32(number) ((number) << 3 | 5)

struct wf_field {
    uint32_t tag;
    uint64_t varint;  /* the value of a WF_VARINT */
    uint64_t start;   /* the offset of its tag */
    uint64_t payload; /* the offset of what follows its tag and length */
    uint64_t end;
};

static inline uint32_t wf_field_number(const struct wf_field *field)
{
    return field->tag >> 3;
}

static inline uint64_t wf_field_bytes(const struct wf_field *field)
{
    return field->end - field->payload;
}

/* Returns whether the field holds a message, a string or packed numbers. */
static inline bool wf_field_is_bytes(const struct wf_field *field)
{
    return field->tag == WF_BYTES(wf_field_number(field));
}

struct wf_wire {
    struct wf_stream stream;
    struct wf_error *error;
    bool failed;
};

/* Records the result of a call that uses `wire->error`. Returns whether nothing has failed yet. */
static inline bool wf_wire_require(struct wf_wire *wire, bool ok)
{
    wire->failed |= !ok;
    return !wire->failed;
}

/* Records the first failure only: an I/O error if there was one, and else "damaged at byte N". */
void wf_wire_fail_damaged(struct wf_wire *wire, const char *what);

/* Reads a number of `fixed_bytes`, or a varint if that is 0, from a field that ends at `end`. */
uint64_t wf_wire_number(struct wf_wire *wire, size_t fixed_bytes, uint64_t end);

/* Advances `field` to the next one of a message that ends at `end`, and stops at its payload. */
bool wf_wire_next(struct wf_wire *wire, struct wf_field *field, uint64_t end);

/* Loops over the fields of `message`, which must be the current field. */
#define WF_EACH_FIELD(field, wire, message)                                                        \
    for (struct wf_field field = {.end = (message)->payload};                                      \
         wf_wire_next(wire, &(field), (message)->end);)

/* Returns whether numbers are left in a packed field that ends at `end`. */
static inline bool wf_wire_is_within(const struct wf_wire *wire, uint64_t end)
{
    return !wire->failed && wf_stream_offset(&wire->stream) < end;
}

/* These two consume the payload of the current field. `text` must fit the stream's window. */
void wf_wire_copy(struct wf_wire *wire, const struct wf_field *field, char *out);
bool wf_wire_equals(struct wf_wire *wire, const struct wf_field *field, const char *text);

#endif
