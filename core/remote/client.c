#include "core/remote/client.h"

#include "core/base/limits.h"
#include "core/remote/traffic.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_REDIRECTS 10
#define FIRST_PAUSE (50 * WF_MILLISECOND)
#define MAX_PAUSE (4 * WF_SECOND)

/* Less than this within the timeout counts as a stall, so that a trickle cannot last for ever. */
#define MIN_PROGRESS_BYTES (4 * WF_KIB)

/* An unwanted body up to this size is read anyway, so that the connection can be reused. */
#define MAX_UNWANTED_BYTES (64 * WF_KIB)

/* One request of an exchange. */
struct attempt {
    struct wf_exchange *exchange;
    struct wf_error *error;
    uint64_t body_bytes;
    bool is_rejected; /* `begin` or `take` has refused the reply. */
};

static bool take_chunk(void *context, struct wf_str chunk)
{
    struct attempt *attempt = context;
    struct wf_exchange *exchange = attempt->exchange;
    struct wf_http_reply *reply = &exchange->reply;
    uint64_t before = attempt->body_bytes;
    attempt->body_bytes += chunk.bytes;
    exchange->client->traffic->bytes += chunk.bytes;

    if (exchange->take && wf_http_reply_is_success(reply)) {
        attempt->is_rejected = (before == 0 && !exchange->begin(exchange, chunk, attempt->error)) ||
                               !exchange->take(exchange, chunk, attempt->error);
        return !attempt->is_rejected;
    }
    size_t room = sizeof reply->excerpt - 1;
    if (before < room)
        memcpy(reply->excerpt + before, chunk.data, (size_t)wf_min(chunk.bytes, room - before));
    return attempt->body_bytes <= MAX_UNWANTED_BYTES;
}

static bool is_over(void *context)
{
    const struct wf_exchange *exchange = context;
    const struct wf_cancel *cancel = exchange->cancel;
    return wf_now() > exchange->deadline || (cancel && cancel->is_requested(cancel->context));
}

static double timeout_seconds(const struct wf_client *client)
{
    return (double)client->timeout / (double)WF_SECOND;
}

/* The token is read anew, because `hf auth login` may have renewed or removed it. */
static enum wf_http_outcome send_with_credentials(const struct wf_client *client,
                                                  struct wf_http_request *request,
                                                  struct wf_http_reply *reply,
                                                  struct wf_error *error)
{
    struct wf_arena scratch = {0};
    struct wf_env env = {&scratch, .error = error};
    request->credentials = client->credentials;
    if (client->token_file)
        request->credentials.header = wf_env_bearer(&env, wf_env_file(&env, client->token_file));
    enum wf_http_outcome outcome =
        env.failed ? WF_HTTP_FAILED : wf_http_send(request, reply, error);
    if (env.failed)
        error->code = EIO;
    wf_arena_free(&scratch);
    return outcome;
}

static enum wf_http_outcome send_once(struct wf_exchange *exchange, const char *origin,
                                      struct wf_error *error)
{
    struct wf_client *client = exchange->client;
    struct attempt attempt = {.exchange = exchange, .error = error};
    struct wf_http_request request = {
        .transfers = client->transfers,
        .url = exchange->url,
        .is_head = exchange->is_head,
        .offset = exchange->offset,
        .bytes = exchange->bytes,
        .ca_file = client->ca_file,
        .ca_folder = client->ca_folder,
        .proxy = wf_proxies_choose(&client->proxies, origin),
        .take = take_chunk,
        .context = &attempt,
        .cancel = &(struct wf_cancel){is_over, exchange},
    };
    wf_traffic_set_status(client->traffic, "waiting for %s", origin);
    enum wf_http_outcome outcome =
        strcmp(origin, client->origin) == 0
            ? send_with_credentials(client, &request, &exchange->reply, error)
            : wf_http_send(&request, &exchange->reply, error);
    if (outcome == WF_HTTP_FAILED && error->code == EINTR && wf_now() > exchange->deadline)
        wf_error_set(error, "%s has stalled for %g s; -o timeout= sets that limit", origin,
                     timeout_seconds(client));
    if (outcome == WF_HTTP_REPLIED && attempt.body_bytes == 0)
        take_chunk(&attempt, wf_str_of("")); /* `begin` must also check an empty reply. */
    if (outcome == WF_HTTP_REPLIED && wf_http_reply_is_success(&exchange->reply) && exchange->end)
        attempt.is_rejected = attempt.is_rejected || !exchange->end(exchange, error);
    if (exchange->reply.status != 0)
        client->was_reached = true;
    if (attempt.is_rejected || (outcome == WF_HTTP_UNREACHABLE && !client->was_reached))
        return WF_HTTP_FAILED;
    return outcome;
}

bool wf_exchange_back_off(struct wf_exchange *exchange, struct wf_error *error)
{
    struct wf_error cause = *error;
    uint64_t now = wf_now();
    uint64_t left = exchange->deadline - wf_min(now, exchange->deadline);
    uint64_t asked = wf_http_reply_wait_seconds(&exchange->reply);
    if (asked > left / WF_SECOND)
        return wf_fail(error,
                       "%s, and asks us to wait %" PRIu64 " s; try later, or raise -o timeout=",
                       cause.text, asked);

    /* Jitter keeps connections that failed together from retrying together. */
    uint64_t pause = wf_max(exchange->pause, FIRST_PAUSE);
    uint64_t wait = wf_max(asked * WF_SECOND, pause + wf_scramble(now) % (pause / 2));
    exchange->pause = wf_min(2 * pause, MAX_PAUSE);
    wf_traffic_set_status(exchange->client->traffic, "%s; trying again", cause.text);
    while (wf_now() < now + wf_min(wait, left)) {
        if (!wf_cancel_check(exchange->cancel, error))
            return false;
        wf_pause();
    }
    return wait < left || wf_fail(error, "%s; gave up after %g s, which -o timeout= sets",
                                  cause.text, timeout_seconds(exchange->client));
}

bool wf_exchange_run(struct wf_exchange *exchange, struct wf_error *error)
{
    const struct wf_client *client = exchange->client;
    const struct wf_http_reply *reply = &exchange->reply;
    if (exchange->deadline == 0)
        exchange->deadline = wf_now() + client->timeout;
    bool has_range = exchange->bytes > 0;
    for (unsigned redirects = 0;;) {
        char origin[WF_ORIGIN_BYTES];
        if (!wf_url_origin(exchange->url, origin))
            return wf_fail(error, "this is not a valid http or https URL");
        if (exchange->stays_at_origin && strcmp(origin, client->origin) != 0)
            return true;

        uint64_t mark = exchange->progress_mark;
        enum wf_http_outcome outcome = send_once(exchange, origin, error);
        if (outcome == WF_HTTP_FAILED)
            return false;
        if (outcome == WF_HTTP_REPLIED && wf_http_reply_is_redirect(reply)) {
            if (++redirects > MAX_REDIRECTS)
                return wf_fail(error, "the server redirects more than %d times", MAX_REDIRECTS);
            if (!wf_url_follow(exchange->url, reply->location, error))
                return false;
            continue;
        }
        if (outcome == WF_HTTP_REPLIED) {
            if (wf_http_status_is_transient(reply->status))
                wf_error_set(error, "%s answers HTTP %u", origin, reply->status);
            else if (wf_http_reply_is_success(reply) && exchange->take && exchange->bytes > 0)
                wf_error_set(error, "%s sends less than was asked for", origin);
            else
                return true;
        } else if (has_range && exchange->bytes == 0) {
            return true; /* The connection was cut only after the last byte of the range. */
        }

        if (exchange->progress_mark != mark) {
            exchange->pause = 0;
            redirects = 0;
        } else if (exchange->tries_once || !wf_exchange_back_off(exchange, error)) {
            return false;
        }
    }
}

void wf_exchange_progress(struct wf_exchange *exchange, uint64_t position)
{
    if (position < exchange->progress_mark + MIN_PROGRESS_BYTES)
        return;
    exchange->progress_mark = position;
    exchange->deadline = wf_now() + exchange->client->timeout;
}

bool wf_exchange_fail_for_status(const struct wf_exchange *exchange, struct wf_error *error)
{
    const struct wf_client *client = exchange->client;
    unsigned status = exchange->reply.status;
    char origin[WF_ORIGIN_BYTES] = "";
    wf_url_origin(exchange->url, origin);
    bool is_elsewhere = strcmp(origin, client->origin) != 0;
    if (is_elsewhere && (status == 401 || status == 403))
        return wf_fail(error,
                       "the server redirects to %s, which denies access (HTTP %u); no credentials "
                       "go there, so check any proxy or firewall, or try later",
                       origin, status);
    if (!is_elsewhere && client->explain && client->explain(client, &exchange->reply, error))
        return false;
    if (status == 404 || status == 410) {
        wf_error_set(error, "the server has no such file (HTTP %u)", status);
        error->code = ENOENT;
        return false;
    }
    if (status == 401)
        return wf_fail(error,
                       "the server wants a valid login (HTTP 401); write USER:PASSWORD@ before "
                       "the host");
    if (status == 403)
        return wf_fail(error,
                       "the server denies access (HTTP 403); check your rights, and that a "
                       "signed link has not expired. With -o single, no other file is asked for");
    return wf_fail(error, "the server answers HTTP %u", status);
}

static bool begin_document(struct wf_exchange *exchange, struct wf_str chunk,
                           struct wf_error *error)
{
    ((struct wf_buffer *)exchange->context)->bytes = 0;
    if (wf_http_reply_is_page(&exchange->reply, chunk))
        return wf_fail(error, "the server sends a web page, perhaps one to log in, and no listing");
    return wf_http_reply_part(&exchange->reply, &(struct wf_http_part){0}, error);
}

static bool take_document(struct wf_exchange *exchange, struct wf_str chunk, struct wf_error *error)
{
    struct wf_buffer *body = exchange->context;
    if (body->bytes + chunk.bytes > WF_MAX_LISTING_BYTES)
        return wf_fail(error, "the listing is over the limit of %u bytes", WF_MAX_LISTING_BYTES);
    wf_buffer_add(body, chunk.data, chunk.bytes);
    wf_exchange_progress(exchange, body->bytes);
    return !body->failed || wf_fail_memory(error);
}

bool wf_exchange_get(struct wf_exchange *exchange, struct wf_buffer *body, struct wf_error *error)
{
    const struct wf_http_reply *reply = &exchange->reply;
    exchange->begin = begin_document;
    exchange->take = take_document;
    exchange->context = body;
    return wf_exchange_run(exchange, error) && ((reply->status == 200 && !*reply->content_range) ||
                                                wf_exchange_fail_for_status(exchange, error));
}
