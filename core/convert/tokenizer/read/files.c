/* The files that hold a checkpoint's vocabulary and merges. */
#include "core/base/text.h"
#include "core/convert/tokenizer/read/readers.h"
#include "core/json/scanner.h"

/* GGUF has a space between the two parts of a merge, and so writes one within a part like this. */
#define BYTE_LEVEL_SPACE "\xc4\xa0"

struct reader {
    struct wf_tokenizer *tokenizer;
    struct wf_json_scanner scanner;
    struct wf_arena trees; /* of the small members */
    struct wf_pipeline_json pipeline;
    const struct wf_json *added_tokens;
    struct wf_error *error;
};

static bool scan_ids(struct reader *reader)
{
    struct wf_json_scanner *scanner = &reader->scanner;
    for (struct wf_str text; wf_json_scan_member(scanner, &text);) {
        uint64_t id;
        if (!wf_str_to_natural(wf_json_scan_value(scanner), &id))
            return wf_fail(reader->error, "a token has no id");
        if (!wf_vocabulary_put(&reader->tokenizer->vocabulary, id, text, reader->error))
            return false;
    }
    return true;
}

/* Unigram has [["text", score], ...]. The text ends with a NUL, at which strtod stops. */
static bool scan_scores(struct reader *reader)
{
    struct wf_json_scanner *scanner = &reader->scanner;
    for (uint64_t id = 0; wf_json_scan_element(scanner); id++) {
        if (!wf_json_scan_enter(scanner, '[') || !wf_json_scan_element(scanner) ||
            !wf_vocabulary_put(&reader->tokenizer->vocabulary, id, wf_json_scan_string(scanner),
                               reader->error) ||
            !wf_json_scan_element(scanner))
            return reader->error->code != ENOMEM && wf_fail(reader->error, "a token has no score");
        float score = (float)wf_strtod(wf_json_scan_value(scanner).data, NULL);
        wf_buffer_add(&reader->tokenizer->scores, &score, sizeof score);
        scanner->failed |= wf_json_scan_element(scanner);
    }
    return true;
}

static void add_part(struct wf_buffer *out, struct wf_str part)
{
    for (const char *space; (space = memchr(part.data, ' ', part.bytes));) {
        wf_buffer_add(out, part.data, (size_t)(space - part.data));
        wf_buffer_add_text(out, BYTE_LEVEL_SPACE);
        part = wf_str_from(part, (size_t)(space - part.data) + 1);
    }
    wf_buffer_add(out, part.data, part.bytes);
}

/* Appends ["left", "right"] as the string "left right". */
static void scan_pair(struct wf_json_scanner *scanner, struct wf_buffer *out)
{
    size_t start = out->bytes + sizeof(uint64_t);
    wf_buffer_extend(out, sizeof(uint64_t));
    for (int i = 0; wf_json_scan_element(scanner); i++) {
        if (i > 0)
            wf_buffer_add_char(out, ' ');
        add_part(out, wf_json_scan_string(scanner));
    }
    if (!out->failed)
        memcpy(out->data + start - sizeof(uint64_t), &(uint64_t){out->bytes - start},
               sizeof(uint64_t));
}

static void end_merges(struct wf_tokenizer *tokenizer, uint64_t count)
{
    const struct wf_buffer *bytes = &tokenizer->merge_bytes;
    tokenizer->merges =
        wf_value_array(WF_STRING, bytes->failed ? 0 : count, bytes->data, bytes->bytes);
}

static void scan_merges(struct reader *reader)
{
    struct wf_json_scanner *scanner = &reader->scanner;
    struct wf_buffer *out = &reader->tokenizer->merge_bytes;
    uint64_t count = 0;
    out->bytes = 0;
    for (; wf_json_scan_element(scanner); count++) {
        if (wf_json_scan_enter(scanner, '[')) {
            scan_pair(scanner, out);
        } else {
            struct wf_value merge = wf_text_value(wf_json_scan_string(scanner));
            wf_value_encode(out, &merge);
        }
    }
    end_merges(reader->tokenizer, count);
}

/* Reads the two long lists, and parses an object of the other members. */
static bool scan_model(struct reader *reader)
{
    struct wf_json_scanner *scanner = &reader->scanner;
    struct wf_buffer others = {0};
    bool ok = true;
    wf_buffer_add_text(&others, "{\"\": null");
    for (struct wf_str name; ok && wf_json_scan_member(scanner, &name);) {
        if (wf_str_is(name, "vocab") && wf_json_scan_enter(scanner, '{')) {
            ok = scan_ids(reader);
        } else if (wf_str_is(name, "vocab") && wf_json_scan_enter(scanner, '[')) {
            ok = scan_scores(reader);
        } else if (wf_str_is(name, "merges") && wf_json_scan_enter(scanner, '[')) {
            scan_merges(reader);
        } else {
            struct wf_str value = wf_json_scan_value(scanner);
            wf_buffer_printf(&others, ", \"%s\": ", WF_ESCAPED(name));
            wf_buffer_add(&others, value.data, value.bytes);
        }
    }
    wf_buffer_add_char(&others, '}');
    ok = ok && (!others.failed || wf_fail_memory(reader->error)) &&
         (scanner->failed ||
          (reader->pipeline.model = wf_json_parse((struct wf_str){others.data, others.bytes},
                                                  &reader->trees, reader->error)));
    wf_buffer_free(&others);
    return ok;
}

static bool scan_member(struct reader *reader, struct wf_str name)
{
    const struct {
        const char *name;
        const struct wf_json **tree;
    } members[] = {
        {"added_tokens", &reader->added_tokens},
        {"normalizer", &reader->pipeline.normalizer},
        {"pre_tokenizer", &reader->pipeline.pre_tokenizer},
        {"post_processor", &reader->pipeline.post_processor},
        {"decoder", &reader->pipeline.decoder},
    };
    if (wf_str_is(name, "model") && wf_json_scan_enter(&reader->scanner, '{'))
        return scan_model(reader);
    struct wf_str text = wf_json_scan_value(&reader->scanner);
    for (size_t i = 0; i < WF_COUNT(members); i++)
        if (wf_str_is(name, members[i].name))
            return (*members[i].tree = wf_json_parse(text, &reader->trees, reader->error)) != NULL;
    return true;
}

static bool check_end(const struct reader *reader)
{
    return (!reader->scanner.failed || wf_fail(reader->error, "it is not valid JSON")) &&
           (reader->tokenizer->vocabulary.count > 0 ||
            wf_fail(reader->error, "it has no vocabulary"));
}

bool wf_add_token(struct wf_tokenizer *tokenizer, uint64_t id, const struct wf_json *token,
                  struct wf_error *error)
{
    static const char *const names[] = {"special", "lstrip", "rstrip", "single_word", "normalized"};
    unsigned flags = WF_IS_ADDED;
    for (size_t i = 0; i < WF_COUNT(names); i++)
        flags |= wf_json_is_true(wf_json_get(token, names[i])) ? (unsigned)WF_IS_SPECIAL << i : 0;
    struct wf_str text = wf_json_string(wf_json_get(token, "content"));
    if (!wf_vocabulary_put(&tokenizer->vocabulary, id, text, error))
        return false;
    wf_token_set_flags(tokenizer, id, flags);
    return true;
}

bool wf_read_tokenizer_json(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                            struct wf_error *error)
{
    struct reader reader = {tokenizer, wf_json_scanner_over(text->data, text->bytes),
                            .error = error};
    bool ok = true;
    error->code = 0;
    reader.scanner.failed = !wf_json_scan_enter(&reader.scanner, '{');
    for (struct wf_str name; ok && wf_json_scan_member(&reader.scanner, &name);)
        ok = scan_member(&reader, name);
    WF_JSON_EACH(token, reader.added_tokens) {
        uint64_t id;
        ok = ok && (wf_json_natural(wf_json_get(token, "id"), &id)
                        ? wf_add_token(tokenizer, id, token, error)
                        : wf_fail(error, "an added token has no id"));
    }
    if (ok)
        wf_read_pipeline(tokenizer, &reader.pipeline);
    wf_arena_free(&reader.trees);
    return ok && check_end(&reader);
}

bool wf_read_vocab_json(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                        struct wf_error *error)
{
    struct reader reader = {tokenizer, wf_json_scanner_over(text->data, text->bytes),
                            .error = error};
    reader.scanner.failed = !wf_json_scan_enter(&reader.scanner, '{');
    return scan_ids(&reader) && check_end(&reader);
}

static struct wf_str lines_of(const struct wf_buffer *text)
{
    struct wf_str lines = {text->data, text->bytes};
    wf_str_strip_prefix(&lines, "\xef\xbb\xbf");
    return lines;
}

static struct wf_str take_line(struct wf_str *lines)
{
    struct wf_str line = wf_str_take_until(lines, '\n');
    wf_str_strip_suffix(&line, "\r");
    return line;
}

bool wf_read_vocab_txt(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                       struct wf_error *error)
{
    struct wf_str lines = lines_of(text);
    for (uint64_t id = 0; lines.bytes > 0; id++)
        if (!wf_vocabulary_put(&tokenizer->vocabulary, id, take_line(&lines), error))
            return false;
    return true;
}

bool wf_read_merges_txt(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                        struct wf_error *error)
{
    uint64_t count = 0;
    for (struct wf_str lines = lines_of(text); lines.bytes > 0;) {
        struct wf_value merge = wf_text_value(take_line(&lines));
        if (merge.string.bytes == 0 || (count == 0 && wf_str_starts_with(merge.string, "#version")))
            continue;
        wf_value_encode(&tokenizer->merge_bytes, &merge);
        count++;
    }
    end_merges(tokenizer, count);
    return !tokenizer->merge_bytes.failed || wf_fail_memory(error);
}
