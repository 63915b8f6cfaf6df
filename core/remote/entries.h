/* The known files and folders of a site, by their paths from its root. The root's path is "". */
#ifndef WF_REMOTE_ENTRIES_H
#define WF_REMOTE_ENTRIES_H

#include "core/base/arena.h"
#include "core/base/map.h"
#include "core/io/store.h"

#include <limits.h>

struct wf_site_entry {
    struct wf_str name;
    enum wf_path_kind kind; /* WF_PATH_OTHER until it is known */
    uint64_t listed_bytes;
    bool is_hub_link;
    struct wf_site_entry *first_child; /* This and `sibling` are set in a site with a listing. */
    struct wf_site_entry *sibling;

    /* A wanted entry gets a local `copy` or a remote `file`. Pinning the file may set `failure`. */
    const char *copy;
    struct wf_remote_file *file;
    struct wf_site_entry *previous_file;
    bool is_in_batch; /* It is among the files that are being pinned in parallel. */
    struct wf_error *failure;
};

/* A zeroed one is empty. */
struct wf_entries {
    struct wf_map by_name;
    struct wf_arena arena;
};

/* Drops empty and "." components. Fails for "..", and for a path that is too long or too deep. */
bool wf_entries_normalize(struct wf_str rest, char room[PATH_MAX], struct wf_str *name);

/* The name is copied. */
struct wf_site_entry *wf_entries_add(struct wf_entries *entries, struct wf_str name,
                                     enum wf_path_kind kind, struct wf_error *error);

/* Adds a listed file, and the folders above it. A path that is not normalized is left out. */
bool wf_entries_add_listed(struct wf_entries *entries, struct wf_str name, uint64_t bytes,
                           bool is_hub_link, struct wf_error *error);

/* Returns the entry's name within its folder. A NUL follows it, except for a listed folder. */
struct wf_str wf_site_entry_last_step(const struct wf_site_entry *entry);

void wf_entries_free(struct wf_entries *entries);

#endif
