/* Reads the hyperparameters and vocabulary of a legacy file, as its family's row lays them out. */
#include "core/formats/ggml/legacy_walk.h"

#include "core/base/limits.h"
#include "core/dtypes/dtype.h"

#define FTYPE_VERSION_FACTOR 1000U
#define FTYPE_SUMMARIES 32U /* ggml and llama.cpp defined about 20 values of ftype. */
#define GPT4ALL_TOKENS 32000U

/* Returns the value of the field with that key, or 0. */
static uint32_t number_of(const struct wf_legacy_walk *walk, const char *key)
{
    const struct wf_legacy_field *fields = walk->family->fields;
    for (size_t i = 0; fields[i].kind != WF_FIELD_END; i++)
        if (fields[i].key && strcmp(fields[i].key, key) == 0)
            return walk->numbers[i];
    return 0;
}

static bool fits(const struct wf_legacy_walk *walk)
{
    return walk->fit.end == WF_LEGACY_WHOLE;
}

/* Ends the walk if the file ended early, or for `reason` unless `holds`. True if it goes on. */
static bool expect(struct wf_legacy_walk *walk, bool holds, enum wf_legacy_end reason)
{
    if (fits(walk) && (walk->stream->overrun || !holds))
        walk->fit.end = walk->stream->overrun ? WF_LEGACY_HEADER_CUT : reason;
    return fits(walk);
}

static bool expect_room(struct wf_legacy_walk *walk, uint64_t bytes)
{
    uint64_t end = wf_stream_offset(walk->stream) + bytes;
    return expect(walk, end <= WF_MAX_HEADER_BYTES, WF_LEGACY_OVER_LIMIT) &&
           expect(walk, end <= walk->stream->end, WF_LEGACY_HEADER_CUT);
}

static uint32_t reference(const struct wf_legacy_walk *walk, const struct wf_legacy_field *field,
                          size_t which)
{
    return field->references[which] ? number_of(walk, field->references[which]) : 1;
}

static bool is_plausible(struct wf_legacy_walk *walk, const struct wf_legacy_field *field,
                         uint32_t number)
{
    switch (field->kind) {
    case WF_FIELD_FLAG:
        return number <= 1;
    case WF_FIELD_FTYPE:
        if (number >= FTYPE_VERSION_FACTOR)
            walk->quantization_version = number / FTYPE_VERSION_FACTOR;
        return number % FTYPE_VERSION_FACTOR < FTYPE_SUMMARIES &&
               walk->quantization_version <= WF_GGML_CURRENT_LAYOUT;
    case WF_FIELD_AGAIN:
        walk->fit.agreements++;
        return number == reference(walk, field, 0);
    case WF_FIELD_HEADS:
        walk->fit.has_odd_heads = number == 0 || reference(walk, field, 0) % number != 0;
        return number <= INT32_MAX;
    case WF_FIELD_HEAD_SIZE:
        walk->fit.agreements +=
            (uint64_t)number * reference(walk, field, 1) == reference(walk, field, 0);
        return number <= INT32_MAX;
    default:
        return number <= INT32_MAX || field->kind == WF_FIELD_FLOAT;
    }
}

static bool walk_number(struct wf_legacy_walk *walk, const struct wf_legacy_field *field,
                        struct wf_error *error)
{
    uint32_t number = wf_stream_u32(walk->stream);
    walk->numbers[field - walk->family->fields] = number;
    if (!expect(walk, is_plausible(walk, field, number), WF_LEGACY_MISFIT) || !walk->model ||
        !field->key)
        return true;
    struct wf_cursor bytes = wf_cursor_over(&number, sizeof number);
    struct wf_value value =
        wf_value_decode(&bytes, field->kind == WF_FIELD_FLOAT ? WF_F32 : WF_I32, 0);
    return wf_model_add_key(walk->model, wf_str_of(field->key), value, error);
}

/* The text is valid until the next read. No real token is as long as the stream's window. */
static struct wf_value take_text(struct wf_legacy_walk *walk)
{
    struct wf_value text = {.type = WF_STRING, .string = {"", 0}};
    uint32_t bytes = wf_stream_u32(walk->stream);
    if (expect(walk, bytes <= WF_STREAM_WINDOW_BYTES, WF_LEGACY_MISFIT) && expect_room(walk, bytes))
        text.string = wf_cursor_take(wf_stream_need(walk->stream, bytes), bytes);
    return text;
}

static bool walk_text(struct wf_legacy_walk *walk, const struct wf_legacy_field *field,
                      struct wf_error *error)
{
    struct wf_value text = take_text(walk);
    if (!fits(walk) || !walk->model)
        return true;
    text.string.data = wf_arena_copy(&walk->model->arena, text.string.data, text.string.bytes);
    return text.string.data ? wf_model_add_key(walk->model, wf_str_of(field->key), text, error)
                            : wf_fail_memory(error);
}

static bool walk_array(struct wf_legacy_walk *walk, const struct wf_legacy_field *field,
                       struct wf_error *error)
{
    uint64_t columns = field->kind == WF_FIELD_LAYERS ? 3 : reference(walk, field, 1);
    uint64_t count = wf_min(reference(walk, field, 0) * columns, WF_MAX_HEADER_BYTES);
    uint64_t offset = wf_stream_offset(walk->stream);
    size_t bytes = (size_t)count * 4;
    if (!expect_room(walk, count * 4))
        return true;
    wf_stream_skip(walk->stream, bytes);
    if (!walk->model)
        return true;

    void *elements = wf_arena_alloc(&walk->model->arena, bytes, 1);
    if (!elements)
        return wf_fail_memory(error);
    enum wf_type type = field->kind == WF_FIELD_FLOATS ? WF_F32 : WF_I32;
    return wf_source_read(walk->source, offset, bytes, elements, NULL, error) &&
           wf_model_add_key(walk->model, wf_str_of(field->key),
                            wf_value_array(type, count, elements, bytes), error);
}

static uint32_t take_token_count(struct wf_legacy_walk *walk, const struct wf_legacy_field *field)
{
    if (field->kind == WF_FIELD_COUNTED_TOKENS)
        return wf_stream_u32(walk->stream);
    uint32_t announced = reference(walk, field, 0);
    if (field->kind != WF_FIELD_GPT4ALL_TOKENS)
        return announced;
    if (expect(walk, announced == GPT4ALL_TOKENS + 1, WF_LEGACY_MISFIT) && walk->model)
        wf_model_warn(walk->model, walk->source->path,
                      "n_vocab is %u, but there are %u tokens, as in GPT4All's files", announced,
                      GPT4ALL_TOKENS);
    return GPT4ALL_TOKENS;
}

static bool add_vocabulary_key(struct wf_legacy_walk *walk, const char *key, enum wf_type type,
                               const struct wf_buffer *encoded, struct wf_error *error)
{
    const void *copy = wf_arena_copy(&walk->model->arena, encoded->data, encoded->bytes);
    if (!copy || encoded->failed)
        return wf_fail_memory(error);
    return wf_model_add_key(walk->model, wf_str_of(key),
                            wf_value_array(type, walk->fit.tokens, copy, encoded->bytes), error);
}

static bool walk_tokens(struct wf_legacy_walk *walk, const struct wf_legacy_field *field,
                        struct wf_error *error)
{
    bool has_scores = walk->container->has_scores || field->kind == WF_FIELD_SCORED_TOKENS;
    walk->fit.tokens = take_token_count(walk, field);
    expect(walk, walk->fit.tokens <= WF_MAX_KEYS, WF_LEGACY_OVER_LIMIT);

    struct wf_buffer tokens = {0};
    struct wf_buffer scores = {0};
    for (uint32_t i = 0; i < walk->fit.tokens && fits(walk); i++) {
        struct wf_value token = take_text(walk);
        if (walk->model)
            wf_value_encode(&tokens, &token);
        uint32_t score = has_scores ? wf_stream_u32(walk->stream) : 0;
        if (walk->model)
            wf_buffer_add_uint(&scores, score, sizeof score);
    }

    bool ok = true;
    if (expect_room(walk, 0) && walk->model)
        ok = add_vocabulary_key(walk, "tokenizer.ggml.tokens", WF_STRING, &tokens, error) &&
             (!has_scores ||
              add_vocabulary_key(walk, "tokenizer.ggml.scores", WF_F32, &scores, error));
    wf_buffer_free(&tokens);
    wf_buffer_free(&scores);
    return ok;
}

static bool walk_field(struct wf_legacy_walk *walk, const struct wf_legacy_field *field,
                       struct wf_error *error)
{
    switch (field->kind) {
    case WF_FIELD_TEXT:
        return walk_text(walk, field, error);
    case WF_FIELD_INTS:
    case WF_FIELD_FLOATS:
    case WF_FIELD_LAYERS:
        return walk_array(walk, field, error);
    case WF_FIELD_TOKENS:
    case WF_FIELD_SCORED_TOKENS:
    case WF_FIELD_COUNTED_TOKENS:
    case WF_FIELD_GPT4ALL_TOKENS:
        return walk_tokens(walk, field, error);
    default:
        return walk_number(walk, field, error);
    }
}

bool wf_legacy_walk_fields(struct wf_legacy_walk *walk, struct wf_error *error)
{
    for (const struct wf_legacy_field *field = walk->family->fields;
         field->kind != WF_FIELD_END && fits(walk); field++)
        if (!walk_field(walk, field, error))
            return false;
    return true;
}
