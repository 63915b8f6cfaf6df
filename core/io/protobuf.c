#include "core/io/protobuf.h"

#include <inttypes.h>

void wf_wire_fail_damaged(struct wf_wire *wire, const char *what)
{
    if (!wire->failed && wf_stream_check(&wire->stream, wire->error))
        wf_error_set(wire->error, "damaged at byte %" PRIu64 ": %s",
                     wf_stream_offset(&wire->stream), what);
    wire->failed = true;
}

/* Fails because a value ends at `needed`, past the `end` of the message or file that holds it. */
static void overflow(struct wf_wire *wire, uint64_t needed, uint64_t end)
{
    if (end < wire->stream.end)
        wf_wire_fail_damaged(wire, "a field is longer than the message that holds it");
    else if (!wire->failed && wf_stream_check(&wire->stream, wire->error))
        wf_error_set(wire->error,
                     "truncated: found %" PRIu64 " bytes, expected at least %" PRIu64
                     ". Is the download complete?",
                     end, needed);
    wire->failed = true;
}

uint64_t wf_wire_number(struct wf_wire *wire, size_t fixed_bytes, uint64_t end)
{
    uint64_t left = end - wf_min(end, wf_stream_offset(&wire->stream));
    size_t room = (size_t)wf_min(left, WF_MAX_VARINT_BYTES);
    struct wf_cursor *window = wf_stream_need(&wire->stream, room);
    if (wire->stream.overrun || fixed_bytes > room) {
        overflow(wire, end + 1, end);
        return 0;
    }
    if (fixed_bytes > 0)
        return wf_cursor_uint(window, fixed_bytes);

    uint64_t value = 0;
    for (size_t i = 0; i < room; i++) {
        uint64_t byte = wf_cursor_uint(window, 1);
        value |= (byte & 0x7F) << 7 * i;
        if (byte < 0x80)
            return value;
    }
    if (room == WF_MAX_VARINT_BYTES)
        wf_wire_fail_damaged(wire, "a number is longer than 10 bytes");
    else
        overflow(wire, end + 1, end);
    return 0;
}

bool wf_wire_next(struct wf_wire *wire, struct wf_field *field, uint64_t end)
{
    struct wf_stream *stream = &wire->stream;
    if (wire->failed || field->end >= end)
        return false;
    wf_stream_skip(stream, field->end - wf_stream_offset(stream));
    *field = (struct wf_field){.start = field->end};
    uint64_t tag = wf_wire_number(wire, 0, end);
    uint64_t number = tag >> 3;
    uint64_t bytes = tag == WF_FIXED64(number) ? 8 : tag == WF_FIXED32(number) ? 4 : 0;
    bool is_varint = tag == WF_VARINT(number);
    if (number == 0 || tag > UINT32_MAX || !(bytes > 0 || is_varint || tag == WF_BYTES(number)))
        wf_wire_fail_damaged(wire, "no protobuf field begins here");
    else if (tag == WF_BYTES(number))
        bytes = wf_wire_number(wire, 0, end);
    if (wire->failed)
        return false;

    field->tag = (uint32_t)tag;
    field->payload = wf_stream_offset(stream);
    if (is_varint)
        field->varint = wf_wire_number(wire, 0, end);
    if (!wf_add(wf_stream_offset(stream), bytes, &field->end))
        field->end = UINT64_MAX;
    if (field->end > end)
        overflow(wire, field->end, end);
    return !wire->failed;
}

/* Takes bytes that are known to be in the file and to fit the window; none if the read fails. */
static struct wf_str take(struct wf_wire *wire, size_t bytes)
{
    struct wf_str taken = wf_cursor_take(wf_stream_need(&wire->stream, bytes), bytes);
    wf_wire_require(wire, wf_stream_check(&wire->stream, wire->error));
    return taken;
}

void wf_wire_copy(struct wf_wire *wire, const struct wf_field *field, char *out)
{
    for (uint64_t left = wf_field_bytes(field); left > 0 && !wire->failed;) {
        struct wf_str taken = take(wire, (size_t)wf_min(left, WF_STREAM_WINDOW_BYTES));
        out = mempcpy(out, taken.data, taken.bytes);
        left -= taken.bytes;
    }
}

bool wf_wire_equals(struct wf_wire *wire, const struct wf_field *field, const char *text)
{
    return wf_field_bytes(field) == strlen(text) && wf_str_is(take(wire, strlen(text)), text);
}
