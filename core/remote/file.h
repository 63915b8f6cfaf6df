/*
 * A file on a server. Its first reply *pins* it: that fixes its size and version. Every later reply
 * is checked against those before any of its bytes are used.
 */
#ifndef WF_REMOTE_FILE_H
#define WF_REMOTE_FILE_H

#include "core/remote/client.h"

/* The first request asks for this much, which is enough for most headers and side files. */
#define WF_FIRST_BYTES (128 * WF_KIB)

struct wf_version {
    char etag[WF_FIELD_BYTES];
    char date[WF_FIELD_BYTES];
    bool is_weak;
};

struct wf_remote_file {
    struct wf_client *client;
    const char *url;
    uint64_t bytes;   /* WF_UNKNOWN_BYTES until a listing or a reply gives the size */
    bool is_hub_link; /* The URL only redirects, and is requested with HEAD. */

    bool is_pinned;
    bool is_presumed;   /* An index gave its size, and no request was made to pin it. */
    bool lacks_version; /* The reply that pinned it had neither an ETag nor a date. */
    time_t modified;    /* 0 if the server does not say */
    atomic_bool has_changed;

    pthread_mutex_t lock; /* It guards the remaining fields. */
    pthread_cond_t renewed;
    struct wf_version version; /* empty until a reply has one */
    char hub_etag[WF_FIELD_BYTES];
    char *link; /* where the URL redirects to, if it does */
    unsigned link_number;
    bool is_renewing;
};

void wf_remote_file_init(struct wf_remote_file *file, struct wf_client *client, const char *url);
void wf_remote_file_destroy(struct wf_remote_file *file);

/* A sink receives the bytes of a range in order. */
struct wf_sink {
    void (*take)(void *context, uint64_t offset, struct wf_str chunk);
    void *context;
};

/*
 * Fetches a range, or as much of it as the file has. The first call that succeeds pins the file,
 * and from then on threads may call at once. Before that, ENOENT means that the file is missing.
 */
bool wf_remote_file_fetch(struct wf_remote_file *file, uint64_t offset, uint64_t bytes,
                          struct wf_sink sink, const struct wf_cancel *cancel,
                          struct wf_error *error);

#endif
