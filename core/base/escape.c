#include "core/base/escape.h"

#include "core/base/utf8.h"

#include <stdlib.h>

/* Copies the printable ASCII that `text` starts with. This is the fast path for most texts. */
static void copy_plain_run(struct wf_buffer *out, struct wf_str *text)
{
    size_t run = 0;
    while (run < text->bytes && text->data[run] >= ' ' && text->data[run] <= '~' &&
           text->data[run] != '\\' && text->data[run] != '"')
        run++;
    wf_buffer_add(out, text->data, run);
    text->data += run;
    text->bytes -= run;
}

static const char *short_escape(uint32_t code_point, bool is_json)
{
    switch (code_point) {
    case '\\':
        return "\\\\";
    case '\n':
        return "\\n";
    case '\r':
        return "\\r";
    case '\t':
        return "\\t";
    case '"':
        return is_json ? "\\\"" : NULL;
    default:
        return NULL;
    }
}

static void add_hex(struct wf_buffer *out, struct wf_str bytes)
{
    for (size_t i = 0; i < bytes.bytes; i++)
        wf_buffer_printf(out, "\\x%02x", (uint8_t)bytes.data[i]);
}

static void escape_character(struct wf_buffer *out, struct wf_char character, bool is_json)
{
    const char *escape = short_escape(character.code_point, is_json);
    if (escape)
        wf_buffer_add_text(out, escape);
    else if (character.class == WF_CHAR_PRINTABLE)
        wf_buffer_add(out, character.encoded.data, character.encoded.bytes);
    else if (is_json && character.class == WF_CHAR_INVALID)
        wf_buffer_add_text(out, u8"\ufffd");
    else if (is_json)
        wf_buffer_printf(out, "\\u%04x", character.code_point);
    else
        add_hex(out, character.encoded);
}

static void escape_text(struct wf_buffer *out, struct wf_str text, bool is_json)
{
    while (text.bytes > 0) {
        copy_plain_run(out, &text);
        if (text.bytes > 0)
            escape_character(out, wf_utf8_take(&text), is_json);
    }
}

void wf_escape_line(struct wf_buffer *out, struct wf_str text)
{
    escape_text(out, text, false);
}

char wf_byte_of_hex(const char digits[2])
{
    return (char)strtoul((char[]){digits[0], digits[1], '\0'}, NULL, 16);
}

void wf_unescape_line(struct wf_buffer *out, struct wf_str line)
{
    static const char letters[] = "nrt";
    for (size_t i = 0; i < line.bytes; i++) {
        char byte = line.data[i];
        if (byte == '\\' && ++i < line.bytes) {
            const char *letter = memchr(letters, line.data[i], sizeof letters - 1);
            if (letter) {
                byte = "\n\r\t"[letter - letters];
            } else if (line.data[i] == 'x' && i + 2 < line.bytes) {
                byte = wf_byte_of_hex(line.data + i + 1);
                i += 2;
            }
        }
        wf_buffer_add_char(out, byte);
    }
}

void wf_escape_json(struct wf_buffer *out, struct wf_str text)
{
    wf_buffer_add_char(out, '"');
    escape_text(out, text, true);
    wf_buffer_add_char(out, '"');
}

void wf_escape_reordering(struct wf_buffer *text)
{
    if (text->bytes == 0 || text->failed || !memchr(text->data, 0xE2, text->bytes))
        return;
    struct wf_buffer out = {0};
    for (struct wf_str rest = {text->data, text->bytes}; rest.bytes > 0;) {
        struct wf_char character = wf_utf8_take(&rest);
        if (wf_char_reorders(character))
            add_hex(&out, character.encoded);
        else
            wf_buffer_add(&out, character.encoded.data, character.encoded.bytes);
    }
    wf_buffer_free(text);
    *text = out;
}
