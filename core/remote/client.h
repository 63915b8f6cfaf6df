/* Requests that see it through: they follow redirects, try again, and give up after a timeout. */
#ifndef WF_CLIENT_H
#define WF_CLIENT_H

#include "core/base/buffer.h"
#include "core/remote/http.h"

#include <stdatomic.h>

/* What the requests of one store share. */
struct wf_client {
    struct wf_transfers *transfers;
    struct wf_traffic *traffic;
    char origin[WF_ORIGIN_BYTES]; /* the only one that gets the credentials */
    struct wf_credentials credentials;
    const char *ca_file;
    const char *ca_folder;
    uint64_t timeout; /* in nanoseconds */

    /* Sets the error and returns true, if it knows better than the status does. May be NULL. */
    bool (*explain)(const struct wf_client *client, const struct wf_http_reply *reply,
                    struct wf_error *error);

    atomic_bool was_reached; /* until then, a server that is not there is not waited for */
    struct wf_plan *plan;    /* The prefetcher owns it, and guards it with its lock. */
};

/* The caller sets the first three groups, and leaves the rest zero. */
struct wf_exchange {
    struct wf_client *client;
    const struct wf_cancel *cancel;
    char url[WF_URL_BYTES]; /* follows the redirects */
    bool is_head;
    bool stays_at_origin; /* it ends at a redirect to another origin than the client's */

    /* What is still wanted of a range. With 0 bytes, none is asked for. */
    uint64_t offset;
    uint64_t bytes;

    /*
     * For each reply of success: `begin` sees its head and first chunk, and `take` then every
     * chunk, and `end`, if any, follows a body that was not cut. They shorten the range; what a
     * reply leaves of it is asked for again. With no `take`, the body is not read.
     */
    bool (*begin)(struct wf_exchange *exchange, struct wf_str chunk, struct wf_error *error);
    bool (*take)(struct wf_exchange *exchange, struct wf_str chunk, struct wf_error *error);
    bool (*end)(struct wf_exchange *exchange, struct wf_error *error);

    struct wf_http_reply reply; /* the last one */
    uint64_t deadline;
    uint64_t progress_mark;
};

/*
 * True once there is a reply that asking again would not change, whatever its status. It may be
 * run again with another URL, within the same timeout.
 */
bool wf_exchange_run(struct wf_exchange *exchange, struct wf_error *error);

/* For `take`: says how far the body has come. Only real progress puts the timeout off. */
void wf_exchange_progress(struct wf_exchange *exchange, uint64_t position);

/* Says what a status means, and returns false. The code is ENOENT for a 404, and else EIO. */
bool wf_client_fail_for_status(const struct wf_client *client, const struct wf_http_reply *reply,
                               struct wf_error *error);

/* Replaces `body` by a whole document, such as a listing. Fails unless the status is 200. */
bool wf_client_get(struct wf_client *client, const char *url, struct wf_buffer *body,
                   struct wf_error *error);

#endif
