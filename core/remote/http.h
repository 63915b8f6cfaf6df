/* Sends one request, on a connection that is kept for the next. Any thread may call. */
#ifndef WF_HTTP_H
#define WF_HTTP_H

#include "core/base/thread.h"
#include "core/remote/reply.h"

/* Unused fields are NULL. */
struct wf_credentials {
    const char *user;
    const char *password;
    const char *header;  /* a whole header line, such as that of a bearer token */
    const char *signing; /* for CURLOPT_AWS_SIGV4, with the user and password as keys */
};

struct wf_http_request {
    struct wf_transfers *transfers;
    const char *url;
    bool is_head;
    uint64_t offset;
    uint64_t bytes; /* If it is 0, no range is requested. */
    struct wf_credentials credentials;
    const char *ca_file; /* At most one of these two is set. The default is the system's. */
    const char *ca_folder;
    const char *proxy; /* as wf_proxies_choose gives it */

    /* Receives the body in chunks, after the headers. Returning false ends it without an error. */
    bool (*take)(void *context, struct wf_str chunk);
    void *context;
    const struct wf_cancel *cancel;
};

enum wf_http_outcome {
    WF_HTTP_REPLIED,     /* with any status */
    WF_HTTP_BROKEN,      /* The connection was lost. */
    WF_HTTP_UNREACHABLE, /* No connection could be made. */
    WF_HTTP_FAILED,      /* Retrying cannot help, or the request was cancelled. */
};

/* This follows no redirect, and has no timeout other than `cancel`. */
enum wf_http_outcome wf_http_send(const struct wf_http_request *request,
                                  struct wf_http_reply *reply, struct wf_error *error);

#endif
