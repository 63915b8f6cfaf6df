#include "core/open/filename.h"

#include "core/formats/formats.h"

#include <ctype.h>
#include <stdlib.h>

#define DIGITS "0123456789"

/* Finds the last "-N-of-M", and returns it. Without one, returns the empty end of the name. */
static struct wf_str find_numbering(const char *name, struct wf_filename *parsed)
{
    struct wf_str found = {name + strlen(name), 0};
    for (const char *of = strstr(name, "-of-"); of; of = strstr(of + 1, "-of-")) {
        const char *number = of;
        while (number > name && isdigit((unsigned char)number[-1]))
            number--;
        const char *total = of + strlen("-of-");
        size_t total_bytes = strspn(total, DIGITS);
        unsigned long count = total_bytes ? strtoul(total, NULL, 10) : 0;
        if (number == of || count == 0 || count > WF_MAX_SHARDS ||
            strtoul(number, NULL, 10) > count)
            continue;
        parsed->shard_count = (uint32_t)count;
        parsed->shard_number = (struct wf_str){number, (size_t)(of - number)};
        found.data = number > name && strchr("-_.", number[-1]) ? number - 1 : number;
        found.bytes = (size_t)(total + total_bytes - found.data);
    }
    return found;
}

static bool take_extension(struct wf_str word, struct wf_filename *parsed)
{
    const struct wf_format *format = wf_format_of_extension(word);
    if (format)
        parsed->format = format;
    return format || (parsed->is_index && (wf_str_is(word, "index") || wf_str_is(word, "json")));
}

struct wf_filename wf_filename_parse(const char *name)
{
    struct wf_filename parsed = {0};
    struct wf_str whole = wf_str_of(name);
    if (whole.bytes > NAME_MAX)
        return parsed;
    bool is_json = wf_str_strip_suffix(&whole, ".json");
    parsed.is_index = is_json && strstr(name, ".index.");

    char rest[NAME_MAX + 1] = "";
    struct wf_str numbering = find_numbering(name, &parsed);
    size_t before = (size_t)(numbering.data - name);
    memcpy(rest, name, before);
    memcpy(rest + before, numbering.data + numbering.bytes,
           strlen(numbering.data + numbering.bytes));

    size_t bytes = strcspn(rest, ".");
    memcpy(parsed.base, rest, bytes);
    for (const char *dot = rest + bytes; *dot;) {
        struct wf_str word = {dot + 1, strcspn(dot + 1, ".")};
        if (!take_extension(word, &parsed)) {
            memcpy(parsed.base + bytes, dot, 1 + word.bytes);
            bytes += 1 + word.bytes;
        }
        dot += 1 + word.bytes;
    }
    if (is_json && !parsed.is_index)
        parsed.format = NULL;
    return parsed;
}
