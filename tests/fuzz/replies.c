#include "tests/fuzz/replies.h"

#include "core/remote/http.h"
#include "tests/fuzz/walk.h"

#define MAX_REPLIES 64
#define PIECE_BYTES 1000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t reply_count;
static struct {
    struct wf_str wanted;
    struct wf_str text;
    bool is_used;
} replies[MAX_REPLIES];

struct wf_str take_until(struct wf_str *rest, const char *end)
{
    const char *found = memmem(rest->data, rest->bytes, end, strlen(end));
    struct wf_str taken = {rest->data, found ? (size_t)(found - rest->data) : rest->bytes};
    size_t skipped = taken.bytes + (found ? strlen(end) : 0);
    *rest = (struct wf_str){rest->data + skipped, rest->bytes - skipped};
    return taken;
}

void set_replies(struct wf_str script)
{
    for (reply_count = 0; reply_count < MAX_REPLIES && script.bytes > 0; reply_count++) {
        replies[reply_count].text = take_until(&script, SEPARATOR);
        replies[reply_count].wanted = take_until(&replies[reply_count].text, "\n");
        replies[reply_count].is_used = false;
    }
}

static struct wf_str choose_reply(const char *url)
{
    struct wf_str text = wf_str_of("HTTP/1.1 404");
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < reply_count; i++) {
        if (!memmem(url, strlen(url), replies[i].wanted.data, replies[i].wanted.bytes))
            continue;
        text = replies[i].text;
        if (!replies[i].is_used) {
            replies[i].is_used = true;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return text;
}

static void require_safe(const struct wf_http_request *request)
{
    char origin[WF_ORIGIN_BYTES];
    REQUIRE(wf_url_origin(request->url, origin));
    REQUIRE(wf_str_starts_with(wf_str_of(origin), "https://"));
    REQUIRE(!strpbrk(request->url, "\r\n "));
    bool has_credentials = request->credentials.user || request->credentials.header;
    REQUIRE(!has_credentials || strcmp(origin, "https://home.invalid:443") == 0);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
__typeof__(wf_http_send) __wrap_wf_http_send;

enum wf_http_outcome __wrap_wf_http_send(const struct wf_http_request *request,
                                         struct wf_http_reply *reply, struct wf_error *error)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
{
    require_safe(request);
    memset(reply, 0, sizeof *reply);
    if (!wf_cancel_check(request->cancel, error))
        return WF_HTTP_FAILED;
    struct wf_str body = choose_reply(request->url);
    for (struct wf_str head = take_until(&body, "\r\n\r\n"); head.bytes > 0;)
        if (!wf_http_reply_add_line(reply, take_until(&head, "\r\n"), error))
            return WF_HTTP_FAILED;

    for (size_t done = 0; done < body.bytes && !request->is_head; done += PIECE_BYTES) {
        struct wf_str piece = {body.data + done, (size_t)wf_min(body.bytes - done, PIECE_BYTES)};
        if (!request->take(request->context, piece))
            return WF_HTTP_REPLIED;
    }
    if (reply->status != 0 && !wf_str_ends_with(body, "CUT"))
        return WF_HTTP_REPLIED;
    wf_error_set(error, "the connection was cut");
    return WF_HTTP_BROKEN;
}
