#include "core/model/name.h"

#include "core/base/utf8.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

/* What is kept of a name that is too long, before "~" and its hash. */
#define KEPT_BYTES 220

static bool needs_escape(struct wf_char character, bool is_first)
{
    if (character.class != WF_CHAR_PRINTABLE)
        return true;
    switch (character.code_point) {
    case '%':
    case '/':
    case '\\':
    case '"':
    case '~':
        return true;
    case '.': /* would hide the file */
    case '-': /* would be an option */
    case '+': /* these three start a formula in a spreadsheet */
    case '=':
    case '@':
        return is_first;
    default:
        return false;
    }
}

struct wf_escaped wf_name_escape(struct wf_str name)
{
    static const char hex[] = "0123456789ABCDEF";
    struct wf_escaped escaped = {"%"};
    size_t length = 0;
    size_t kept = 0;

    for (struct wf_str rest = name; rest.bytes > 0;) {
        struct wf_char character = wf_utf8_take(&rest);
        bool escape = needs_escape(character, length == 0);
        if (length + character.encoded.bytes * (escape ? 3 : 1) > WF_NAME_MAX_BYTES) {
            (void)snprintf(escaped.text + kept, sizeof escaped.text - kept, "~%016" PRIx64,
                           (uint64_t)XXH64(name.data, name.bytes, 0));
            break;
        }
        for (size_t i = 0; i < character.encoded.bytes; i++) {
            uint8_t byte = (uint8_t)character.encoded.data[i];
            if (escape) {
                escaped.text[length++] = '%';
                escaped.text[length++] = hex[byte >> 4];
                escaped.text[length++] = hex[byte & 15];
            } else {
                escaped.text[length++] = (char)byte;
            }
            if (length <= KEPT_BYTES && (escape || i + 1 == character.encoded.bytes))
                kept = length;
        }
    }
    return escaped;
}

struct wf_str wf_name_for_json(const struct wf_name *name)
{
    return wf_utf8_is_valid(name->unique) ? name->unique : wf_str_of(name->shown);
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* Takes a run of digits off `*text`, and returns it without its leading zeros. */
static struct wf_str take_number(const char **text)
{
    while (**text == '0')
        ++*text;
    const char *start = *text;
    while (is_digit(**text))
        ++*text;
    return (struct wf_str){start, (size_t)(*text - start)};
}

int wf_name_compare(const char *a, const char *b)
{
    /* Skip what the two share, back to the start of a number that they differ in. */
    size_t shared = 0;
    while (a[shared] && a[shared] == b[shared])
        shared++;
    int by_byte = (uint8_t)a[shared] - (uint8_t)b[shared];
    while (shared > 0 && is_digit(a[shared - 1]))
        shared--;
    a += shared;
    b += shared;

    for (;;) {
        if (is_digit(*a) && is_digit(*b)) {
            struct wf_str in_a = take_number(&a);
            struct wf_str in_b = take_number(&b);
            if (in_a.bytes != in_b.bytes)
                return in_a.bytes < in_b.bytes ? -1 : 1;
            int order = memcmp(in_a.data, in_b.data, in_a.bytes);
            if (order != 0)
                return order;
        } else if (*a != *b) {
            return (uint8_t)*a - (uint8_t)*b;
        } else if (*a == '\0') {
            return by_byte;
        } else {
            a++;
            b++;
        }
    }
}
