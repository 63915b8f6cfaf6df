/*
 * A *site* is a folder on a server, as a store. web.c, s3.c and hub.c are its *openers*: they say
 * where it is, and give the credentials.
 *
 * Each path is `root`, a slash and a name, and its URL is `url`, a slash and that name encoded. So
 * whatever a listing or an index says, no request leaves the folder. A site either has a listing of
 * all its files, or else finds out by requesting each.
 *
 * Another service that speaks HTTP is an opener like web.c, and a row in core/open/stores.c.
 */
#ifndef WF_SITE_H
#define WF_SITE_H

#include "core/remote/entries.h"
#include "core/remote/environment.h"
#include "core/remote/file.h"

struct wf_site {
    struct wf_store store;
    struct wf_client client;
    struct wf_arena arena;
    struct wf_env env; /* for the opener; it allocates from `arena` */

    /* The opener sets these, and `store.start`. A last slash in `root` is part of a "//". */
    const char *root;
    const char *url;
    const char *start_url; /* the start's URL as typed, or NULL to derive it from `url` */
    const char *copies;    /* NULL, or a local folder that may hold the same files */
    bool is_private;       /* It is opened with credentials. */
    bool is_listed;
    bool is_immutable;         /* Its URLs name a commit. */
    const char *warning;       /* NULL, or what the user must know about the site */
    struct wf_entries entries; /* The opener adds those that it knows. */

    /* The remaining fields are private. */
    const struct wf_store_runtime *runtime;
    struct wf_prefetcher *prefetcher;
    struct wf_site_entry *last_file;
    size_t file_count;
    struct wf_store *local; /* the store of `copies` */
};

/* Starts the remote runtime. If it succeeds, the opener must end with wf_site_finish. */
struct wf_site *wf_site_new(const struct wf_store_runtime *runtime, struct wf_error *error);

/* Sets `url`, and with it the one origin that gets the credentials. */
bool wf_site_set_url(struct wf_site *site, const char *url, struct wf_error *error);

/* Returns the store if `ok` and nothing has failed. Else it closes the site, and gives NULL. */
struct wf_store *wf_site_finish(struct wf_site *site, bool ok);

#endif
