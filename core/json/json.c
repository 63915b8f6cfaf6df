/*
 * A text is parsed in three steps. A scan checks each literal and notes what cJSON will lose of
 * it. Then cJSON parses a copy. Last, a walk in the same order puts the notes into the tree:
 *
 *     valueint      the length of a member's name
 *     valuedouble   the length of a string
 *     valuestring   the spelling of a number
 */
#include "core/json/json.h"

#include "core/base/buffer.h"
#include "core/base/limits.h"

#include <cJSON.h>
#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

/* About how much of a large object is parsed at a time. Its tree then stays in the CPU's cache. */
#define BATCH_BYTES (16 * WF_KIB)

struct note {
    uint32_t offset; /* of a number in the text */
    uint32_t count;  /* the bytes of a number, or the \u0000 in a string */
};

struct parser {
    struct wf_str text;
    size_t next;
    uint32_t depth;
    struct wf_error *error;

    /* Of the batch being parsed. */
    uint32_t commas;
    uint32_t literals;
    struct wf_buffer notes;
    struct wf_buffer copy;
};

/* cJSON's allocator is global, and it reports a failed allocation as bad syntax. */
static _Thread_local struct {
    struct wf_arena *arena; /* NULL outside a parse */
    bool exhausted;
} allocator;

static void *allocate(size_t bytes)
{
    if (!allocator.arena)
        return malloc(bytes);
    void *memory = wf_arena_alloc(allocator.arena, 1, bytes);
    allocator.exhausted |= !memory;
    return memory;
}

static void release(void *memory)
{
    if (!allocator.arena)
        free(memory);
}

static void install_allocator(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate, release});
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

struct wf_str wf_json_skip_lead(struct wf_str text)
{
    size_t lead = wf_str_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0;
    while (lead < text.bytes && is_space(text.data[lead]))
        lead++;
    return lead ? (struct wf_str){text.data + lead, text.bytes - lead} : text;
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

/* NUL at the end. */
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
    while (isdigit((unsigned char)peek(parser)))
        parser->next++;
    return parser->next > start;
}

static void add_note(struct parser *parser, size_t offset, size_t count)
{
    struct note note = {(uint32_t)offset, (uint32_t)count};
    parser->literals++;
    wf_buffer_add(&parser->notes, &note, sizeof note);
}

/* After the backslash. cJSON would read bad hex digits as a NUL. */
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

/* cJSON gets a 0 of the same length, since it fails on the bare words and on long numbers. */
static bool scan_number(struct parser *parser)
{
    size_t start = parser->next;
    if (!take_number(parser) || isalnum((unsigned char)peek(parser)) || peek(parser) == '-')
        return fail_at(parser, parser->next, "a syntax error");
    size_t bytes = parser->next - start;
    add_note(parser, start, bytes);
    char *stand_in = wf_buffer_extend(&parser->copy, bytes);
    if (stand_in) {
        memset(stand_in, ' ', bytes);
        stand_in[0] = '0';
    }
    return true;
}

static bool scan_token(struct parser *parser)
{
    size_t start = parser->next;
    char byte = peek(parser);
    if (byte == '"') {
        if (!scan_string(parser))
            return false;
    } else if (byte == '{' || byte == '[') {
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
    } else if (!take(parser, "true") && !take(parser, "false") && !take(parser, "null")) {
        return scan_number(parser);
    }
    wf_buffer_add(&parser->copy, parser->text.data + start, parser->next - start);
    return true;
}

/*
 * Copies the text up to the end of its value or, once `enough` bytes are copied, up to the next
 * comma of the outermost object. The copy is then made whole by braces in the place of such commas.
 */
static bool scan_batch(struct parser *parser, size_t enough)
{
    parser->commas = parser->literals = 0;
    parser->notes.bytes = parser->copy.bytes = 0;
    if (parser->depth > 0) {
        wf_buffer_add_char(&parser->copy, '{');
        parser->next++;
    }
    do {
        if (parser->depth == 1 && parser->copy.bytes >= enough && peek(parser) == ',') {
            wf_buffer_add_char(&parser->copy, '}');
            return true;
        }
        if (!scan_token(parser))
            return false;

        if (parser->commas >= WF_MAX_KEYS || parser->literals > 2 * WF_MAX_KEYS)
            return wf_fail(parser->error, "the JSON has more items than the limit of %u",
                           WF_MAX_KEYS);
    } while (parser->depth > 0);

    skip_space(parser);
    return parser->next == parser->text.bytes || fail_at(parser, parser->next, "trailing data");
}

/* cJSON decodes all of a string, so the bytes after a \u0000 are there. */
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
    if (cJSON_IsNumber(item)) {
        const struct note *note = (*notes)++;
        item->valuestring = wf_arena_copy(arena, text + note->offset, note->count);
        if (!item->valuestring)
            return false;
        uint64_t natural;
        item->valuedouble = wf_json_natural((struct wf_json *)item, &natural)
                                ? (double)natural
                                : strtod(item->valuestring, NULL);
    }
    for (cJSON *child = item->child; child; child = child->next)
        if (!apply_notes(child, notes, text, arena))
            return false;
    return true;
}

static const struct wf_json *parse_batch(struct parser *parser, size_t enough,
                                         struct wf_arena *arena)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_allocator);

    size_t start = parser->next;
    /* The scan goes on when memory runs out, so that a text over a limit is refused for that. */
    if (!scan_batch(parser, enough))
        return NULL;
    if (parser->copy.failed || parser->notes.failed) {
        wf_error_set_memory(parser->error);
        return NULL;
    }

    const char *end = parser->copy.data;
    allocator.arena = arena;
    allocator.exhausted = false;
    cJSON *root = cJSON_ParseWithLengthOpts(parser->copy.data, parser->copy.bytes, &end, false);
    allocator.arena = NULL;

    const struct note *notes = (const void *)parser->notes.data;
    if (allocator.exhausted || (root && !apply_notes(root, &notes, parser->text.data, arena))) {
        wf_error_set_memory(parser->error);
        return NULL;
    }
    if (!root)
        fail_at(parser, start + (size_t)(end - parser->copy.data), "a syntax error");
    return (struct wf_json *)root;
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
