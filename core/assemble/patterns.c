#include "core/assemble/patterns.h"

#include "core/base/text.h"

#include <strings.h>

static bool matches_one(struct wf_str name, struct wf_str pattern)
{
    bool any_start = pattern.data[0] == '*';
    pattern = (struct wf_str){pattern.data + any_start, pattern.bytes - any_start};
    bool any_end = wf_str_strip_suffix(&pattern, "*");
    if (pattern.bytes > name.bytes)
        return false;
    if (pattern.bytes == 0)
        return true;
    size_t spare = name.bytes - pattern.bytes;
    size_t last = any_start ? spare : 0;
    for (size_t at = any_end ? 0 : spare; at <= last; at++)
        if ((name.data[at] | ' ') == (pattern.data[0] | ' ') && /* this avoids most calls */
            strncasecmp_l(name.data + at, pattern.data, pattern.bytes, wf_c_locale()) == 0)
            return true;
    return false;
}

bool wf_matches(struct wf_str name, const char *patterns)
{
    while (patterns && *patterns) {
        size_t bytes = strcspn(patterns, " ");
        if (bytes > 0 && matches_one(name, (struct wf_str){patterns, bytes}))
            return true;
        patterns += bytes + (patterns[bytes] == ' ');
    }
    return false;
}

struct wf_str wf_take_last_part(struct wf_str *name)
{
    const char *dot = name->bytes > 0 ? memrchr(name->data, '.', name->bytes) : NULL;
    size_t start = dot ? (size_t)(dot - name->data) + 1 : 0;
    struct wf_str last = {name->data + start, name->bytes - start};
    name->bytes = dot ? start - 1 : 0;
    return last;
}
