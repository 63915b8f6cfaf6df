#include "core/remote/http.h"

#include "core/remote/libcurl.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* S3 wants this signed, and libcurl adds it only from 8.0 on. */
#define EMPTY_BODY_HEADER                                                                          \
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

/* The multi handle keeps the sockets, and lets us ask about cancelling while we wait. */
struct connection {
    CURLM *multi;
    CURL *easy;
    struct connection *next;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    struct connection *idle; /* the last used first */
    unsigned busy;
    unsigned limit;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .limit = 1};

static void free_connection(struct connection *connection)
{
    wf_curl.easy_cleanup(connection->easy);
    wf_curl.multi_cleanup(connection->multi);
    free(connection);
}

static struct connection *new_connection(void)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return NULL;
    *connection = (struct connection){wf_curl.multi_init(), wf_curl.easy_init(), NULL};
    if (connection->multi && connection->easy)
        return connection;
    free_connection(connection);
    return NULL;
}

static struct connection *borrow(const struct wf_cancel *cancel, struct wf_error *error)
{
    bool ok = true;
    pthread_mutex_lock(&pool.lock);
    while (ok && pool.busy >= pool.limit)
        ok = wf_cancel_wait(cancel, &pool.returned, &pool.lock, error);
    struct connection *connection = NULL;
    if (ok)
        connection = pool.idle ? pool.idle : new_connection();
    if (connection) {
        pool.idle = connection->next;
        pool.busy++;
    } else if (ok) {
        wf_error_set_memory(error);
    }
    pthread_mutex_unlock(&pool.lock);
    return connection;
}

static void give_back(struct connection *connection)
{
    wf_curl.easy_reset(connection->easy);
    pthread_mutex_lock(&pool.lock);
    connection->next = pool.idle;
    pool.idle = connection;
    pool.busy--;
    pthread_cond_signal(&pool.returned);
    pthread_mutex_unlock(&pool.lock);
}

void wf_http_set_limit(unsigned connections)
{
    pthread_mutex_lock(&pool.lock);
    pool.limit = connections;
    pthread_mutex_unlock(&pool.lock);
}

void wf_http_hang_up(void)
{
    for (struct connection *next; pool.idle; pool.idle = next) {
        next = pool.idle->next;
        free_connection(pool.idle);
    }
}

struct transfer {
    const struct wf_http_request *request;
    struct wf_http_reply *reply;
    struct wf_error *error;
    bool has_body;
    bool has_failed;
    bool has_hung_up;
};

static size_t take_line(char *data, size_t one, size_t bytes, void *context)
{
    struct transfer *transfer = context;
    struct wf_str line = {data, one * bytes};
    if (transfer->has_body) { /* a trailer, which may not change what the head said */
        transfer->reply->header_bytes += line.bytes;
        line.bytes = 0;
    }
    transfer->has_failed = !wf_http_reply_add_line(transfer->reply, line, transfer->error);
    return transfer->has_failed ? 0 : bytes;
}

static size_t take_piece(char *data, size_t one, size_t bytes, void *context)
{
    struct transfer *transfer = context;
    const struct wf_http_request *request = transfer->request;
    transfer->has_body = true;
    transfer->has_hung_up = !request->take(request->context, (struct wf_str){data, one * bytes});
    return transfer->has_hung_up ? 0 : bytes;
}

static struct curl_slist *list_headers(const struct wf_http_request *request)
{
    /* Not CURLOPT_RANGE, so that a signature covers it. */
    char range[64];
    (void)snprintf(range, sizeof range, "Range: bytes=%" PRIu64 "-%" PRIu64, request->offset,
                   request->offset + request->bytes - 1);
    const char *lines[] = {"Accept-Encoding: identity", request->bytes ? range : NULL,
                           request->credentials.header,
                           request->credentials.signing ? EMPTY_BODY_HEADER : NULL};
    struct curl_slist *list = NULL;
    for (size_t i = 0; i < WF_COUNT(lines); i++) {
        struct curl_slist *longer = lines[i] ? wf_curl.slist_append(list, lines[i]) : list;
        if (!longer) {
            wf_curl.slist_free_all(list);
            return NULL;
        }
        list = longer;
    }
    return list;
}

static CURLcode configure(CURL *easy, struct transfer *transfer, const struct curl_slist *headers)
{
    const struct wf_http_request *request = transfer->request;
    const struct {
        CURLoption option;
        long value;
    } numbers[] = {
        {CURLOPT_NOBODY, request->is_head},
        {CURLOPT_NOSIGNAL, 1},
        {CURLOPT_PATH_AS_IS, 1},
        {CURLOPT_SUPPRESS_CONNECT_HEADERS, 1},
        {CURLOPT_TCP_KEEPALIVE, 1},
        {CURLOPT_BUFFERSIZE, 128 * WF_KIB},
        {CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1}, /* each has a connection to itself anyway */
    };
    const struct {
        CURLoption option;
        const void *value;
    } pointers[] = {
        {CURLOPT_URL, request->url},
        {CURLOPT_USERAGENT, "weightfs/" WF_VERSION},
        {CURLOPT_HTTPHEADER, headers},
        {CURLOPT_USERNAME, request->credentials.user},
        {CURLOPT_PASSWORD, request->credentials.password},
        {CURLOPT_AWS_SIGV4, request->credentials.signing},
        {CURLOPT_CAINFO, request->ca_file},
        {CURLOPT_CAPATH, request->ca_folder},
        {CURLOPT_HEADERDATA, transfer},
        {CURLOPT_WRITEDATA, transfer},
    };
    CURLcode code = wf_curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_line);
    if (code == CURLE_OK)
        code = wf_curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_piece);
    for (size_t i = 0; code == CURLE_OK && i < WF_COUNT(numbers); i++)
        code = wf_curl.easy_setopt(easy, numbers[i].option, numbers[i].value);
    for (size_t i = 0; code == CURLE_OK && i < WF_COUNT(pointers); i++)
        if (pointers[i].value)
            code = wf_curl.easy_setopt(easy, pointers[i].option, pointers[i].value);
    return code;
}

static CURLcode perform(const struct connection *connection, struct transfer *transfer)
{
    CURLM *multi = connection->multi;
    CURLMcode code = wf_curl.multi_add_handle(multi, connection->easy);
    int running = 1;
    while (code == CURLM_OK && !transfer->has_failed) {
        code = wf_curl.multi_perform(multi, &running);
        if (code != CURLM_OK || !running)
            break;
        code = wf_curl.multi_poll(multi, NULL, 0, WF_TICK / WF_MILLISECOND, NULL);
        transfer->has_failed = !wf_cancel_check(transfer->request->cancel, transfer->error);
    }
    const CURLMsg *message = wf_curl.multi_info_read(multi, &running);
    CURLcode result = message ? message->data.result : CURLE_OUT_OF_MEMORY;
    wf_curl.multi_remove_handle(multi, connection->easy);
    return result;
}

/* libcurl's detailed messages are not used, since they may quote a URL or a proxy's password. */
static enum wf_http_outcome explain(CURLcode code, const char *url, struct wf_error *error)
{
    char origin[WF_ORIGIN_BYTES] = "";
    wf_url_origin(url, origin);
    wf_error_set(error, "no reply from %s: %s", origin, wf_curl.easy_strerror(code));
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        wf_error_set(error,
                     "the certificate of %s cannot be verified; if you trust its issuer, name "
                     "the issuer's certificate in CURL_CA_BUNDLE",
                     origin);
        return WF_HTTP_FAILED;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_SSL_CONNECT_ERROR:
        return WF_HTTP_UNREACHABLE;
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_OPERATION_TIMEDOUT:
        wf_error_set(error, "the connection to %s was cut", origin);
        return WF_HTTP_BROKEN;
    default:
        return WF_HTTP_FAILED;
    }
}

enum wf_http_outcome wf_http_send(const struct wf_http_request *request,
                                  struct wf_http_reply *reply, struct wf_error *error)
{
    memset(reply, 0, sizeof *reply);
    struct connection *connection = borrow(request->cancel, error);
    if (!connection)
        return WF_HTTP_FAILED;
    struct transfer transfer = {.request = request, .reply = reply, .error = error};
    struct curl_slist *headers = list_headers(request);
    CURLcode code = headers ? configure(connection->easy, &transfer, headers) : CURLE_OUT_OF_MEMORY;
    if (code == CURLE_OK)
        code = perform(connection, &transfer);
    give_back(connection);
    wf_curl.slist_free_all(headers);

    if (transfer.has_failed)
        return WF_HTTP_FAILED;
    if (code == CURLE_OK || transfer.has_hung_up)
        return WF_HTTP_REPLIED;
    return explain(code, request->url, error);
}
