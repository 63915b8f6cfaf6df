#include "core/remote/http.h"

#include "core/remote/transfers.h"

#include <inttypes.h>
#include <stdio.h>

/* S3 requires this header in the signature, and libcurl adds it only from 8.0 on. */
#define EMPTY_BODY_HEADER                                                                          \
    "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

/* CURLOPT_QUICK_EXIT, which the headers have only from 7.87 on. */
#define QUICK_EXIT_OPTION ((CURLoption)322)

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
    if (transfer->has_body) { /* A trailer is counted, but may not replace a header. */
        transfer->reply->header_bytes += line.bytes;
        line.bytes = 0;
    }
    transfer->has_failed = !wf_http_reply_add_line(transfer->reply, line, transfer->error);
    return transfer->has_failed ? 0 : bytes;
}

static size_t take_chunk(char *data, size_t one, size_t bytes, void *context)
{
    struct transfer *transfer = context;
    const struct wf_http_request *request = transfer->request;
    transfer->has_body = true;
    transfer->has_hung_up = !request->take(request->context, (struct wf_str){data, one * bytes});
    return transfer->has_hung_up ? 0 : bytes;
}

static struct curl_slist *list_headers(const struct wf_http_request *request)
{
    /* The range is a plain header, because a signature would not cover CURLOPT_RANGE. */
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
        {CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1}, /* HTTP/2 would use a single connection. */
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
        {CURLOPT_PROXY, request->proxy},
        {CURLOPT_CAINFO, request->ca_file},
        {CURLOPT_CAPATH, request->ca_folder},
        {CURLOPT_HEADERDATA, transfer},
        {CURLOPT_WRITEDATA, transfer},
    };
    /* libcurl caches the parsed file of certificates only if no folder of them is set. */
    if (request->ca_file || wf_curl.version_info(CURLVERSION_NOW)->cainfo)
        wf_curl.easy_setopt(easy, request->ca_folder ? CURLOPT_CAINFO : CURLOPT_CAPATH, NULL);

    /* Without this, ending a transfer waits for its DNS lookup, and holds up all the others. */
    wf_curl.easy_setopt(easy, QUICK_EXIT_OPTION, 1L);

    CURLcode code = wf_curl.easy_setopt(easy, CURLOPT_HEADERFUNCTION, take_line);
    if (code == CURLE_OK)
        code = wf_curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, take_chunk);
    for (size_t i = 0; code == CURLE_OK && i < WF_COUNT(numbers); i++)
        code = wf_curl.easy_setopt(easy, numbers[i].option, numbers[i].value);
    for (size_t i = 0; code == CURLE_OK && i < WF_COUNT(pointers); i++)
        if (pointers[i].value)
            code = wf_curl.easy_setopt(easy, pointers[i].option, pointers[i].value);
    return code;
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

static enum wf_http_outcome explain_proxy(unsigned status, struct wf_http_reply *reply,
                                          struct wf_error *error)
{
    reply->is_from_proxy = true;
    if (status == 407)
        wf_error_set(error, "the proxy wants a valid login (HTTP 407); write USER:PASSWORD@ before "
                            "its host in https_proxy or http_proxy");
    else
        wf_error_set(error,
                     "the proxy refuses to connect (HTTP %u); check https_proxy and no_proxy",
                     status);
    return wf_http_status_is_transient(status) ? WF_HTTP_BROKEN : WF_HTTP_FAILED;
}

enum wf_http_outcome wf_http_send(const struct wf_http_request *request,
                                  struct wf_http_reply *reply, struct wf_error *error)
{
    memset(reply, 0, sizeof *reply);
    struct transfer transfer = {.request = request, .reply = reply, .error = error};
    struct curl_slist *headers = list_headers(request);
    CURL *easy = wf_curl.easy_init();
    CURLcode code = headers && easy ? configure(easy, &transfer, headers) : CURLE_OUT_OF_MEMORY;
    bool ok = code != CURLE_OK ||
              wf_transfers_run(request->transfers, easy, request->cancel, &code, error);
    long tunnel_status = 0;
    if (easy)
        wf_curl.easy_getinfo(easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    wf_curl.easy_cleanup(easy);
    wf_curl.slist_free_all(headers);

    if (!ok || transfer.has_failed)
        return WF_HTTP_FAILED;
    if (tunnel_status >= 300 || reply->status == 407)
        return explain_proxy(tunnel_status >= 300 ? (unsigned)tunnel_status : 407, reply, error);
    if (code == CURLE_OK || transfer.has_hung_up)
        return WF_HTTP_REPLIED;
    return explain(code, request->url, error);
}
