/*
 * A zip holds its members, each after a local header; then the directory; then, with zip64, a wide
 * end record and its locator; then the end record and a comment. torch leaves the sizes in local
 * headers at 0, so only those in the directory are used.
 */
#include "core/io/zip.h"

#include "core/base/limits.h"
#include "core/io/stream.h"

#include <inttypes.h>

#define SIGNATURE_BYTES 4
#define LOCAL_SIGNATURE "PK\3\4"
#define ENTRY_SIGNATURE "PK\1\2"
#define WIDE_END_SIGNATURE "PK\6\6"
#define LOCATOR_SIGNATURE "PK\6\7"
#define END_SIGNATURE "PK\5\6"

#define LOCAL_BYTES 30
#define ENTRY_BYTES 46
#define WIDE_END_BYTES 56
#define LOCATOR_BYTES 20
#define END_BYTES 22
#define MAX_COMMENT_BYTES UINT16_MAX

#define ZIP64_FIELD 1
#define FLAG_ENCRYPTED 1
#define METHOD_STORED 0
#define METHOD_DEFLATED 8

/* Deflate's best case is two bits for a match of 258 bytes. */
#define MAX_DEFLATE_RATIO 1032

#define FREE_HEADER_BYTES (16 * WF_MIB)
#define MAX_HEADER_RATIO 64

struct directory {
    uint64_t offset;
    uint64_t bytes;
};

static bool is_signed(const char *record, const char *signature)
{
    return memcmp(record, signature, SIGNATURE_BYTES) == 0;
}

static bool fits(const struct wf_source *source, uint64_t offset, uint64_t bytes)
{
    return offset <= source->bytes && bytes <= source->bytes - offset;
}

bool wf_zip_recognizes(struct wf_str head)
{
    return wf_str_starts_with(head, LOCAL_SIGNATURE) || wf_str_starts_with(head, END_SIGNATURE);
}

static bool read_record(const struct wf_source *source, uint64_t offset, const char *signature,
                        size_t bytes, char *record, struct wf_error *error)
{
    bool inside = fits(source, offset, bytes);
    if (inside && !wf_source_read(source, offset, bytes, record, NULL, error))
        return false;
    return (inside && is_signed(record, signature)) ||
           wf_fail(error, "damaged zip archive: there is no header at byte %" PRIu64, offset);
}

/* Reads the zip64 end record, if its locator lies just before the ordinary end record. */
static bool widen_directory(const struct wf_source *source, uint64_t end_offset,
                            struct directory *directory, struct wf_error *error)
{
    char locator[LOCATOR_BYTES];
    if (end_offset < sizeof locator)
        return true;
    if (!wf_source_read(source, end_offset - sizeof locator, sizeof locator, locator, NULL, error))
        return false;
    if (!is_signed(locator, LOCATOR_SIGNATURE))
        return true;

    char end[WIDE_END_BYTES];
    if (!read_record(source, wf_load_u64(locator + 8), WIDE_END_SIGNATURE, sizeof end, end, error))
        return false;
    *directory =
        (struct directory){.bytes = wf_load_u64(end + 40), .offset = wf_load_u64(end + 48)};
    return true;
}

static bool find_directory(struct wf_zip *zip, struct directory *directory, struct wf_error *error)
{
    const struct wf_source *source = zip->source;
    size_t tail_bytes = (size_t)wf_min(source->bytes, END_BYTES + MAX_COMMENT_BYTES);
    uint64_t tail_offset = source->bytes - tail_bytes;
    char *tail = wf_arena_alloc(&zip->arena, tail_bytes, 1);
    if (!tail)
        return wf_fail_memory(error);
    if (!wf_source_read(source, tail_offset, tail_bytes, tail, NULL, error))
        return false;

    for (size_t after = tail_bytes; after >= END_BYTES; after--) {
        const char *end = tail + after - END_BYTES;
        if (!is_signed(end, END_SIGNATURE) || wf_load_u16(end + 20) > tail_bytes - after)
            continue;
        *directory =
            (struct directory){.bytes = wf_load_u32(end + 12), .offset = wf_load_u32(end + 16)};
        return widen_directory(source, tail_offset + after - END_BYTES, directory, error);
    }
    return wf_fail(error,
                   "truncated: this zip archive ends at byte %" PRIu64
                   ", before its directory. Is the download complete?",
                   source->bytes);
}

/* The zip64 field holds only those of the three `numbers` that overflowed, in that order. */
static void read_extra_fields(struct wf_stream *stream, uint64_t bytes, uint64_t *numbers[3])
{
    uint64_t end = wf_stream_offset(stream) + bytes;
    while (!stream->overrun && wf_stream_offset(stream) + 4 <= end) {
        uint32_t header = wf_stream_u32(stream);
        uint64_t left = wf_min(header >> 16, end - wf_stream_offset(stream));
        for (size_t i = 0; (uint16_t)header == ZIP64_FIELD && i < 3; i++) {
            if (*numbers[i] == UINT32_MAX && left >= sizeof(uint64_t)) {
                *numbers[i] = wf_stream_u64(stream);
                left -= sizeof(uint64_t);
            }
        }
        wf_stream_skip(stream, left);
    }
    wf_stream_skip(stream, end - wf_stream_offset(stream));
}

static struct wf_str take(struct wf_stream *stream, size_t bytes)
{
    return wf_cursor_take(wf_stream_need(stream, bytes), bytes);
}

/* Returns false if there is no whole entry. The name is in the arena, or NULL without memory. */
static bool read_entry(struct wf_zip *zip, struct wf_stream *stream, struct wf_zip_member *member)
{
    char entry[ENTRY_BYTES] = "";
    struct wf_str fixed = take(stream, sizeof entry);
    memcpy(entry, fixed.data, fixed.bytes);
    if (!is_signed(entry, ENTRY_SIGNATURE) || wf_load_u16(entry + 28) > WF_ZIP_MAX_NAME_BYTES)
        return false;

    struct wf_str name = take(stream, wf_load_u16(entry + 28));
    *member = (struct wf_zip_member){
        .name = {wf_arena_copy(&zip->arena, name.data, name.bytes), name.bytes},
        .encrypted = wf_load_u16(entry + 8) & FLAG_ENCRYPTED,
        .method = wf_load_u16(entry + 10),
        .crc = wf_load_u32(entry + 16),
        .packed_bytes = wf_load_u32(entry + 20),
        .bytes = wf_load_u32(entry + 24),
        .header_offset = wf_load_u32(entry + 42),
    };
    uint64_t *numbers[] = {&member->bytes, &member->packed_bytes, &member->header_offset};
    read_extra_fields(stream, wf_load_u16(entry + 30), numbers);
    if (member->method == METHOD_STORED)
        member->bytes = member->packed_bytes = wf_min(member->bytes, member->packed_bytes);
    wf_stream_skip(stream, wf_load_u16(entry + 32));
    return !stream->overrun;
}

static bool read_entries(struct wf_zip *zip, struct wf_stream *stream, struct wf_error *error)
{
    for (const struct wf_zip_member **link = &zip->first; wf_stream_left(stream) > 0;) {
        uint64_t offset = wf_stream_offset(stream);
        struct wf_zip_member *member = wf_arena_alloc(&zip->arena, 1, sizeof *member);
        if (member && !read_entry(zip, stream, member))
            return wf_stream_check(stream, error) &&
                   wf_fail(error, "damaged zip archive: there is no entry at byte %" PRIu64,
                           offset);
        if (!member || !member->name.data || !wf_map_put(&zip->by_name, member->name, member))
            return wf_fail_memory(error);
        *link = member;
        link = &member->next;
    }
    return true;
}

/* Prefetches the local headers, which lie all over the file and would each take a round trip. */
static void expect_local_headers(const struct wf_zip *zip)
{
    for (const struct wf_zip_member *member = zip->first; member; member = member->next)
        if (fits(zip->source, member->header_offset, LOCAL_BYTES))
            wf_source_expect(zip->source, member->header_offset, LOCAL_BYTES);
}

bool wf_zip_read(struct wf_zip *zip, struct wf_error *error)
{
    struct directory directory;
    if (!find_directory(zip, &directory, error))
        return false;
    if (!fits(zip->source, directory.offset, directory.bytes))
        return wf_fail(error,
                       "truncated or damaged: this zip archive ends at byte %" PRIu64
                       ", but its directory is said to take %" PRIu64 " bytes from byte %" PRIu64,
                       zip->source->bytes, directory.bytes, directory.offset);
    if (directory.bytes > WF_MAX_HEADER_BYTES)
        return wf_fail(error, "the zip directory is longer than the limit of 1 GiB");

    struct wf_stream stream;
    wf_stream_over_file(&stream, zip->source, directory.offset + directory.bytes);
    wf_stream_seek(&stream, directory.offset);
    if (!read_entries(zip, &stream, error))
        return false;
    expect_local_headers(zip);
    return true;
}

void wf_zip_free(struct wf_zip *zip)
{
    wf_map_free(&zip->by_name);
    wf_arena_free(&zip->arena);
}

const struct wf_zip_member *wf_zip_find_suffix(const struct wf_zip *zip, const char *suffix)
{
    const struct wf_zip_member *member = zip->first;
    while (member && !wf_str_ends_with(member->name, suffix))
        member = member->next;
    return member;
}

bool wf_zip_is_stored(const struct wf_zip *zip)
{
    const struct wf_zip_member *member = zip->first;
    while (member && member->method == METHOD_STORED)
        member = member->next;
    return !member;
}

static bool locate(const struct wf_zip *zip, const struct wf_zip_member *member,
                   struct wf_range *packed, struct wf_error *error)
{
    /* Only the local header has the padding that aligns the data. */
    char local[LOCAL_BYTES];
    if (!read_record(zip->source, member->header_offset, LOCAL_SIGNATURE, sizeof local, local,
                     error))
        return false;
    uint64_t offset =
        member->header_offset + sizeof local + wf_load_u16(local + 26) + wf_load_u16(local + 28);
    *packed = wf_range_in(zip->source, offset, member->packed_bytes);
    return fits(zip->source, offset, member->packed_bytes) ||
           wf_fail(error, "truncated: zip member %.*s runs past the end, at byte %" PRIu64,
                   (int)member->name.bytes, member->name.data, zip->source->bytes);
}

/* Replaces the packed bytes in `content` by what they inflate to. */
static bool unpack(struct wf_zip *zip, const struct wf_zip_member *member, struct wf_range *content,
                   struct wf_error *error)
{
    if (member->bytes / MAX_DEFLATE_RATIO > member->packed_bytes)
        return wf_fail(error,
                       "damaged zip archive: member %.*s claims %" PRIu64
                       " bytes, past deflate's limit of %d times its packed size",
                       (int)member->name.bytes, member->name.data, member->bytes,
                       MAX_DEFLATE_RATIO);
    zip->deflated_bytes += member->packed_bytes;
    if (zip->deflated_bytes > zip->source->bytes)
        return wf_fail(error, "damaged zip archive: its deflated members overlap, and together "
                              "pass the limit of its own size");
    struct wf_deflated deflated = {*content, member->bytes, member->crc};
    *content =
        (struct wf_range){wf_inflate_open(&zip->inflater, deflated, error), 0, member->bytes};
    return content->source != NULL;
}

bool wf_zip_open(struct wf_zip *zip, const struct wf_zip_member *member, struct wf_range *content,
                 struct wf_error *error)
{
    *content = member->content;
    if (content->source)
        return true;
    if (member->encrypted || (member->method != METHOD_STORED && member->method != METHOD_DEFLATED))
        return wf_fail(
            error,
            "zip member %.*s is %s; unzip the file, and pack its folder again with `zip -0 -r`",
            (int)member->name.bytes, member->name.data,
            member->encrypted ? "encrypted" : "compressed by another method than deflate");
    if (!locate(zip, member, content, error) ||
        (member->method == METHOD_DEFLATED && !unpack(zip, member, content, error)))
        return false;
    ((struct wf_zip_member *)member)->content = *content; /* The zip owns the member. */
    return true;
}

bool wf_zip_open_header(struct wf_zip *zip, const struct wf_zip_member *member,
                        struct wf_range *content, struct wf_error *error)
{
    if (!wf_zip_open(zip, member, content, error))
        return false;
    /* A zip within another may be deflated itself, so the outermost file bounds the size. */
    uint64_t packed_bytes = wf_min(member->packed_bytes, wf_source_file(content->source)->bytes);
    return member->bytes <= FREE_HEADER_BYTES + MAX_HEADER_RATIO * packed_bytes ||
           wf_fail(error,
                   "zip member %.*s inflates to more than the limit of 16 MiB and %d times its "
                   "packed size",
                   (int)member->name.bytes, member->name.data, MAX_HEADER_RATIO);
}
