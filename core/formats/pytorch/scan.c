#include "core/formats/pytorch/scan.h"

#include "core/base/text.h"
#include "core/formats/pytorch/pickle.h"

/* Deflated or overlapping members can be far larger than their file, and all must be read. */
#define FREE_BYTES (16 * WF_MIB)
#define MAX_RATIO 64
#define OVER_LIMIT "the pickles pass the limit of 16 MiB and 64 times the file"

#define PICKLES_IN_SEQUENCE 5 /* See sequence.c. */
#define SIGNATURE_BYTES 4

static uint64_t bytes_left(struct wf_pickle_scan scan)
{
    uint64_t allowed = FREE_BYTES + MAX_RATIO * scan.model->sources[0]->bytes;
    return allowed - wf_min(allowed, scan.imports->scanned_bytes);
}

static void warn_unread(struct wf_pickle_scan scan, struct wf_str name, const char *cause)
{
    scan.imports->has_pickles = true;
    wf_model_warn(scan.model, scan.model->sources[0]->path,
                  "%s: %s; " WF_MAY_RUN " globals of it that views/imports.txt lacks",
                  WF_ESCAPED(name), cause);
}

/* Reads up to `most` pickles in a row. A fault in one of them is only a warning. */
static bool read_pickles(struct wf_pickle_scan scan, struct wf_range content, struct wf_str name,
                         int most)
{
    uint64_t end = content.offset + content.bytes;
    struct wf_stream stream;
    wf_stream_over_file(&stream, content.source, wf_min(end, content.offset + bytes_left(scan)));
    wf_stream_seek(&stream, content.offset);
    bool ok = true;
    for (int i = 0; ok && i < most && wf_stream_offset(&stream) < end; i++) {
        struct wf_pickle pickle = {0};
        ok = wf_pickle_read(&pickle, &stream, scan.imports, scan.error);
        wf_pickle_free(&pickle);
    }
    scan.imports->scanned_bytes += stream.window_end - content.offset;
    if (ok || stream.read_error.code != 0 || scan.error->code == ENOMEM)
        return ok;
    warn_unread(scan, name, stream.overrun && stream.end < end ? OVER_LIMIT : scan.error->text);
    return true;
}

bool wf_pickle_scan_range(struct wf_pickle_scan scan, struct wf_range content, struct wf_str name)
{
    return read_pickles(scan, content, name, 1);
}

static bool is_pickle(struct wf_str name)
{
    size_t bytes = strlen(".pkl");
    return name.bytes >= bytes && wf_str_is_any_case(wf_str_from(name, name.bytes - bytes), ".pkl");
}

bool wf_pickle_scan_archive(struct wf_pickle_scan scan, struct wf_zip *zip,
                            const struct wf_zip_member *const except[2])
{
    for (const struct wf_zip_member *member = zip->first; member; member = member->next) {
        struct wf_range content;
        if (is_pickle(member->name) && member != except[0] && member != except[1] &&
            !(wf_zip_open(zip, member, &content, scan.error) &&
              wf_pickle_scan_range(scan, content, member->name)))
            return false;
    }
    return true;
}

static bool scan_nested_zip(struct wf_pickle_scan scan, struct wf_range content, struct wf_str name)
{
    if (content.bytes > bytes_left(scan)) {
        warn_unread(scan, name, OVER_LIMIT);
        return true;
    }
    scan.imports->scanned_bytes += content.bytes;
    struct wf_slice slice = wf_slice_of(content);
    struct wf_zip zip = {.source = &slice.source};
    bool ok = wf_zip_read(&zip, scan.error) &&
              wf_pickle_scan_archive(scan, &zip, (const struct wf_zip_member *[2]){NULL});
    wf_zip_free(&zip);
    return ok || wf_fail_in(scan.error, "%s", WF_ESCAPED(name));
}

bool wf_pickle_scan_member(struct wf_pickle_scan scan, struct wf_zip *zip,
                           const struct wf_zip_member *member)
{
    struct wf_range content;
    char start[SIGNATURE_BYTES];
    struct wf_str head = {start, (size_t)wf_min(member->bytes, sizeof start)};
    if (!wf_zip_open(zip, member, &content, scan.error) ||
        !wf_source_read(content.source, content.offset, head.bytes, start, NULL, scan.error))
        return false;
    return wf_zip_recognizes(head) ? scan_nested_zip(scan, content, member->name)
                                   : read_pickles(scan, content, member->name, PICKLES_IN_SEQUENCE);
}
