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

static void sum_up(struct wf_warnings *warnings, const struct wf_obstacle *obstacle)
{
    warnings->is_incomplete |= obstacle->kind == WF_INCOMPLETE;
    if (obstacle->kind == WF_NO_CONVERSION && !warnings->why_no_conversion)
        warnings->why_no_conversion = obstacle->why;
    if (obstacle->kind == WF_PARTIAL && !warnings->why_partial)
        warnings->why_partial = obstacle->why;
}

void wf_warnings_add_obstacle(struct wf_warnings *warnings, enum wf_obstacle_kind kind,
                              struct wf_str name, const char *why)
{
    struct wf_obstacle obstacle = {kind, name, why};
    wf_buffer_add(&warnings->obstacles, &obstacle, sizeof obstacle);
    warnings->lines.failed |= warnings->obstacles.failed;
    sum_up(warnings, &obstacle);
}

/* Whether the name lies under the prefix, or the prefix within what is so named. */
static bool concerns(struct wf_str name, const char *prefix)
{
    if (name.bytes == 0 || wf_str_starts_with(name, prefix))
        return true;
    return strlen(prefix) > name.bytes && memcmp(prefix, name.data, name.bytes) == 0 &&
           (prefix[name.bytes] == '.' || prefix[name.bytes - 1] == '.');
}

/* Keeps those that concern the prefix, and whose kind is not among the bits of `dropped`. */
static void filter(struct wf_warnings *warnings, const char *prefix, unsigned dropped)
{
    struct wf_obstacle *kept = (void *)warnings->obstacles.data;
    size_t count = 0;
    warnings->is_incomplete = false;
    warnings->why_no_conversion = warnings->why_partial = NULL;
    WF_EACH_OBSTACLE(each, warnings) {
        if (dropped >> each->kind & 1 || !concerns(each->name, prefix))
            continue;
        sum_up(warnings, each);
        kept[count++] = *each;
    }
    warnings->obstacles.bytes = count * sizeof *kept;
}

void wf_warnings_drop(struct wf_warnings *warnings, enum wf_obstacle_kind kind)
{
    filter(warnings, "", 1U << kind);
}

void wf_warnings_narrow(struct wf_warnings *warnings, const char *prefix)
{
    filter(warnings, prefix, 0);
}

void wf_warnings_append(struct wf_warnings *warnings, const struct wf_warnings *other)
{
    add_lines(&warnings->lines, (struct wf_str){other->lines.data, other->lines.bytes});
    warnings->lines.failed |= other->lines.failed;
    warnings->is_rotated |= other->is_rotated;
    warnings->lacks_keys |= other->lacks_keys;
    WF_EACH_OBSTACLE(each, other)
        wf_warnings_add_obstacle(warnings, each->kind, each->name, each->why);
}
