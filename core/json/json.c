/*
 * A text is parsed in three steps. First, a scan checks each literal, and notes what cJSON would
 * lose of it. Then cJSON parses a copy in which every number is replaced by `null`, because its own
 * numbers are inexact and depend on the locale. Last, a walk in the order of the text puts the
 * notes into these fields of the tree:
 *
 *     valueint      the length of a member's name
 *     valuedouble   the length of a string, or the value of a number
 *     valuestring   the spelling of a number
 *
 * cJSON's allocator belongs to the whole process, so it is left as the program has set it.
 */
#include "core/json/json.h"

#include "core/base/buffer.h"
#include "core/base/limits.h"
#include "core/base/text.h"

#include <cJSON.h>
#include <ctype.h>
#include <inttypes.h>

/* A large object is parsed in batches of about this size, whose trees fit the CPU's cache. */
#define BATCH_BYTES (16 * WF_KIB)

struct note {
    uint32_t offset; /* of the literal in the text */
    uint32_t count;  /* the length of a number or null, or how often \u0000 is in a string */
};

struct parser {
    struct wf_str text;
    size_t next;
    uint32_t depth;
    struct wf_error *error;

    /* These fields describe the current batch. */
    uint32_t commas;
    uint32_t literals;
    struct wf_buffer notes;
    struct wf_buffer copy;
    size_t copied; /* how far the text has been copied */
};

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

struct wf_str wf_json_skip_lead(struct wf_str text)
{
    size_t lead = wf_str_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0;
    while (lead < text.bytes && is_space(text.data[lead]))
        lead++;
    return lead ? wf_str_from(text, lead) : text;
}

static bool fail_at(const struct parser *parser, size_t offset, const char *what)
{
    if (offset >= parser->text.bytes)
        return wf_fail(parser->error, "the JSON is truncated after %zu bytes", parser->text.bytes);
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += parser->text.data[i] == '\n';
    return wf_fail(parser->error, "%s at byte %zu (line %zu) of the JSON", what, offset, line);
}

/* Returns the next byte, or NUL at the end. */
static char peek(const struct parser *parser)
{
    return *(parser->next < parser->text.bytes ? &parser->text.data[parser->next] : "");
}

static void skip_space(struct parser *parser)
{
    while (is_space(peek(parser)))
        parser->next++;
}

static bool take(struct parser *parser, const char *word)
{
    size_t bytes = 0;
    for (; word[bytes]; bytes++)
        if (parser->next + bytes >= parser->text.bytes ||
            parser->text.data[parser->next + bytes] != word[bytes])
            return false;
    parser->next += bytes;
    return true;
}

static bool take_digits(struct parser *parser)
{
    size_t start = parser->next;
    while (wf_is_digit(peek(parser)))
        parser->next++;
    return parser->next > start;
}

static void add_note(struct parser *parser, size_t offset, size_t count)
{
    struct note note = {(uint32_t)offset, (uint32_t)count};
    parser->literals++;
    wf_buffer_add(&parser->notes, &note, sizeof note);
}

/* Checks what follows a backslash, since cJSON would read bad hex digits as a NUL. */
static bool scan_escape(struct parser *parser, size_t *nuls)
{
    if (take(parser, "u0000")) {
        ++*nuls;
    } else if (take(parser, "u")) {
        for (int i = 0; i < 4; i++, parser->next++)
            if (!isxdigit((unsigned char)peek(parser)))
                return false;
    } else {
        if (!peek(parser) || !strchr("\"\\/bfnrt", peek(parser)))
            return false;
        parser->next++;
    }
    return true;
}

static bool scan_string(struct parser *parser)
{
    size_t start = parser->next++;
    size_t nuls = 0;
    for (char byte = peek(parser); byte != '"'; byte = peek(parser)) {
        if ((unsigned char)byte < ' ')
            return fail_at(parser, parser->next, "a control character in a string");
        parser->next++;
        if (byte == '\\' && !scan_escape(parser, &nuls))
            return fail_at(parser, parser->next, "a bad escape");
    }
    parser->next++;
    add_note(parser, start, nuls);
    return true;
}

static bool take_number(struct parser *parser)
{
    if (take(parser, "NaN"))
        return true;
    take(parser, "-");
    if (take(parser, "Infinity"))
        return true;
    if (!take(parser, "0") && !take_digits(parser))
        return false;
    if (take(parser, ".") && !take_digits(parser))
        return false;
    if (!take(parser, "e") && !take(parser, "E"))
        return true;
    if (!take(parser, "+"))
        take(parser, "-");
    return take_digits(parser);
}

/* Copies the text up to `end`, and then `replacement` in place of the rest that was scanned. */
static void copy_text(struct parser *parser, size_t end, const char *replacement)
{
    wf_buffer_add(&parser->copy, parser->text.data + parser->copied, end - parser->copied);
    wf_buffer_add_text(&parser->copy, replacement);
    parser->copied = parser->next;
}

static bool scan_number_or_null(struct parser *parser)
{
    size_t start = parser->next;
    if (!take(parser, "null") &&
        (!take_number(parser) || wf_is_letter_or_digit(peek(parser)) || peek(parser) == '-'))
        return fail_at(parser, parser->next, "a syntax error");
    add_note(parser, start, parser->next - start);
    copy_text(parser, start, "null");
    return true;
}

static bool scan_token(struct parser *parser)
{
    char byte = peek(parser);
    if (byte == '"')
        return scan_string(parser);
    if (byte == '{' || byte == '[') {
        if (++parser->depth > WF_MAX_NESTING)
            return wf_fail(parser->error, "the JSON passes the nesting limit of %u",
                           WF_MAX_NESTING);
        parser->next++;
    } else if ((byte == '}' || byte == ']') && parser->depth > 0) {
        parser->depth--;
        parser->next++;
    } else if (byte == ',') {
        parser->commas++;
        parser->next++;
    } else if (byte == ':') {
        parser->next++;
    } else if (is_space(byte)) {
        skip_space(parser);
    } else if (!take(parser, "true") && !take(parser, "false")) {
        return scan_number_or_null(parser);
    }
    return true;
}

/*
 * Scans and copies one batch: the whole value or, after `enough` bytes, the members up to the next
 * comma of the outermost object. Braces replace such commas, so each batch is an object of its own.
 */
static bool scan_batch(struct parser *parser, size_t enough)
{
    parser->commas = parser->literals = 0;
    parser->notes.bytes = parser->copy.bytes = 0;
    size_t start = parser->copied = parser->next;
    if (parser->depth > 0) {
        parser->next++;
        copy_text(parser, start, "{");
    }
    do {
        if (parser->depth == 1 && parser->next - start >= enough && peek(parser) == ',') {
            copy_text(parser, parser->next, "}");
            return true;
        }
        if (!scan_token(parser))
            return false;

        if (parser->commas >= WF_MAX_KEYS || parser->literals > 2 * WF_MAX_KEYS)
            return wf_fail(parser->error, "the JSON has more items than the limit of %u",
                           WF_MAX_KEYS);
    } while (parser->depth > 0);

    copy_text(parser, parser->next, "");
    skip_space(parser);
    return parser->next == parser->text.bytes || fail_at(parser, parser->next, "trailing data");
}

/* cJSON decodes the whole string, so the bytes after a \u0000 are there, though strlen stops. */
static size_t true_length(const char *decoded, const struct note *note)
{
    size_t bytes = strlen(decoded);
    for (uint32_t i = 0; i < note->count; i++)
        bytes += 1 + strlen(decoded + bytes + 1);
    return bytes;
}

static bool apply_notes(cJSON *item, const struct note **notes, const char *text,
                        struct wf_arena *arena)
{
    item->valueint = item->string ? (int)true_length(item->string, (*notes)++) : 0;
    if (cJSON_IsString(item))
        item->valuedouble = (double)true_length(item->valuestring, (*notes)++);
    const struct note *note = cJSON_IsNull(item) ? (*notes)++ : NULL;
    if (note && text[note->offset] != 'n') {
        item->type = cJSON_Number | cJSON_IsReference; /* The arena owns its spelling. */
        item->valuestring = wf_arena_copy(arena, text + note->offset, note->count);
        if (!item->valuestring)
            return false;
        uint64_t natural;
        item->valuedouble = wf_json_natural((struct wf_json *)item, &natural)
                                ? (double)natural
                                : wf_strtod(item->valuestring, NULL);
    }
    for (cJSON *child = item->child; child; child = child->next)
        if (!apply_notes(child, notes, text, arena))
            return false;
    return true;
}

/* Turns an offset in the copy of a batch that began at `start` into one in the text. */
static size_t find_in_text(const struct parser *parser, size_t start, size_t copy_offset)
{
    size_t offset = start + copy_offset;
    const struct note *notes = (const void *)parser->notes.data;
    for (size_t i = 0; i < parser->literals && notes[i].offset + strlen("null") <= offset; i++)
        if (parser->text.data[notes[i].offset] != '"')
            offset += notes[i].count - strlen("null");
    return offset;
}

static void delete_tree(void *root)
{
    cJSON_Delete(root);
}

static const struct wf_json *parse_batch(struct parser *parser, size_t enough,
                                         struct wf_arena *arena)
{
    size_t start = parser->next;
    /* The scan goes on when memory runs out, so that a passed limit is reported instead. */
    if (!scan_batch(parser, enough))
        return NULL;
    const char *end = parser->copy.data;
    cJSON *root = NULL;
    errno = parser->copy.failed || parser->notes.failed ? ENOMEM : 0;
    if (errno == 0)
        root = cJSON_ParseWithLengthOpts(parser->copy.data, parser->copy.bytes, &end, false);
    if (!root && errno != ENOMEM) { /* Only errno tells a failed allocation from bad syntax. */
        size_t offset = find_in_text(parser, start, (size_t)(end - parser->copy.data));
        fail_at(parser, offset, "a syntax error");
        return NULL;
    }
    const struct note *notes = (const void *)parser->notes.data;
    if (root && wf_arena_own(arena, root, delete_tree) &&
        apply_notes(root, &notes, parser->text.data, arena))
        return (struct wf_json *)root;
    wf_error_set_memory(parser->error);
    return NULL;
}

bool wf_json_check_size(uint64_t bytes, struct wf_error *error)
{
    if (bytes <= WF_MAX_JSON_BYTES)
        return true;
    return wf_fail(error, "%" PRIu64 " bytes of JSON pass the limit of %" PRIu64, bytes,
                   WF_MAX_JSON_BYTES);
}

static struct parser parser_over(struct wf_str text, struct wf_error *error)
{
    size_t lead = text.bytes - wf_json_skip_lead(text).bytes;
    return (struct parser){.text = text, .next = lead, .error = error};
}

static void parser_free(struct parser *parser)
{
    wf_buffer_free(&parser->notes);
    wf_buffer_free(&parser->copy);
}

const struct wf_json *wf_json_parse(struct wf_str text, struct wf_arena *arena,
                                    struct wf_error *error)
{
    if (!wf_json_check_size(text.bytes, error))
        return NULL;
    struct parser parser = parser_over(text, error);
    const struct wf_json *root = parse_batch(&parser, SIZE_MAX, arena);
    parser_free(&parser);
    return root;
}

static bool visit_batch(struct parser *parser, wf_json_visitor *visit, void *context)
{
    struct wf_arena arena = {0};
    size_t start = parser->next;
    bool first = parser->depth == 0;
    const struct wf_json *batch = parse_batch(parser, BATCH_BYTES, &arena);
    bool ok = batch != NULL;
    if (ok && !wf_json_first(batch) && !(first && parser->depth == 0))
        ok = fail_at(parser, start, "a stray comma");
    WF_JSON_EACH(member, batch)
        ok = ok && visit(member, context, parser->error);
    wf_arena_free(&arena);
    return ok;
}

bool wf_json_parse_members(struct wf_str text, wf_json_visitor *visit, void *context,
                           struct wf_error *error)
{
    struct parser parser = parser_over(text, error);
    bool ok = wf_json_check_size(text.bytes, error) &&
              (peek(&parser) == '{' || fail_at(&parser, parser.next, "no object"));
    while (ok) {
        ok = visit_batch(&parser, visit, context);
        if (parser.depth == 0)
            break;
    }
    parser_free(&parser);
    return ok;
}
