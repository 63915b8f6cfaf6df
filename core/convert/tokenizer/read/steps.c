/* The steps of a tokenizer.json as texts, such that steps which do the same get the same text. */
#include "core/base/escape.h"
#include "core/convert/tokenizer/read/readers.h"

#include <stdlib.h>

#define MAX_MEMBERS 32
#define GPT2_SPLIT                                                                                 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define PUNCTUATION "[\\p{P}$+<=>^~|`]"

struct steps {
    struct wf_tokenizer *tokenizer;
    struct wf_buffer text;
    bool marks_spaces;      /* as SentencePiece does, which two different steps can do */
    const char *prepending; /* of a space before the text */
    bool is_byte_level;
};

static struct wf_str string_in(const struct wf_json *object, const char *name)
{
    return wf_json_string(wf_json_get(object, name));
}

static bool is_a(const struct wf_json *step, const char *type)
{
    return wf_str_is(string_in(step, "type"), type);
}

static int compare_members(const void *a, const void *b)
{
    return strcmp(wf_json_name(*(const struct wf_json *const *)a).data,
                  wf_json_name(*(const struct wf_json *const *)b).data);
}

static bool matters(const struct wf_json *member)
{
    struct wf_str name = wf_json_name(member);
    return !wf_json_is_null(member) && !wf_json_is_false(member) && !wf_str_is(name, "type") &&
           !wf_str_is(name, "trim_offsets");
}

/* Writes an object as Type(name=value, ...), with its members sorted. */
static void describe(struct wf_buffer *out, const struct wf_json *item)
{
    if (wf_json_is_string(item)) {
        wf_escape_json(out, wf_json_string(item));
        return;
    }
    if (!wf_json_is_object(item) && !wf_json_is_array(item)) {
        wf_buffer_add_text(out, wf_json_is_true(item) ? "true" : wf_json_spelling(item).data);
        return;
    }
    const struct wf_json *members[MAX_MEMBERS];
    size_t count = 0;
    WF_JSON_EACH(member, item)
        if (count < MAX_MEMBERS && matters(member))
            members[count++] = member;
    if (wf_json_is_object(item))
        qsort(members, count, sizeof *members, compare_members);
    wf_buffer_printf(out, "%s(", string_in(item, "type").data);
    for (size_t i = 0; i < count; i++) {
        wf_buffer_printf(out, "%s%s%s", i > 0 ? ", " : "", wf_json_name(members[i]).data,
                         wf_json_is_object(item) ? "=" : "");
        describe(out, members[i]);
    }
    wf_buffer_add_char(out, ')');
}

static struct wf_buffer *begin_step(struct steps *steps)
{
    wf_buffer_add_text(&steps->text, steps->text.bytes > 0 ? " " : "");
    return &steps->text;
}

typedef void step_reader(struct steps *steps, const struct wf_json *step);

/* A Sequence has one member that lists its steps. */
static void read_each(struct steps *steps, const struct wf_json *step, step_reader *read)
{
    if (is_a(step, "Sequence")) {
        WF_JSON_EACH(member, step)
            WF_JSON_EACH(inner, member)
                read_each(steps, inner, read);
    } else if (wf_json_is_object(step)) {
        read(steps, step);
    }
}

static void add_part(struct steps *steps, const char *name, struct wf_value value)
{
    wf_settings_add(&steps->tokenizer->parts, wf_str_of(name), value);
}

static void end_part(struct steps *steps, const char *name)
{
    add_part(steps, name, wf_text_value(wf_tokenizer_keep(steps->tokenizer, &steps->text)));
}

static bool has_pattern(const struct wf_json *step, const char *text)
{
    return wf_str_is(string_in(wf_json_get(step, "pattern"), "String"), text);
}

static void read_bert_normalizer(struct steps *steps, const struct wf_json *step)
{
    bool lowercases = wf_json_is_true(wf_json_get(step, "lowercase"));
    const struct wf_json *strips = wf_json_get(step, "strip_accents");
    wf_buffer_printf(
        begin_step(steps), "BertNormalizer(%s%s%s%s)",
        wf_json_is_true(wf_json_get(step, "clean_text")) ? " clean_text" : "",
        wf_json_is_true(wf_json_get(step, "handle_chinese_chars")) ? " chinese" : "",
        lowercases ? " lowercase" : "",
        (wf_json_is_bool(strips) ? wf_json_is_true(strips) : lowercases) ? " strip_accents " : " ");
    add_part(steps, "do_lower_case", wf_bool_value(lowercases));
}

static void read_normalizer(struct steps *steps, const struct wf_json *step)
{
    if (is_a(step, "Prepend") && wf_str_is(string_in(step, "prepend"), WF_SPACE_MARK))
        steps->prepending = "legacy";
    else if (is_a(step, "Replace") && has_pattern(step, " ") &&
             wf_str_is(string_in(step, "content"), WF_SPACE_MARK))
        steps->marks_spaces = true;
    else if (is_a(step, "BertNormalizer"))
        read_bert_normalizer(steps, step);
    else
        describe(begin_step(steps), step);
}

static void add_split(struct steps *steps, struct wf_str pattern, bool drops_rest)
{
    struct wf_tokenizer *tokenizer = steps->tokenizer;
    struct wf_buffer copy = {0};
    wf_buffer_add(&copy, pattern.data, pattern.bytes);
    if (steps->text.bytes == 0 && tokenizer->splits.count < WF_MAX_SPLITS) {
        tokenizer->splits.steps[tokenizer->splits.count++] =
            (struct wf_split){wf_tokenizer_keep(tokenizer, &copy), drops_rest};
        return;
    }
    wf_buffer_printf(begin_step(steps), "%s(%s)", drops_rest ? "Keep" : "Split",
                     wf_tokenizer_keep(tokenizer, &copy).data);
}

static void read_metaspace(struct steps *steps, const struct wf_json *step)
{
    struct wf_str scheme = string_in(step, "prepend_scheme");
    steps->marks_spaces = true;
    if (!wf_str_is(scheme, "never") && !wf_json_is_false(wf_json_get(step, "add_prefix_space")))
        steps->prepending = wf_str_is(scheme, "first") ? "first" : "always";
    if (!wf_json_is_false(wf_json_get(step, "split")))
        wf_buffer_add_text(begin_step(steps), "SplitAtSpaces");
}

static void read_pre_tokenizer(struct steps *steps, const struct wf_json *step)
{
    struct wf_str regex = string_in(wf_json_get(step, "pattern"), "Regex");
    struct wf_str behavior = string_in(step, "behavior");
    bool is_inverted = wf_json_is_true(wf_json_get(step, "invert"));
    if (is_a(step, "Split") && regex.bytes > 0 &&
        (wf_str_is(behavior, "Isolated") || (is_inverted && wf_str_is(behavior, "Removed")))) {
        add_split(steps, regex, wf_str_is(behavior, "Removed"));
    } else if (is_a(step, "Digits")) {
        bool is_each = wf_json_is_true(wf_json_get(step, "individual_digits"));
        add_split(steps, wf_str_of(is_each ? "\\p{N}" : "\\p{N}+"), false);
    } else if (is_a(step, "Punctuation") && wf_str_is(behavior, "Contiguous")) {
        add_split(steps, wf_str_of(PUNCTUATION "+"), false);
    } else if (is_a(step, "ByteLevel")) {
        if (!wf_json_is_false(wf_json_get(step, "use_regex")))
            add_split(steps, wf_str_of(GPT2_SPLIT), false);
        bool adds_space = !wf_json_is_false(wf_json_get(step, "add_prefix_space"));
        wf_buffer_add_text(begin_step(steps),
                           adds_space ? "ByteLevel(add_prefix_space)" : "ByteLevel");
        steps->is_byte_level = true;
    } else if (is_a(step, "Metaspace") &&
               wf_str_is(string_in(step, "replacement"), WF_SPACE_MARK)) {
        read_metaspace(steps, step);
    } else if (!(is_a(step, "Split") && steps->marks_spaces && has_pattern(step, " "))) {
        describe(begin_step(steps), step);
    }
}

static void end_pre_tokenizer(struct steps *steps)
{
    struct wf_tokenizer *tokenizer = steps->tokenizer;
    if (steps->marks_spaces)
        wf_buffer_add_text(begin_step(steps), "Metaspace");
    tokenizer->after_splits = wf_tokenizer_keep(tokenizer, &steps->text);
    for (size_t i = 0; i < tokenizer->splits.count; i++)
        wf_buffer_printf(begin_step(steps), "%s(%s)",
                         tokenizer->splits.steps[i].drops_rest ? "Keep" : "Split",
                         tokenizer->splits.steps[i].pattern.data);
    wf_buffer_add_text(begin_step(steps), tokenizer->after_splits.data);
    end_part(steps, "pre_tokenizer");
    add_part(steps, "prepend_scheme", wf_text_value(wf_str_of(steps->prepending)));
}

/* The ids and texts of a template, such as "1 $A 2". A type other than 0 follows a colon. */
static void describe_template(struct wf_buffer *out, const struct wf_json *step, const char *which)
{
    WF_JSON_EACH(item, wf_json_get(step, which)) {
        const struct wf_json *piece = wf_json_first(item);
        struct wf_str name = string_in(piece, "id");
        const struct wf_json *token = wf_json_get(wf_json_get(step, "special_tokens"), name.data);
        if (wf_json_get(item, "Sequence"))
            wf_buffer_printf(out, "%s$%s", out->bytes > 0 ? " " : "", name.data);
        WF_JSON_EACH(id, wf_json_get(item, "Sequence") ? NULL : wf_json_get(token, "ids"))
            wf_buffer_printf(out, "%s%s", out->bytes > 0 ? " " : "", wf_json_spelling(id).data);
        if (wf_json_number(wf_json_get(piece, "type_id")) > 0)
            wf_buffer_printf(out, ":%s", wf_json_spelling(wf_json_get(piece, "type_id")).data);
    }
}

static void describe_processor(struct steps *steps, const struct wf_json *step, bool is_pair)
{
    const char *first = wf_json_spelling(wf_json_at(wf_json_get(step, "cls"), 1)).data;
    const char *last = wf_json_spelling(wf_json_at(wf_json_get(step, "sep"), 1)).data;
    bool is_bert = is_a(step, "BertProcessing");
    if (is_a(step, "TemplateProcessing")) {
        describe_template(&steps->text, step, is_pair ? "pair" : "single");
    } else if (is_bert || is_a(step, "RobertaProcessing")) {
        wf_buffer_printf(begin_step(steps), "%s $A %s", first, last);
        if (is_pair && is_bert)
            wf_buffer_printf(&steps->text, " $B:1 %s:1", last);
        else if (is_pair)
            wf_buffer_printf(&steps->text, " %s $B %s", last, last);
    } else if (is_a(step, "ByteLevel")) {
        steps->tokenizer->has_plain_processor = true;
    } else {
        describe(begin_step(steps), step);
    }
}

static void read_single(struct steps *steps, const struct wf_json *step)
{
    describe_processor(steps, step, false);
}

static void read_pair(struct steps *steps, const struct wf_json *step)
{
    describe_processor(steps, step, true);
}

static void read_post_processor(struct steps *steps, const struct wf_json *processor)
{
    read_each(steps, processor, read_single);
    if (steps->text.bytes == 0)
        wf_buffer_add_text(&steps->text, "$A");
    struct wf_str single = {steps->text.data, steps->text.bytes};
    add_part(steps, "add_bos_token", wf_bool_value(!wf_str_starts_with(single, "$A")));
    add_part(steps, "add_eos_token", wf_bool_value(!wf_str_ends_with(single, "$A")));
    end_part(steps, "post_processor");
    read_each(steps, processor, read_pair);
    if (steps->text.bytes == 0)
        wf_buffer_add_text(&steps->text, "$A $B:1");
    end_part(steps, "post_processor.pair");
}

static void read_decoder(struct steps *steps, const struct wf_json *step)
{
    if (is_a(step, "ByteLevel"))
        wf_buffer_add_text(begin_step(steps), "ByteLevel");
    else
        describe(begin_step(steps), step);
}

/* Older files do not name the type. With bytes to fall back on, no word is unknown. */
static void read_model(struct steps *steps, const struct wf_json *model)
{
    static const char *const of_unknown[] = {"unk_token", "unk_id", "fuse_unk"};
    static const char *const others[] = {"byte_fallback", "dropout", "continuing_subword_prefix",
                                         "end_of_word_suffix", "max_input_chars_per_word"};
    bool knows_all = steps->is_byte_level || wf_json_is_true(wf_json_get(model, "byte_fallback"));
    struct wf_str type = string_in(model, "type");
    wf_buffer_add_text(&steps->text, type.bytes > 0                                   ? type.data
                                     : wf_has_merges(steps->tokenizer)                ? "BPE"
                                     : wf_json_get(model, "max_input_chars_per_word") ? "WordPiece"
                                                                                      : "Unigram");
    for (size_t i = 0; i < WF_COUNT(others) + (knows_all ? 0 : WF_COUNT(of_unknown)); i++) {
        const char *name = i < WF_COUNT(others) ? others[i] : of_unknown[i - WF_COUNT(others)];
        const struct wf_json *member = wf_json_get(model, name);
        if (!member || !matters(member) ||
            (wf_json_is_string(member) && !*wf_json_string(member).data) ||
            (steps->is_byte_level && i == 0))
            continue;
        wf_buffer_printf(&steps->text, " %s=", name);
        describe(&steps->text, member);
    }
    end_part(steps, "model");
    add_part(steps, "ignore_merges",
             wf_bool_value(wf_json_is_true(wf_json_get(model, "ignore_merges"))));
}

void wf_read_pipeline(struct wf_tokenizer *tokenizer, const struct wf_pipeline_json *json)
{
    struct steps steps = {.tokenizer = tokenizer, .prepending = "never"};
    read_each(&steps, json->normalizer, read_normalizer);
    end_part(&steps, "normalizer");
    read_each(&steps, json->pre_tokenizer, read_pre_tokenizer);
    end_pre_tokenizer(&steps);
    read_post_processor(&steps, json->post_processor);
    read_model(&steps, json->model);
    if (!json->decoder)
        return;
    read_each(&steps, json->decoder, read_decoder);
    end_part(&steps, "decoder");
}
