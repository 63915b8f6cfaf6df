#include "core/remote/reply.h"

#include "core/base/text.h"
#include "core/json/json.h"
#include "core/remote/libcurl.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#define MAX_HEAD_BYTES (256 * WF_KIB)

#define FIELD(member)                                                                              \
    offsetof(struct wf_http_reply, member), sizeof(((struct wf_http_reply *)NULL)->member)

static const struct field {
    const char *name;
    size_t offset;
    size_t bytes;
} fields[] = {
    {"content-length", FIELD(content_length)},
    {"content-range", FIELD(content_range)},
    {"content-type", FIELD(content_type)},
    {"etag", FIELD(etag)},
    {"last-modified", FIELD(last_modified)},
    {"retry-after", FIELD(retry_after)},
    {"ratelimit", FIELD(rate_limit)},
    {"x-error-code", FIELD(hub_error)},
    {"x-error-message", FIELD(hub_message)},
    {"x-linked-etag", FIELD(hub_etag)},
    {"x-amz-bucket-region", FIELD(bucket_region)},
    {"location", FIELD(location)},
};

static void start_reply(struct wf_http_reply *reply, struct wf_str line)
{
    char start[32] = "";
    memcpy(start, line.data, (size_t)wf_min(line.bytes, sizeof start - 1));
    size_t header_bytes = reply->header_bytes;
    memset(reply, 0, sizeof *reply);
    reply->header_bytes = header_bytes;
    reply->status = (unsigned)wf_min(strtoul(start + strcspn(start, " "), NULL, 10), 999);
}

/* The hash keeps two long ETags different. */
static void set_field(char *field, size_t bytes, struct wf_str value)
{
    size_t hash_bytes = sizeof "0123456789abcdef";
    (void)snprintf(field, bytes, "%.*s", (int)value.bytes, value.data);
    if (value.bytes >= bytes)
        (void)snprintf(field + bytes - hash_bytes, hash_bytes, "%016" PRIx64,
                       (uint64_t)XXH3_64bits(value.data, value.bytes));
}

/* S3 repeats what an upload has said, and "aws-chunked" or "utf-8" there changes no byte. */
static bool changes_bytes(struct wf_str codings)
{
    static const char *const harmless[] = {"", "identity", "chunked", "aws-chunked", "utf-8"};
    while (codings.bytes > 0) {
        struct wf_str coding = wf_str_trim(wf_str_take_until(&codings, ','));
        bool is_harmless = false;
        for (size_t i = 0; i < WF_COUNT(harmless); i++)
            is_harmless |= wf_str_is_any_case(coding, harmless[i]);
        if (!is_harmless)
            return true;
    }
    return false;
}

/* The header reads: <URL>; rel="next", <URL>; rel="last" */
static void find_next_page(struct wf_http_reply *reply, struct wf_str links)
{
    wf_str_take_until(&links, '<');
    while (links.bytes > 0) {
        struct wf_str url = wf_str_take_until(&links, '>');
        struct wf_str parameters = wf_str_take_until(&links, '<');
        if (wf_str_contains(parameters, "rel=\"next\"") || wf_str_contains(parameters, "rel=next"))
            set_field(reply->next_page, sizeof reply->next_page, url);
    }
}

bool wf_http_reply_add_line(struct wf_http_reply *reply, struct wf_str line, struct wf_error *error)
{
    reply->header_bytes += line.bytes;
    if (reply->header_bytes > MAX_HEAD_BYTES)
        return wf_fail(error, "the server's headers are over the limit of %zu bytes",
                       MAX_HEAD_BYTES);
    if (wf_str_starts_with(line, "HTTP/")) {
        start_reply(reply, line);
        return true;
    }
    struct wf_str name = wf_str_take_until(&line, ':');
    struct wf_str value = wf_str_trim(line);
    if (wf_str_is_any_case(name, "content-encoding") ||
        wf_str_is_any_case(name, "transfer-encoding"))
        reply->is_encoded |= changes_bytes(value);
    else if (wf_str_is_any_case(name, "link"))
        find_next_page(reply, value);
    else if (wf_str_is_any_case(name, "etag"))
        reply->has_weak_etag = wf_str_strip_prefix(&value, "W/");
    for (const struct field *field = fields; field < fields + WF_COUNT(fields); field++)
        if (wf_str_is_any_case(name, field->name))
            set_field((char *)reply + field->offset, field->bytes, value);
    return true;
}

bool wf_http_reply_is_redirect(const struct wf_http_reply *reply)
{
    unsigned status = reply->status;
    return *reply->location && ((status >= 301 && status <= 303) || status == 307 || status == 308);
}

bool wf_http_status_is_transient(unsigned status)
{
    return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

/* Takes `prefix` and then a number that fits an off_t. */
static bool take_number(struct wf_str *text, const char *prefix, uint64_t *number)
{
    if (!wf_str_starts_with_any_case(*text, prefix))
        return false;
    *text = wf_str_from(*text, strlen(prefix));
    return wf_str_take_natural(text, number) && *number <= INT64_MAX;
}

uint64_t wf_http_reply_wait_seconds(const struct wf_http_reply *reply)
{
    uint64_t seconds;
    struct wf_str text = wf_str_of(reply->retry_after);
    if (take_number(&text, "", &seconds))
        return seconds;
    time_t now = time(NULL);
    time_t date = wf_curl.getdate(reply->retry_after, NULL);
    if (date > now)
        return (uint64_t)(date - now);

    /* The hub sends: RateLimit: "resolvers";r=REQUESTS_LEFT;t=SECONDS */
    const char *exhausted = strstr(reply->rate_limit, "r=0;");
    text = wf_str_of(exhausted ? exhausted : "");
    return take_number(&text, "r=0;t=", &seconds) ? seconds + 1 : 0;
}

bool wf_http_reply_part(const struct wf_http_reply *reply, struct wf_http_part *part,
                        struct wf_error *error)
{
    if (reply->is_encoded)
        return wf_fail(error, "the server compresses the file, so its ranges are of no use; turn "
                              "that off, or download the file");
    uint64_t length = WF_UNKNOWN_BYTES;
    struct wf_str text = wf_str_of(reply->content_length);
    if (text.bytes > 0 && (!take_number(&text, "", &length) || text.bytes > 0))
        return wf_fail(error, "the server's Content-Length is not a number");
    *part = (struct wf_http_part){0, length, length};
    if (reply->status != 206 && !*reply->content_range)
        return true;

    uint64_t last;
    text = wf_str_of(reply->content_range);
    if (!take_number(&text, "bytes ", &part->offset) || !take_number(&text, "-", &last) ||
        !take_number(&text, "/", &part->file_bytes) || text.bytes > 0 || last < part->offset ||
        last >= part->file_bytes)
        return wf_fail(error,
                       "the server's Content-Range is not one range of a file of known size");
    part->bytes = last - part->offset + 1;
    return length == WF_UNKNOWN_BYTES || length == part->bytes ||
           wf_fail(error, "the server's Content-Length and Content-Range disagree");
}

bool wf_http_reply_is_page(const struct wf_http_reply *reply, struct wf_str body)
{
    /* Some servers call any file HTML, and a safetensors file may start with "<". */
    return wf_glob_matches("*html*", reply->content_type, FNM_CASEFOLD) &&
           wf_str_starts_with(wf_json_skip_lead(body), "<") &&
           !memchr(body.data, '\0', (size_t)wf_min(body.bytes, sizeof(uint64_t)));
}
