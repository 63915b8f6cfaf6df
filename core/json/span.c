#include "core/json/span.h"

#include "core/json/json.h"

static struct wf_str between(struct wf_str text, size_t start, size_t end)
{
    return (struct wf_str){text.data + start, end - start};
}

/* Returns the offset of the quote that closes the string at `at`, or the end of the text. */
static size_t skip_string(struct wf_str text, size_t at)
{
    for (at++; at < text.bytes && text.data[at] != '"'; at++)
        at += text.data[at] == '\\';
    return (size_t)wf_min(at, text.bytes);
}

struct wf_str wf_json_span(struct wf_str object, const char *name)
{
    const struct wf_str none = {"", 0};
    struct wf_str text = wf_json_skip_lead(object);
    struct wf_str last_string = none;
    struct wf_str found = none;
    size_t start = 0; /* where the value starts, inside a member of that name; else 0 */
    size_t depth = 0;
    if (!wf_str_starts_with(text, "{"))
        return none;

    for (size_t at = 0; at < text.bytes; at++) {
        char byte = text.data[at];
        if (byte == '"') {
            size_t end = skip_string(text, at);
            last_string = between(text, at + 1, end);
            at = end;
        } else if (depth == 1 && byte == ':') {
            start = wf_str_is(last_string, name) ? at + 1 : 0;
        } else if (depth == 1 && (byte == ',' || byte == '}')) {
            if (start > 0)
                found = wf_json_skip_lead(between(text, start, at));
            if (byte == '}')
                return found;
            start = 0;
        } else if (byte == '{' || byte == '[') {
            depth++;
        } else if (byte == '}' || byte == ']') {
            depth--;
        }
    }
    return none;
}
