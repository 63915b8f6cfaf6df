/* An *exchange* is a request with its redirects and retries, which gives up after a timeout. */
#ifndef WF_CLIENT_H
#define WF_CLIENT_H

#include "core/base/buffer.h"
#include "core/remote/http.h"
#include "core/remote/proxies.h"

#include <stdatomic.h>

/* A client holds what the requests of one store share. */
struct wf_client {
    struct wf_transfers *transfers;
    struct wf_traffic *traffic;
    char origin[WF_ORIGIN_BYTES]; /* the only origin that gets the credentials */
    struct wf_credentials credentials;
    const char *token_file; /* If it is set, each request takes its bearer token from there. */
    struct wf_proxies proxies;
    const char *ca_file;
    const char *ca_folder;
    uint64_t timeout; /* in nanoseconds */

    /* Sets a service's own error for a reply and returns true, or returns false. May be NULL. */
    bool (*explain)(const struct wf_client *client, const struct wf_http_reply *reply,
                    struct wf_error *error);

    atomic_bool was_reached; /* Until it is set, an unreachable server is not retried. */
    struct wf_plan *plan;    /* The prefetcher owns it, and guards it with its lock. */
};

/* The caller sets the first three groups of fields, and zeroes the others. */
struct wf_exchange {
    struct wf_client *client;
    const struct wf_cancel *cancel;
    char url[WF_URL_BYTES]; /* Each redirect updates it. */
    bool is_head;
    bool stays_at_origin; /* Stop at a redirect that leaves the client's origin. */
    bool tries_once;

    /* The part of the range that is still wanted. If `bytes` is 0, no range is requested. */
    uint64_t offset;
    uint64_t bytes;

    /*
     * For each successful reply, `begin` sees the headers and the first chunk, `take` sees every
     * chunk, and the optional `end` follows a complete body. They shorten the range, and what is
     * left of it is requested again. If `take` is NULL, the body is not read.
     */
    bool (*begin)(struct wf_exchange *exchange, struct wf_str chunk, struct wf_error *error);
    bool (*take)(struct wf_exchange *exchange, struct wf_str chunk, struct wf_error *error);
    bool (*end)(struct wf_exchange *exchange, struct wf_error *error);
    void *context;

    struct wf_http_reply reply; /* the last one */
    uint64_t deadline;
    uint64_t pause; /* before the next retry */
    uint64_t progress_mark;
};

/*
 * Succeeds once there is a final reply, whatever its status. An exchange may be run again with
 * another URL, within the same timeout.
 */
bool wf_exchange_run(struct wf_exchange *exchange, struct wf_error *error);

/* `take` reports its position in the body with this. Enough progress extends the deadline. */
void wf_exchange_progress(struct wf_exchange *exchange, uint64_t position);

/* Waits before a retry, or fails if there is no time left. `error` holds the last failure. */
bool wf_exchange_back_off(struct wf_exchange *exchange, struct wf_error *error);

/* Fails with an error that explains the last status. Its code is ENOENT for a 404, and else EIO. */
bool wf_exchange_fail_for_status(const struct wf_exchange *exchange, struct wf_error *error);

/* Runs an exchange for a whole document, such as a listing. Fails unless the status is 200. */
bool wf_exchange_get(struct wf_exchange *exchange, struct wf_buffer *body, struct wf_error *error);

#endif
