#include "core/remote/file.h"

#include "core/remote/libcurl.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A link that another thread renewed may have expired again. This many of those are tried. */
#define MAX_BORROWED_LINKS 3

/* A CDN may deny a new link for a moment. This many new ones are tried. */
#define MAX_FRESH_LINKS 3

#define NO_RANGES "the server ignores range requests; download the file, or use another server"

struct fetch {
    struct wf_exchange exchange;
    struct wf_remote_file *file;
    struct wf_sink sink;
    uint64_t reply_bytes; /* how much of the current reply is left, or WF_UNKNOWN_BYTES */
    uint64_t fetched_bytes;
};

void wf_remote_file_init(struct wf_remote_file *file, struct wf_client *client, const char *url)
{
    *file = (struct wf_remote_file){.client = client, .url = url, .bytes = WF_UNKNOWN_BYTES};
    pthread_mutex_init(&file->lock, NULL);
    pthread_cond_init(&file->renewed, NULL);
}

void wf_remote_file_destroy(struct wf_remote_file *file)
{
    free(file->link);
    pthread_cond_destroy(&file->renewed);
    pthread_mutex_destroy(&file->lock);
}

static bool fail_changed(struct wf_remote_file *file, struct wf_error *error)
{
    file->has_changed = true;
    return wf_fail(error, "the file has changed on the server");
}

static bool fail_resized(struct wf_remote_file *file, struct wf_error *error)
{
    return file->is_presumed ? wf_fail(error,
                                       "the file has not the %" PRIu64 " bytes that its index "
                                       "expects; it is truncated, or from another run",
                                       file->bytes)
                             : fail_changed(file, error);
}

/*
 * The caller holds the lock. A weak ETag may outlast a change of the bytes, so the date must agree
 * too. A strong one decides alone, since the servers of one site may differ in their dates.
 */
static bool keeps_version(struct wf_version *version, const struct wf_http_reply *reply)
{
    if (!*version->etag && !*version->date) {
        memcpy(version->etag, reply->etag, sizeof version->etag);
        memcpy(version->date, reply->last_modified, sizeof version->date);
        version->is_weak = reply->has_weak_etag;
    }
    bool is_strong = *version->etag && !version->is_weak && !reply->has_weak_etag;
    return strcmp(version->etag, reply->etag) == 0 &&
           (is_strong || strcmp(version->date, reply->last_modified) == 0);
}

static bool pin_or_check(struct wf_remote_file *file, const struct wf_http_reply *reply,
                         uint64_t file_bytes, struct wf_error *error)
{
    if (file->bytes != WF_UNKNOWN_BYTES && file_bytes != file->bytes)
        return file->is_pinned ? fail_resized(file, error)
                               : wf_fail(error,
                                         "the server sends a file of %" PRIu64
                                         " bytes, but lists one of %" PRIu64,
                                         file_bytes, file->bytes);
    if (!file->is_pinned) {
        file->bytes = file_bytes;
        time_t modified = wf_curl.getdate(reply->last_modified, NULL);
        file->modified = modified > 0 ? modified : 0;
        file->lacks_version = !*reply->etag && !*reply->last_modified;
        file->is_pinned = true;
    }
    pthread_mutex_lock(&file->lock);
    bool is_same = keeps_version(&file->version, reply);
    pthread_mutex_unlock(&file->lock);
    return is_same || fail_changed(file, error);
}

static bool begin(struct wf_exchange *exchange, struct wf_str chunk, struct wf_error *error)
{
    struct fetch *fetch = (struct fetch *)exchange;
    struct wf_remote_file *file = fetch->file;
    const struct wf_http_reply *reply = &exchange->reply;
    struct wf_http_part part;
    bool is_whole = !*reply->content_range;
    if ((is_whole || exchange->offset == 0) && wf_http_reply_is_page(reply, chunk))
        return wf_fail(error,
                       "the server sends a web page, perhaps one to log in; use the link that "
                       "downloads the file, or for a folder end the URL with /");
    if (!wf_http_reply_part(reply, &part, error))
        return false;

    /* A small file may come whole and with no length. Then its size is known only at its end. */
    fetch->reply_bytes = part.bytes;
    if (part.bytes == WF_UNKNOWN_BYTES && file->bytes == WF_UNKNOWN_BYTES && exchange->offset == 0)
        return true;
    if (part.bytes == WF_UNKNOWN_BYTES)
        fetch->reply_bytes = part.bytes = part.file_bytes = file->bytes;
    if (!pin_or_check(file, reply, part.file_bytes, error))
        return false;
    if (part.offset != exchange->offset || part.bytes > exchange->bytes)
        return is_whole ? wf_fail(error, NO_RANGES)
                        : wf_fail(error, "the server sends another range than was asked for");
    exchange->bytes = wf_min(exchange->bytes, file->bytes - exchange->offset);
    return true;
}

static bool take(struct wf_exchange *exchange, struct wf_str chunk, struct wf_error *error)
{
    struct fetch *fetch = (struct fetch *)exchange;
    bool is_open_ended = fetch->reply_bytes == WF_UNKNOWN_BYTES;
    if (is_open_ended && chunk.bytes >= exchange->bytes)
        return wf_fail(error, NO_RANGES);
    if (chunk.bytes > fetch->reply_bytes)
        return wf_fail(error, "the server sends more bytes than it announced");
    fetch->sink.take(fetch->sink.context, exchange->offset, chunk);
    fetch->reply_bytes -= is_open_ended ? 0 : chunk.bytes;
    exchange->offset += chunk.bytes;
    exchange->bytes -= chunk.bytes;
    fetch->fetched_bytes += chunk.bytes;
    wf_exchange_progress(exchange, fetch->fetched_bytes);
    return true;
}

static bool end(struct wf_exchange *exchange, struct wf_error *error)
{
    struct fetch *fetch = (struct fetch *)exchange;
    if (fetch->reply_bytes != WF_UNKNOWN_BYTES)
        return true;
    exchange->bytes = 0;
    return pin_or_check(fetch->file, &exchange->reply, exchange->offset, error);
}

/* The caller holds the lock. If memory runs out, the redirect is just followed again. */
static void keep_link(struct wf_remote_file *file, const char *url)
{
    free(file->link);
    file->link = strdup(url);
    file->link_number++;
}

/* The caller holds the lock. The hub's tag identifies the content; each CDN has its own tags. */
static bool check_hub_etag(struct wf_remote_file *file, const char *etag, struct wf_error *error)
{
    if (!*etag)
        return true;
    if (*file->hub_etag && strcmp(file->hub_etag, etag) != 0)
        return fail_changed(file, error);
    (void)snprintf(file->hub_etag, sizeof file->hub_etag, "%s", etag);
    file->version = (struct wf_version){0};
    return true;
}

/*
 * Asks where the URL leads, with the lock released meanwhile. The request names no range, because
 * the hub would sign its link for that range alone.
 */
static bool renew_link(struct fetch *fetch, struct wf_error *error)
{
    struct wf_remote_file *file = fetch->file;
    struct wf_exchange exchange = {
        .client = file->client,
        .cancel = fetch->exchange.cancel,
        .is_head = file->is_hub_link,
        .stays_at_origin = file->is_hub_link,
        .deadline = fetch->exchange.deadline,
    };
    (void)snprintf(exchange.url, sizeof exchange.url, "%s", file->url);
    const struct wf_http_reply *reply = &exchange.reply;

    file->is_renewing = true;
    pthread_mutex_unlock(&file->lock);
    bool ok = wf_exchange_run(&exchange, error) &&
              (wf_http_reply_is_success(reply) || wf_http_reply_is_redirect(reply) ||
               wf_exchange_fail_for_status(&exchange, error));
    pthread_mutex_lock(&file->lock);
    file->is_renewing = false;
    pthread_cond_broadcast(&file->renewed);

    ok = ok && check_hub_etag(file, reply->hub_etag, error);
    if (ok)
        keep_link(file, exchange.url);
    return ok;
}

/* The link that a fetch tries next. */
struct choice {
    unsigned number; /* 0 for the file's own URL */
    bool is_refused;
    bool is_fresh; /* This thread has just renewed it. */
};

/* Of the threads that find a link expired, one renews it and the others wait. */
static bool choose_link(struct fetch *fetch, struct choice *choice, struct wf_error *error)
{
    struct wf_remote_file *file = fetch->file;
    bool ok = true;
    pthread_mutex_lock(&file->lock);
    while (ok && file->is_renewing && choice->is_refused)
        ok = wf_cancel_wait(fetch->exchange.cancel, &file->renewed, &file->lock, error);
    choice->is_fresh = choice->is_refused ? choice->number == file->link_number
                                          : file->is_hub_link && file->link_number == 0;
    ok = ok && (!choice->is_fresh || renew_link(fetch, error));
    choice->number = file->link_number;
    (void)snprintf(fetch->exchange.url, WF_URL_BYTES, "%s", file->link ? file->link : file->url);
    pthread_mutex_unlock(&file->lock);
    return ok;
}

struct refusals {
    unsigned of_fresh_links;
    unsigned of_borrowed_links;
};

/* Returns whether to try again after a refusal, with another link. It may pause first. */
static bool may_try_another(struct fetch *fetch, const struct choice *choice,
                            struct refusals *refusals, struct wf_error *error)
{
    struct wf_exchange *exchange = &fetch->exchange;
    unsigned status = exchange->reply.status;
    (void)wf_exchange_fail_for_status(exchange, error);
    if (strcmp(exchange->url, fetch->file->url) == 0 || (status == 404 && !fetch->file->is_pinned))
        return false;
    if (!choice->is_fresh)
        return ++refusals->of_borrowed_links <= MAX_BORROWED_LINKS;
    return ++refusals->of_fresh_links < MAX_FRESH_LINKS && wf_exchange_back_off(exchange, error);
}

static bool run(struct fetch *fetch, struct wf_error *error)
{
    struct wf_remote_file *file = fetch->file;
    struct wf_exchange *exchange = &fetch->exchange;
    const struct wf_http_reply *reply = &exchange->reply;
    struct choice choice = {0};
    for (struct refusals refusals = {0};; choice.is_refused = true) {
        uint64_t before = exchange->offset;
        if (!choose_link(fetch, &choice, error) || !wf_exchange_run(exchange, error))
            return false;
        if (wf_http_reply_is_success(reply))
            break;
        if (reply->status == 416 && exchange->offset == 0) { /* It is empty. */
            exchange->bytes = 0;
            return pin_or_check(file, reply, 0, error);
        }
        if (reply->status == 416)
            return fail_resized(file, error);

        if (exchange->offset != before)
            refusals = (struct refusals){0};
        if (!may_try_another(fetch, &choice, &refusals, error))
            return false;
    }

    pthread_mutex_lock(&file->lock);
    if (file->link_number == 0 && strcmp(exchange->url, file->url) != 0)
        keep_link(file, exchange->url);
    pthread_mutex_unlock(&file->lock);
    return true;
}

bool wf_remote_file_fetch(struct wf_remote_file *file, uint64_t offset, uint64_t bytes,
                          struct wf_sink sink, const struct wf_cancel *cancel,
                          struct wf_error *error)
{
    struct fetch fetch = {
        .exchange = {file->client, cancel, .offset = offset, .bytes = bytes, .begin = begin,
                     .take = take, .end = end},
        .file = file,
        .sink = sink,
    };
    if (file->has_changed)
        return fail_changed(file, error);
    if (run(&fetch, error))
        return true;
    if (error->code == ENOENT && file->is_pinned)
        error->code = EIO;
    return false;
}
