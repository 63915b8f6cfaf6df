/* Decoding UTF-8, and telling printable characters from control characters and invalid bytes. */
#ifndef WF_UTF8_H
#define WF_UTF8_H

#include "core/base/base.h"

enum wf_char_class {
    WF_CHAR_PRINTABLE,
    WF_CHAR_CONTROL, /* U+0000-001F, U+007F-009F, U+2028, U+2029 */
    WF_CHAR_INVALID, /* one byte that starts no well-formed sequence */
};

struct wf_char {
    enum wf_char_class class;
    uint32_t code_point; /* for an invalid byte, the byte */
    struct wf_str encoded;
};

/* Takes the first character off `text`, which is not empty. */
struct wf_char wf_utf8_take(struct wf_str *text);

/* Bidirectional controls make a terminal reorder text, so that one name can look like another. */
static inline bool wf_char_reorders(struct wf_char character)
{
    uint32_t point = character.code_point;
    return (point >= 0x202A && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
}

bool wf_utf8_is_valid(struct wf_str text);

#endif
