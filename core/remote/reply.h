/* What a server's reply says of itself. All of it is untrusted, and none of it is printed as is. */
#ifndef WF_REMOTE_REPLY_H
#define WF_REMOTE_REPLY_H

#include "core/remote/url.h"

#define WF_UNKNOWN_BYTES UINT64_MAX
#define WF_FIELD_BYTES 256

/* A zeroed one is empty. Each field holds a header's value, cut to fit. */
struct wf_http_reply {
    unsigned status;
    size_t header_bytes;
    bool is_encoded;

    char content_length[WF_FIELD_BYTES];
    char content_range[WF_FIELD_BYTES];
    char content_type[WF_FIELD_BYTES];
    char etag[WF_FIELD_BYTES];
    char last_modified[WF_FIELD_BYTES];
    char retry_after[WF_FIELD_BYTES];
    char rate_limit[WF_FIELD_BYTES];
    char hub_error[WF_FIELD_BYTES];
    char hub_message[WF_FIELD_BYTES];
    char hub_etag[WF_FIELD_BYTES];
    char bucket_region[WF_FIELD_BYTES];
    char location[WF_URL_BYTES + 1];

    char excerpt[2 * WF_KIB]; /* the start of the body, unless the status is one of success */
};

/* Takes one line of the head. A status line starts anew. Fails past the limit of a head. */
bool wf_http_reply_add_line(struct wf_http_reply *reply, struct wf_str line,
                            struct wf_error *error);

static inline bool wf_http_reply_is_success(const struct wf_http_reply *reply)
{
    return reply->status == 200 || reply->status == 206;
}

bool wf_http_reply_is_redirect(const struct wf_http_reply *reply);

/* Whether the same request may well succeed later. */
bool wf_http_reply_is_transient(const struct wf_http_reply *reply);

/* How long the server asks us to wait; 0 if it does not say. */
uint64_t wf_http_reply_wait_seconds(const struct wf_http_reply *reply);

/* The part of a file that a body holds. */
struct wf_http_part {
    uint64_t offset;
    uint64_t bytes; /* this and the next are WF_UNKNOWN_BYTES for a 200 that does not say */
    uint64_t file_bytes;
};

/* For a success. Fails if the head contradicts itself, or the body is not the file's own bytes. */
bool wf_http_reply_part(const struct wf_http_reply *reply, struct wf_http_part *part,
                        struct wf_error *error);

/* Whether a body that starts so is HTML, such as a login page. */
bool wf_http_reply_is_page(const struct wf_http_reply *reply, struct wf_str body);

#endif
