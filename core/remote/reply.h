/* Parses the headers of a server's reply. They are untrusted, and never printed as they are. */
#ifndef WF_REMOTE_REPLY_H
#define WF_REMOTE_REPLY_H

#include "core/remote/url.h"

#define WF_UNKNOWN_BYTES UINT64_MAX
#define WF_FIELD_BYTES 256

/* A zeroed one is empty. A header's value that does not fit its field ends in its hash. */
struct wf_http_reply {
    unsigned status;
    size_t header_bytes;
    bool is_encoded;
    bool is_from_proxy; /* A proxy has refused the request. */
    bool has_weak_etag;

    char content_length[WF_FIELD_BYTES];
    char content_range[WF_FIELD_BYTES];
    char content_type[WF_FIELD_BYTES];
    char etag[WF_FIELD_BYTES]; /* without its "W/" */
    char last_modified[WF_FIELD_BYTES];
    char retry_after[WF_FIELD_BYTES];
    char rate_limit[WF_FIELD_BYTES];
    char hub_error[WF_FIELD_BYTES];
    char hub_message[WF_FIELD_BYTES];
    char hub_etag[WF_FIELD_BYTES];
    char bucket_region[WF_FIELD_BYTES];
    char location[WF_URL_BYTES + 1];
    char next_page[WF_URL_BYTES + 1];

    char excerpt[2 * WF_KIB]; /* the start of the body of an error or a redirect */
};

/* Takes one header line. A status line resets the reply. Fails if the headers are too long. */
bool wf_http_reply_add_line(struct wf_http_reply *reply, struct wf_str line,
                            struct wf_error *error);

static inline bool wf_http_reply_is_success(const struct wf_http_reply *reply)
{
    return reply->status == 200 || reply->status == 206;
}

bool wf_http_reply_is_redirect(const struct wf_http_reply *reply);

/* Returns whether the same request may succeed later. */
bool wf_http_status_is_transient(unsigned status);

/* Returns how long the server asks us to wait, or 0 if it does not say. */
uint64_t wf_http_reply_wait_seconds(const struct wf_http_reply *reply);

/* The part of a file that a body holds. */
struct wf_http_part {
    uint64_t offset;
    uint64_t bytes; /* This and `file_bytes` are WF_UNKNOWN_BYTES for a 200 with no length. */
    uint64_t file_bytes;
};

/* Parses a successful reply's range. Fails if its headers disagree, or its body is compressed. */
bool wf_http_reply_part(const struct wf_http_reply *reply, struct wf_http_part *part,
                        struct wf_error *error);

/* Returns whether a body that starts like this is HTML, such as a login page. */
bool wf_http_reply_is_page(const struct wf_http_reply *reply, struct wf_str body);

#endif
