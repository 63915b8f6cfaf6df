/*
 * Protobuf's wire format, read forwards from a file. What is not asked for is skipped unread. The
 * first failure ends every loop over fields, so that a parser checks once, at the end.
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
    uint64_t payload; /* and that of what follows its tag and length */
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

/* It holds a message, a string or packed numbers. */
static inline bool wf_field_is_bytes(const struct wf_field *field)
{
    return field->tag == WF_BYTES(wf_field_number(field));
}

struct wf_wire {
    struct wf_stream stream;
    struct wf_error *error;
    bool failed;
};

/* For `wf_wire_require(wire, call(..., wire->error))`. Returns whether all is still well. */
static inline bool wf_wire_require(struct wf_wire *wire, bool ok)
{
    wire->failed |= !ok;
    return !wire->failed;
}

/* Fails, unless the wire has already, with the stream's own error or else "damaged at byte...". */
void wf_wire_fail_damaged(struct wf_wire *wire, const char *what);

/* The next number of a field that ends at `end`: `fixed_bytes` long, or with 0 a varint. */
uint64_t wf_wire_number(struct wf_wire *wire, size_t fixed_bytes, uint64_t end);

/* Steps from `field` to the next one of a message that ends at `end`, and stops at its payload. */
bool wf_wire_next(struct wf_wire *wire, struct wf_field *field, uint64_t end);

/* `message` is the field that the wire has just come to. */
#define WF_EACH_FIELD(field, wire, message)                                                        \
    for (struct wf_field field = {.end = (message)->payload};                                      \
         wf_wire_next(wire, &(field), (message)->end);)

/* Whether numbers are left in a packed field. */
static inline bool wf_wire_is_within(const struct wf_wire *wire, uint64_t end)
{
    return !wire->failed && wf_stream_offset(&wire->stream) < end;
}

/* These two take the payload of the field that the wire has just come to. `text` is short. */
void wf_wire_copy(struct wf_wire *wire, const struct wf_field *field, char *out);
bool wf_wire_equals(struct wf_wire *wire, const struct wf_field *field, const char *text);

#endif
