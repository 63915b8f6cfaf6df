#include "core/base/utf8.h"

/* Returns the length of the well-formed sequence that `text` starts with, or 0. */
static size_t decode(struct wf_str text, uint32_t *code_point)
{
    static const uint32_t least_of_length[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text.data;

    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > text.bytes)
        return 0;

    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < least_of_length[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    *code_point = value;
    return length;
}

static bool is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) || code_point == 0x2028 ||
           code_point == 0x2029;
}

struct wf_char wf_utf8_take(struct wf_str *text)
{
    struct wf_char character = {.class = WF_CHAR_PRINTABLE};
    size_t length = decode(*text, &character.code_point);
    if (length == 0) {
        character.class = WF_CHAR_INVALID;
        length = 1;
    } else if (is_control(character.code_point)) {
        character.class = WF_CHAR_CONTROL;
    }
    character.encoded = (struct wf_str){text->data, length};
    text->data += length;
    text->bytes -= length;
    return character;
}

bool wf_utf8_is_valid(struct wf_str text)
{
    while (text.bytes > 0)
        if (wf_utf8_take(&text).class == WF_CHAR_INVALID)
            return false;
    return true;
}
