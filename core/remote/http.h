/* One request and its reply, on a connection that is kept for the next. Any thread may call. */
#ifndef WF_HTTP_H
#define WF_HTTP_H

#include "core/base/thread.h"
#include "core/remote/reply.h"

/* What is not used is NULL. */
struct wf_credentials {
    const char *user;
    const char *password;
    const char *header;  /* a whole line, such as a token's */
    const char *signing; /* for CURLOPT_AWS_SIGV4, with the user and password as keys */
};

struct wf_http_request {
    struct wf_transfers *transfers;
    const char *url;
    bool is_head;
    uint64_t offset;
    uint64_t bytes; /* 0 asks for no range */
    struct wf_credentials credentials;
    const char *ca_file; /* at most one of these two; else the system's */
    const char *ca_folder;

    /* Gets the body chunk by chunk, once the head is in. False hangs up, which is no failure. */
    bool (*take)(void *context, struct wf_str chunk);
    void *context;
    const struct wf_cancel *cancel;
};

enum wf_http_outcome {
    WF_HTTP_REPLIED,     /* with any status */
    WF_HTTP_BROKEN,      /* the connection was lost */
    WF_HTTP_UNREACHABLE, /* there was none */
    WF_HTTP_FAILED,      /* in a way that will last, or cancelled */
};

/* Follows no redirect, and waits for as long as `cancel` lets it. */
enum wf_http_outcome wf_http_send(const struct wf_http_request *request,
                                  struct wf_http_reply *reply, struct wf_error *error);

#endif
