#include "core/combine/lora/pattern.h"

#include "core/base/buffer.h"
#include "core/model/name.h"

#include <ctype.h>

/* libc's cost grows steeply with each of these, and with a repeated group. */
#define MAX_PATTERN_BYTES 256
#define MAX_OPERATORS 16 /* repetitions and anchors */

#define WORD "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

enum previous {
    NOTHING,
    CHARACTER,
    GROUP
};

struct translation {
    const char *next;
    struct wf_buffer posix;
    enum previous previous; /* what a repetition would apply to */
    int depth;
    int operators;
};

static bool copy(struct translation *translation, size_t bytes, enum previous previous)
{
    wf_buffer_add(&translation->posix, translation->next, bytes);
    translation->next += bytes;
    translation->previous = previous;
    return true;
}

static bool translate_escape(struct translation *translation)
{
    char escaped = translation->next[1];
    if (escaped == '\0' || !strchr("dw._-", escaped))
        return false;
    if (isalpha((unsigned char)escaped))
        wf_buffer_add_text(&translation->posix, escaped == 'd' ? "[0-9]" : "[[:alnum:]_]");
    else
        wf_buffer_printf(&translation->posix, "[%c]", escaped);
    translation->next += 2;
    translation->previous = CHARACTER;
    return true;
}

static bool translate_repetition(struct translation *translation)
{
    const char *next = translation->next;
    size_t bytes = 1;
    if (*next == '{') { /* {2} or {1,2} */
        bytes = isdigit((unsigned char)next[1]) ? 2 : 0;
        bytes += bytes && next[2] == ',' && isdigit((unsigned char)next[3]) ? 2 : 0;
        if (next[bytes++] != '}')
            return false;
    }
    if (translation->previous != CHARACTER && (translation->previous != GROUP || *next != '?'))
        return false;
    copy(translation, bytes, NOTHING);
    translation->next += *translation->next == '?'; /* laziness makes no other name match */
    return ++translation->operators <= MAX_OPERATORS;
}

static bool translate_next(struct translation *translation)
{
    const char *next = translation->next;
    switch (*next) {
    case '\\':
        return translate_escape(translation);
    case '*':
    case '+':
    case '?':
    case '{':
        return translate_repetition(translation);
    case '[': {
        size_t bytes = 1 + (next[1] == '^');
        size_t members = strspn(next + bytes, WORD ".-|,");
        return members > 0 && next[bytes + members] == ']' &&
               copy(translation, bytes + members + 1, CHARACTER);
    }
    case '(':
        translation->depth++;
        copy(translation, 1, NOTHING);
        translation->next += strncmp(next, "(?:", 3) == 0 ? 2 : 0;
        return true;
    case ')':
        return translation->depth-- > 0 && copy(translation, 1, GROUP);
    case '^':
    case '$':
        return ++translation->operators <= MAX_OPERATORS && copy(translation, 1, NOTHING);
    default:
        return copy(translation, 1, *next == '|' ? NOTHING : CHARACTER);
    }
}

bool wf_pattern_open(struct wf_pattern *pattern, struct wf_str text, struct wf_error *error)
{
    size_t anchor = text.data[0] == '^';
    *pattern = (struct wf_pattern){
        .text = text, .is_plain = anchor + strspn(text.data + anchor, WORD ".-") == text.bytes};
    if (pattern->is_plain)
        return true;

    struct translation translation = {.next = text.data};
    bool ok = text.bytes <= MAX_PATTERN_BYTES && strlen(text.data) == text.bytes;
    wf_buffer_add_text(&translation.posix, "^(.*\\.)?(");
    while (ok && *translation.next)
        ok = translate_next(&translation);
    wf_buffer_add(&translation.posix, ")$", sizeof ")$");
    bool is_short_of_memory = translation.posix.failed;
    ok = ok && !is_short_of_memory &&
         regcomp(&pattern->regex, translation.posix.data, REG_EXTENDED | REG_NOSUB) == 0;
    wf_buffer_free(&translation.posix);
    if (is_short_of_memory)
        return wf_fail_memory(error);
    return ok || wf_fail(error, "the regular expression %s is not one that weightfs can match",
                         WF_ESCAPED(text));
}

void wf_pattern_close(struct wf_pattern *pattern)
{
    if (!pattern->is_plain)
        regfree(&pattern->regex);
}

bool wf_pattern_matches(const struct wf_pattern *pattern, const char *name)
{
    if (!pattern->is_plain)
        return regexec(&pattern->regex, name, 0, NULL, 0) == 0;

    bool is_anchored = pattern->text.data[0] == '^';
    const char *wanted = pattern->text.data + pattern->text.bytes;
    const char *end = name + strlen(name);
    while (wanted > pattern->text.data + is_anchored)
        if (end-- == name || (*--wanted != '.' && *wanted != *end))
            return false;
    return end == name || (!is_anchored && end[-1] == '.');
}
