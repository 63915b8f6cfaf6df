/*
 * A header does not state its length, so it is walked twice. The walk through the file finds the
 * length, and refuses a bad header before anything is allocated for it. The walk through the copy
 * in memory adds the keys, and checks again, because the file may have changed in between.
 */
#include "core/formats/ggml/gguf_header.h"

#include "core/base/limits.h"
#include "core/io/stream.h"

#include <inttypes.h>

#define MAGIC "GGUF"
#define NEWEST_VERSION 3U

struct walk {
    struct wf_stream stream;
    struct wf_gguf_header *header;
    struct wf_model *model; /* NULL in the first walk */
    struct wf_error *error;
};

bool wf_gguf_has_magic(struct wf_str head)
{
    return wf_str_starts_with(head, MAGIC);
}

static inline uint64_t take_length(struct walk *walk)
{
    struct wf_stream *stream = &walk->stream;
    return walk->header->length_bytes == 8 ? wf_stream_u64(stream) : wf_stream_u32(stream);
}

/* Fails with the reason why `count` more items of `item_bytes` do not fit in the header. */
static bool fail_for_room(struct walk *walk, uint64_t count, uint64_t item_bytes)
{
    uint64_t file_bytes = walk->header->source->bytes;
    uint64_t offset = wf_stream_offset(&walk->stream);
    if (!wf_stream_check(&walk->stream, walk->error))
        return false;
    if (offset == file_bytes)
        return wf_fail(walk->error,
                       "truncated: the file ends at byte %" PRIu64
                       ", inside its header. Is the download complete?",
                       file_bytes);
    if (count <= (file_bytes - offset) / item_bytes)
        return wf_fail(walk->error, "the header is larger than the limit of 1 GiB");
    if (count > WF_MAX_HEADER_BYTES / item_bytes)
        return wf_fail(walk->error,
                       "truncated or damaged: a length of %" PRIu64 " before byte %" PRIu64
                       " passes both the end of the file and the header's limit of 1 GiB",
                       count, offset);
    return wf_fail(walk->error,
                   "truncated: the file ends at byte %" PRIu64 ", but its header goes on to at "
                   "least %" PRIu64 ". Is the download complete?",
                   file_bytes, offset + count * item_bytes);
}

static inline bool check_room(struct walk *walk, uint64_t count, uint64_t item_bytes)
{
    uint64_t bytes;
    if (!walk->stream.overrun && wf_multiply(count, item_bytes, &bytes) &&
        bytes <= wf_stream_left(&walk->stream))
        return true;
    return fail_for_room(walk, count, item_bytes);
}

/* Fails if the header ended before the fields that were just taken. */
static bool check_taken(struct walk *walk)
{
    return check_room(walk, 0, 1);
}

static inline bool skip_items(struct walk *walk, uint64_t count, uint64_t item_bytes)
{
    if (!check_room(walk, count, item_bytes))
        return false;
    wf_stream_skip(&walk->stream, count * item_bytes);
    return true;
}

static inline bool skip_string(struct walk *walk)
{
    return skip_items(walk, take_length(walk), 1);
}

/* Skips strings while they lie within `window`, and returns how many are left. */
static inline uint64_t skip_near_strings(struct wf_cursor *window, uint64_t count,
                                         size_t length_bytes)
{
    struct wf_cursor rest = *window; /* A local copy stays in registers. */
    for (; count > 0; count--) {
        struct wf_cursor after = rest;
        wf_cursor_take(&after, wf_cursor_uint(&after, length_bytes));
        if (after.left == 0)
            break;
        rest = after;
    }
    *window = rest;
    return count;
}

/* Vocabularies make up nearly all of a header, so this loop decides how long opening takes. */
static bool skip_strings(struct walk *walk, uint64_t count)
{
    struct wf_cursor *window = &walk->stream.window;
    bool is_wide = walk->header->length_bytes == 8;
    while ((count = is_wide ? skip_near_strings(window, count, 8)
                            : skip_near_strings(window, count, 4)) > 0) {
        if (!skip_string(walk))
            return false;
        count--;
    }
    return true;
}

static bool take_type(struct walk *walk, enum wf_type *type)
{
    uint32_t id = wf_stream_u32(&walk->stream);
    if (!check_taken(walk))
        return false;
    if (id > WF_F64)
        return wf_fail(walk->error, "damaged: unknown value type %u at byte %" PRIu64, id,
                       wf_stream_offset(&walk->stream) - 4);
    *type = (enum wf_type)id;
    return true;
}

/* `depth` is the number of arrays that enclose the values. */
static bool skip_values(struct walk *walk, enum wf_type type, uint64_t count, unsigned depth)
{
    if (wf_type_bytes(type) > 0)
        return skip_items(walk, count, wf_type_bytes(type));
    if (!check_room(walk, count, walk->header->length_bytes + (type == WF_ARRAY ? 4U : 0U)))
        return false;

    if (type == WF_STRING)
        return skip_strings(walk, count);
    if (depth == WF_MAX_NESTING && count > 0)
        return wf_fail(walk->error, "arrays are nested deeper than the limit of %u",
                       WF_MAX_NESTING);
    for (uint64_t i = 0; i < count; i++) {
        enum wf_type inner;
        if (!take_type(walk, &inner) || !skip_values(walk, inner, take_length(walk), depth + 1))
            return false;
    }
    return true;
}

static bool skip_key(struct walk *walk)
{
    enum wf_type type;
    return skip_string(walk) && take_type(walk, &type) && skip_values(walk, type, 1, 0);
}

static bool skip_entry(struct walk *walk)
{
    if (!skip_string(walk))
        return false;
    uint32_t rank = wf_stream_u32(&walk->stream);
    if (rank > WF_MAX_RANK)
        return wf_fail(walk->error, "its rank is %u, over the limit of %u", rank, WF_MAX_RANK);
    return skip_items(walk, rank * walk->header->length_bytes + 4 + 8, 1);
}

/* `bytes` holds exactly one checked key, so an array's end is known without walking it. */
static bool add_key(struct walk *walk, struct wf_cursor bytes)
{
    uint8_t length_bytes = walk->header->length_bytes;
    struct wf_str name = wf_value_decode(&bytes, WF_STRING, length_bytes).string;
    struct wf_value value = {.type = (enum wf_type)wf_cursor_u32(&bytes)};
    if (value.type == WF_ARRAY) {
        value.array.length_bytes = length_bytes;
        value.array.type = (enum wf_type)wf_cursor_u32(&bytes);
        value.array.count = wf_cursor_uint(&bytes, length_bytes);
        value.array.elements = bytes;
    } else {
        value = wf_value_decode(&bytes, value.type, length_bytes);
    }
    return wf_model_add_key(walk->model, name, value, walk->error);
}

static bool take_version(struct walk *walk)
{
    struct wf_gguf_header *header = walk->header;
    struct wf_str magic = wf_cursor_take(wf_stream_need(&walk->stream, 4), 4);
    bool is_gguf = wf_gguf_has_magic(magic);
    uint32_t version = wf_stream_u32(&walk->stream);
    if (!check_taken(walk))
        return false;
    if (!is_gguf)
        return wf_fail(walk->error, "not a GGUF file");

    /* The magic reads the same in both byte orders, so the version has to tell them apart. */
    header->big_endian = (version & 0xFFFF) == 0;
    header->version = header->big_endian ? __builtin_bswap32(version) : version;
    header->length_bytes = header->version == 1 ? 4 : 8;
    walk->stream.window.big_endian = header->big_endian;
    if (header->version == 0 || header->version > NEWEST_VERSION)
        return wf_fail(walk->error, "GGUF version %u is not supported; versions 1 to %u are",
                       header->version, NEWEST_VERSION);
    return true;
}

static bool take_count(struct walk *walk, const char *what, uint32_t limit, uint32_t *count)
{
    uint64_t claimed = take_length(walk);
    if (claimed > limit)
        return wf_fail(walk->error, "the header claims %" PRIu64 " %s, over the limit of %u",
                       claimed, what, limit);
    *count = (uint32_t)claimed;
    return check_taken(walk);
}

static bool walk_preamble(struct walk *walk)
{
    struct wf_gguf_header *header = walk->header;
    return take_version(walk) &&
           take_count(walk, "tensors", WF_MAX_TENSORS, &header->tensor_count) &&
           take_count(walk, "keys", WF_MAX_KEYS, &header->key_count);
}

static bool walk_body(struct walk *walk)
{
    struct wf_gguf_header *header = walk->header;
    for (uint32_t i = 0; i < header->key_count; i++) {
        struct wf_cursor key = walk->stream.window;
        if (!skip_key(walk))
            return wf_fail_in(walk->error, "key %u of %u", i + 1, header->key_count);
        key.left -= walk->stream.window.left;
        if (walk->model && !add_key(walk, key))
            return false;
    }

    header->entries = walk->stream.window;
    for (uint32_t i = 0; i < header->tensor_count; i++)
        if (!skip_entry(walk))
            return wf_fail_in(walk->error, "tensor %u of %u", i + 1, header->tensor_count);
    header->bytes = wf_stream_offset(&walk->stream);
    return true;
}

bool wf_gguf_header_read(struct wf_gguf_header *header, struct wf_source *source,
                         struct wf_model *model, struct wf_error *error)
{
    *header = (struct wf_gguf_header){.source = source};
    struct walk walk = {.header = header, .error = error};
    wf_stream_over_file(&walk.stream, source, wf_min(source->bytes, WF_MAX_HEADER_BYTES));
    if (!walk_preamble(&walk) || !walk_body(&walk))
        return false;

    size_t bytes = (size_t)header->bytes;
    void *copy = wf_arena_alloc(&model->arena, bytes, 1);
    if (!copy)
        return wf_fail_errno(error, ENOMEM, "a header of %zu bytes", bytes);
    wf_stream_over_memory(&walk.stream, copy, bytes);
    walk.model = model;
    return wf_source_read(source, 0, bytes, copy, NULL, error) && walk_preamble(&walk) &&
           walk_body(&walk);
}
