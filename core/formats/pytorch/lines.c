#include "core/formats/pytorch/lines.h"

#include "core/base/limits.h"
#include "core/base/text.h"

#include <stdlib.h>

#define MAX_WORD_BYTES 512
#define MAX_ID_ITEMS 6
#define MAX_CODE_POINT 0x10FFFF

/*
 * Reads a line of less than `most` bytes into `machine->line`, where a NUL follows it. Of a line
 * longer than `kept`, only a start that is longer than `kept` too is stored.
 */
static bool read_line(struct wf_machine *machine, uint64_t most, size_t kept, struct wf_str *line)
{
    struct wf_buffer *buffer = &machine->line;
    buffer->bytes = 0;
    const void *end = NULL;
    for (uint64_t bytes = 0; !end;) {
        struct wf_cursor *window = wf_stream_need(machine->stream, 1);
        if (window->left == 0)
            return false;
        end = memchr(window->next, '\n', window->left);
        size_t step = end ? (size_t)((const uint8_t *)end - window->next) : window->left;
        if ((bytes += step) >= most)
            return wf_machine_fail(machine, "a name, number or string has no line end");
        struct wf_str part = wf_cursor_take(window, step + (end != NULL));
        if (buffer->bytes <= kept && kept > 0)
            wf_buffer_add(buffer, part.data, step);
    }
    if (!line)
        return true;
    wf_buffer_add_char(buffer, '\0');
    *line = (struct wf_str){buffer->data, buffer->bytes - 1};
    return !buffer->failed || wf_fail_memory(machine->error);
}

bool wf_line_skip(struct wf_machine *machine)
{
    return read_line(machine, WF_MAX_HEADER_BYTES, 0, NULL);
}

static bool read_word(struct wf_machine *machine, struct wf_str *word)
{
    return read_line(machine, MAX_WORD_BYTES, MAX_WORD_BYTES, word);
}

static bool read_text(struct wf_machine *machine, struct wf_str *text)
{
    return read_line(machine, WF_MAX_HEADER_BYTES, WF_MAX_PICKLE_STRING_BYTES, text);
}

/* Numbers and names */

/* Protocol 1 writes bools and wide integers as text too, and Python 2 always does the latter. */
bool wf_line_integer(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    struct wf_str line;
    if (!read_word(machine, &line))
        return false;
    if (wf_str_is(line, "00") || wf_str_is(line, "01"))
        return wf_machine_push(machine, (struct wf_py){WF_PY_BOOL, .natural = line.data[1] == '1'});

    char *end;
    bool negative = line.data[0] == '-';
    errno = 0;
    uint64_t bits =
        negative ? (uint64_t)strtoll(line.data, &end, 10) : strtoull(line.data, &end, 10);
    if (end == line.data || (*end && strcmp(end, "L") != 0))
        return wf_machine_fail(machine, "an integer is not decimal");
    if (errno == ERANGE)
        return wf_machine_push(machine, WF_PY_HUGE_INTEGER);
    return wf_machine_push(machine, negative ? (struct wf_py){WF_PY_INTEGER, .natural = bits}
                                             : wf_py_of_natural(bits));
}

bool wf_line_float(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    struct wf_str line;
    if (!read_word(machine, &line))
        return false;
    char *end;
    double real = wf_strtod(line.data, &end);
    return end > line.data && !*end
               ? wf_machine_push(machine, (struct wf_py){WF_PY_FLOAT, .real = real})
               : wf_machine_fail(machine, "a float is not decimal");
}

bool wf_line_global(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    char copy[MAX_WORD_BYTES];
    struct wf_str module;
    struct wf_str name;
    if (!read_word(machine, &module)) {
        if (machine->line.failed) /* pickle.c goes on counting memory from the next opcode. */
            (void)wf_line_skip(machine);
        return false;
    }
    module.data = memcpy(copy, module.data, module.bytes);
    return read_word(machine, &name) && wf_machine_push_global(machine, module, name);
}

static bool use_memo(struct wf_machine *machine, wf_opcode *use)
{
    struct wf_str line;
    uint64_t index;
    return read_word(machine, &line) &&
           (wf_str_to_natural(line, &index)
                ? use(machine, index)
                : wf_machine_fail(machine, "a memo index is not decimal"));
}

bool wf_line_remember(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    return use_memo(machine, wf_machine_remember);
}

bool wf_line_recall(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    return use_memo(machine, wf_machine_recall);
}

/* Strings */

/* Takes up to `most` digits in that base. Returns how many there were. */
static size_t take_digits(struct wf_str *text, uint32_t base, size_t most, uint32_t *number)
{
    static const char digits[] = "0123456789abcdef";
    size_t count = 0;
    for (*number = 0; count < wf_min(most, text->bytes); count++) {
        const char *digit = memchr(digits, wf_to_lower(text->data[count]), base);
        if (!digit)
            break;
        *number = *number * base + (uint32_t)(digit - digits);
    }
    *text = wf_str_from(*text, count);
    return count;
}

static uint8_t take_byte(struct wf_str *text)
{
    uint8_t byte = (uint8_t)text->data[0];
    *text = wf_str_from(*text, 1);
    return byte;
}

/* Decodes the escapes of a Python 2 string. Returns false for a malformed one. */
static bool decode_quoted(struct wf_str text, struct wf_buffer *out)
{
    static const char letters[] = "\\'\"abfnrtv";
    while (text.bytes > 0) {
        uint32_t byte = take_byte(&text);
        if (byte == '\\') {
            if (text.bytes == 0)
                return false;
            const char *letter = memchr(letters, text.data[0], sizeof letters - 1);
            uint32_t octal;
            if (letter) {
                take_byte(&text);
                byte = (uint8_t) "\\'\"\a\b\f\n\r\t\v"[letter - letters];
            } else if (wf_str_strip_prefix(&text, "x")) {
                if (take_digits(&text, 16, 2, &byte) != 2)
                    return false;
            } else if (take_digits(&text, 8, 3, &octal) > 0) {
                byte = octal;
            }
        }
        wf_buffer_add_char(out, (char)byte);
    }
    return true;
}

/* A surrogate is encoded like any other code point, as the binary protocols do. */
static void add_utf8(struct wf_buffer *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    int further = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    wf_buffer_add_char(out, (char)(leads[further] | point >> 6 * further));
    while (further-- > 0)
        wf_buffer_add_char(out, (char)(0x80 | (point >> 6 * further & 0x3F)));
}

/* Decodes Python's raw-unicode-escape, which is Latin-1 with \uXXXX and \UXXXXXXXX. */
static bool decode_unicode(struct wf_str text, struct wf_buffer *out)
{
    while (text.bytes > 0) {
        size_t digits = wf_str_strip_prefix(&text, "\\u")   ? 4
                        : wf_str_strip_prefix(&text, "\\U") ? 8
                                                            : 0;
        uint32_t point;
        if (take_digits(&text, 16, digits, &point) != digits || point > MAX_CODE_POINT)
            return false;
        if (digits == 0 && wf_str_strip_prefix(&text, "\\\\")) /* The second starts no escape. */
            wf_buffer_add_text(out, "\\\\");
        else
            add_utf8(out, digits > 0 ? point : take_byte(&text));
    }
    return true;
}

static bool make_string(struct wf_machine *machine, struct wf_str text, struct wf_py *string)
{
    char *copy = wf_machine_alloc(machine, text.bytes);
    if (copy && text.bytes > 0)
        memcpy(copy, text.data, text.bytes);
    *string = (struct wf_py){WF_PY_STRING, (uint32_t)text.bytes, .text = copy};
    return copy != NULL;
}

static bool push_decoded(struct wf_machine *machine, struct wf_str text,
                         bool (*decode)(struct wf_str text, struct wf_buffer *out))
{
    struct wf_buffer decoded = {0};
    struct wf_py string;
    bool ok = (decode(text, &decoded) || wf_machine_fail(machine, "a string has a bad escape")) &&
              (!decoded.failed || wf_fail_memory(machine->error)) &&
              make_string(machine, (struct wf_str){decoded.data, decoded.bytes}, &string) &&
              wf_machine_push(machine, string);
    wf_buffer_free(&decoded);
    return ok;
}

static bool strip_quotes(struct wf_str *text)
{
    if (text->bytes < 2 || (text->data[0] != '\'' && text->data[0] != '"') ||
        text->data[text->bytes - 1] != text->data[0])
        return false;
    *text = (struct wf_str){text->data + 1, text->bytes - 2};
    return true;
}

bool wf_line_quoted(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    struct wf_str line;
    if (!read_text(machine, &line))
        return false;
    if (line.bytes > WF_MAX_PICKLE_STRING_BYTES)
        return wf_machine_push(machine, WF_PY_HUGE_STRING);
    return strip_quotes(&line) ? push_decoded(machine, line, decode_quoted)
                               : wf_machine_fail(machine, "a string has no quotes");
}

bool wf_line_unicode(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    struct wf_str line;
    return read_text(machine, &line) &&
           (line.bytes > WF_MAX_PICKLE_STRING_BYTES ? wf_machine_push(machine, WF_PY_HUGE_STRING)
                                                    : push_decoded(machine, line, decode_unicode));
}

/* Persistent ids */

/* Parses one item of a printed tuple. A class is not imported by this, so it is only a name. */
static bool parse_id_item(struct wf_machine *machine, struct wf_str text, struct wf_py *item)
{
    uint64_t natural;
    *item = wf_py_opaque("persistent id");
    bool is_class = wf_str_strip_prefix(&text, "<class ") && wf_str_strip_suffix(&text, ">");
    wf_str_strip_suffix(&text, "L"); /* This and the "u" are Python 2's. */
    wf_str_strip_prefix(&text, "u");
    if (wf_str_is(text, "None")) {
        *item = (struct wf_py){.kind = WF_PY_NONE};
    } else if (wf_str_to_natural(text, &natural)) {
        *item = wf_py_of_natural(natural);
    } else if (strip_quotes(&text)) {
        if (!make_string(machine, text, item))
            return false;
        item->kind = is_class ? WF_PY_OPAQUE : WF_PY_STRING;
    }
    return true;
}

/*
 * Protocol 0 has only strings for ids, so Python prints the tuple that torch gives it:
 * ('storage', <class 'torch.FloatStorage'>, '0', 'cpu', 6). torch cannot load that, but we can.
 */
bool wf_line_persistent_id(struct wf_machine *machine, uint64_t unused)
{
    (void)unused;
    struct wf_str line;
    if (!read_text(machine, &line))
        return false;
    if (!wf_str_strip_prefix(&line, "(") || !wf_str_strip_suffix(&line, ")"))
        return wf_machine_push_persistent(machine, (struct wf_py){0});
    struct wf_py *items = wf_machine_alloc(machine, MAX_ID_ITEMS * sizeof *items);
    struct wf_py id = {WF_PY_TUPLE, .items = items};
    bool ok = items != NULL;
    while (ok && line.bytes > 0 && id.count < MAX_ID_ITEMS)
        ok = parse_id_item(machine, wf_str_trim(wf_str_take_until(&line, ',')), &items[id.count++]);
    return ok && wf_machine_push_persistent(machine, id);
}
