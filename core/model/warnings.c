#include "core/model/warnings.h"

/* A hostile header can hold millions of oddities. */
#define MAX_BYTES (4 * WF_MIB)

static void add_lines(struct wf_buffer *out, struct wf_str lines)
{
    if (out->bytes >= MAX_BYTES || lines.bytes == 0)
        return;
    size_t room = MAX_BYTES - out->bytes;
    if (lines.bytes < room) {
        wf_buffer_add(out, lines.data, lines.bytes);
        return;
    }
    const char *end = memchr(lines.data + room - 1, '\n', lines.bytes - room + 1);
    wf_buffer_add(out, lines.data, (size_t)(end - lines.data));
    wf_buffer_add_text(out, "\ntoo many warnings; any further ones are left out\n");
}

void wf_warnings_add(struct wf_warnings *warnings, const char *path, const char *format,
                     va_list arguments)
{
    if (warnings->lines.bytes >= MAX_BYTES)
        return;
    struct wf_error place;
    wf_error_set(&place, "%s", path);
    char line[2 * WF_MESSAGE_BYTES + sizeof ": "];
    char *text = stpcpy(stpcpy(line, place.text), ": ");
    wf_message_format(text, format, arguments);
    stpcpy(text + strlen(text), "\n");
    add_lines(&warnings->lines, wf_str_of(line));
}

void wf_warnings_append(struct wf_warnings *warnings, const struct wf_warnings *other)
{
    add_lines(&warnings->lines, (struct wf_str){other->lines.data, other->lines.bytes});
    warnings->lines.failed |= other->lines.failed;
    warnings->is_incomplete |= other->is_incomplete;
    warnings->is_rotated |= other->is_rotated;
    if (!warnings->why_partial)
        warnings->why_partial = other->why_partial;
    if (!warnings->why_no_conversion)
        warnings->why_no_conversion = other->why_no_conversion;
}
