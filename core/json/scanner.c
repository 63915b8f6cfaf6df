#include "core/json/scanner.h"

#include "core/base/escape.h"
#include "core/json/json.h"

#include <ctype.h>

struct wf_json_scanner wf_json_scanner_over(char *text, size_t bytes)
{
    size_t rest = wf_json_skip_lead((struct wf_str){text, bytes}).bytes;
    return (struct wf_json_scanner){.next = text + bytes - rest, .end = text + bytes};
}

static bool fail(struct wf_json_scanner *scanner)
{
    scanner->failed = true;
    scanner->next = scanner->end;
    return false;
}

/* Skips white space, and returns the byte that follows, or NUL at the end. */
static char peek(struct wf_json_scanner *scanner)
{
    char *next = scanner->next;
    while (next < scanner->end && (unsigned char)*next <= ' ')
        next++;
    scanner->next = next;
    return *(next < scanner->end ? next : "");
}

static bool take(struct wf_json_scanner *scanner, char byte)
{
    bool is_next = peek(scanner) == byte;
    scanner->next += is_next;
    return is_next;
}

bool wf_json_scan_enter(struct wf_json_scanner *scanner, char bracket)
{
    return scanner->is_at_first = take(scanner, bracket);
}

static bool has_more(struct wf_json_scanner *scanner, char closing)
{
    bool is_at_first = scanner->is_at_first;
    scanner->is_at_first = false;
    return !take(scanner, closing) && !scanner->failed &&
           (is_at_first || take(scanner, ',') || fail(scanner));
}

bool wf_json_scan_element(struct wf_json_scanner *scanner)
{
    return has_more(scanner, ']');
}

bool wf_json_scan_member(struct wf_json_scanner *scanner, struct wf_str *name)
{
    if (!has_more(scanner, '}'))
        return false;
    *name = wf_json_scan_string(scanner);
    return take(scanner, ':') || fail(scanner);
}

/* Takes \uXXXX. */
static bool take_unit(struct wf_json_scanner *scanner, uint32_t *unit)
{
    const char *text = scanner->next;
    if (scanner->end - text < 6 || text[0] != '\\' || text[1] != 'u')
        return false;
    for (int i = 2; i < 6; i++)
        if (!isxdigit((unsigned char)text[i]))
            return false;
    *unit = (uint32_t)(uint8_t)wf_byte_of_hex(text + 2) << 8 | (uint8_t)wf_byte_of_hex(text + 4);
    scanner->next += 6;
    return true;
}

static char *put_utf8(char *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int further = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(leads[further] | point >> (6 * further));
    while (further-- > 0)
        *out++ = (char)(0x80 | (point >> (6 * further) & 0x3f));
    return out;
}

/* Writes what the escape stands for, which is never longer, and returns the end of that. */
static char *unescape(struct wf_json_scanner *scanner, char *out)
{
    static const char letters[] = "\"\\/bfnrt";
    uint32_t high, low = 0;
    if (take_unit(scanner, &high)) {
        if (high >> 10 != 0xd800 >> 10)
            return put_utf8(out, high);
        if (take_unit(scanner, &low) && low >> 10 == 0xdc00 >> 10)
            return put_utf8(out, 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)));
    } else if (scanner->end - scanner->next >= 2) {
        const char *letter = memchr(letters, scanner->next[1], sizeof letters - 1);
        scanner->next += 2;
        if (letter) {
            *out = "\"\\/\b\f\n\r\t"[letter - letters];
            return out + 1;
        }
    }
    fail(scanner);
    return out;
}

struct wf_str wf_json_scan_string(struct wf_json_scanner *scanner)
{
    if (!take(scanner, '"'))
        fail(scanner);
    char *start = scanner->next;
    char *out = start;
    while (!scanner->failed) {
        char *next = scanner->next;
        for (const char *end = scanner->end; next < end && *next != '"' && *next != '\\';)
            *out++ = *next++;
        scanner->next = next;
        if (next < scanner->end && *next == '"') {
            scanner->next++;
            break;
        }
        out = unescape(scanner, out);
    }
    return (struct wf_str){start, (size_t)(out - start)};
}

struct wf_str wf_json_scan_value(struct wf_json_scanner *scanner)
{
    peek(scanner);
    char *start = scanner->next;
    char *at = start;
    size_t depth = 0;
    for (bool in_string = false; at < scanner->end; at++) {
        if (in_string && *at == '\\' && at + 1 < scanner->end)
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (in_string)
            continue;
        else if (*at == '{' || *at == '[')
            depth++;
        else if ((*at == '}' || *at == ']' || *at == ',') && depth == 0)
            break;
        else if (*at == '}' || *at == ']')
            depth--;
    }
    scanner->next = at;
    while (at > start && (unsigned char)at[-1] <= ' ')
        at--;
    if (at == start)
        fail(scanner);
    return (struct wf_str){start, (size_t)(at - start)};
}
