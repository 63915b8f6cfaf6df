/* The files and folders of a site, by their names below its root. The root's own is empty. */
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
    struct wf_site_entry *first_child; /* these two in a site with a listing */
    struct wf_site_entry *sibling;

    /* Once it is wanted, it has a local copy or a file. That is then pinned, or has a failure. */
    const char *copy;
    struct wf_remote_file *file;
    struct wf_site_entry *previous_file;
    bool is_in_batch; /* of files that are being pinned in parallel */
    struct wf_error *failure;
};

/* Zeroed at first. */
struct wf_entries {
    struct wf_map by_name;
    struct wf_arena arena;
};

/* Drops empty and "." steps. False for a name that goes up, or that no disk could hold. */
bool wf_entries_normalize(struct wf_str rest, char room[PATH_MAX], struct wf_str *name);

/* The name is copied. */
struct wf_site_entry *wf_entries_add(struct wf_entries *entries, struct wf_str name,
                                     enum wf_path_kind kind, struct wf_error *error);

/* Adds a file of a listing, and its folders below the root. One with an odd name is left out. */
bool wf_entries_add_listed(struct wf_entries *entries, struct wf_str name, uint64_t bytes,
                           bool is_hub_link, struct wf_error *error);

/* Its name within its folder. NUL follows it, except in a folder of a listing. */
struct wf_str wf_site_entry_last_step(const struct wf_site_entry *entry);

void wf_entries_free(struct wf_entries *entries);

#endif
