/*
 * Where the files of one model lie. Every path that a model leads to goes to the store of the path
 * that the user gave, so a name in an index cannot reach another place.
 */
#ifndef WF_STORE_H
#define WF_STORE_H

#include "core/base/buffer.h"
#include "core/io/source.h"

enum wf_path_kind {
    WF_PATH_MISSING, /* for certain; so is a link to nothing */
    WF_PATH_FILE,
    WF_PATH_FOLDER,
    WF_PATH_OTHER, /* a device, say, or a path that we may not look at: opening it tells */
};

struct wf_store;

/* Their errors name the path. */
struct wf_store_ops {
    /* Fails where it cannot tell: a timeout does not mean that a file is missing. */
    bool (*stat)(struct wf_store *store, const char *path, enum wf_path_kind *kind,
                 struct wf_error *error);
    /* Appends the names in a folder, in any order, each ended by NUL. */
    bool (*list)(struct wf_store *store, const char *folder, struct wf_buffer *names,
                 struct wf_error *error);
    /* Leaves the source's `store` NULL, unless it hands on the file of another store. */
    struct wf_source *(*open)(struct wf_store *store, const char *path, struct wf_error *error);

    /*
     * NULL in a local store. Asks about files that are soon to be opened, all at once. If it
     * returns true, threads may open those files side by side. If not, `stat` or `open` will tell
     * why.
     */
    bool (*expect)(struct wf_store *store, const char *const *paths, size_t count);
    /* A warning about the files that were opened, or NULL. May be NULL. */
    const char *(*warning)(const struct wf_store *store);

    /*
     * NULL in a store without links. Each writes up to PATH_MAX bytes: the target of a link, or
     * false for anything else; and the absolute path with no link in it.
     */
    bool (*read_link)(const char *path, char *target);
    bool (*resolve)(const char *path, char *real, struct wf_error *error);

    void (*close)(struct wf_store *store);
};

/* It begins the struct of each kind of store. */
struct wf_store {
    const struct wf_store_ops *ops;
    const char *start;    /* what the user named, as a path of this store with no secret in it */
    bool is_one_file;     /* nothing can be found beside `start` */
    unsigned connections; /* 0 in a local store */

    atomic_uint users;                       /* whoever opened it, and each source */
    const struct wf_source *_Atomic changed; /* the first that was found so */
};

/* The parts of a context that stores use. They outlive every store. */
struct wf_store_runtime {
    struct wf_watcher *watcher;
    struct wf_remote *remote;
};

/* Opens the store for a path or URL that the user gave. core/open/stores.c lists these functions.
 */
typedef struct wf_store *wf_store_opener(const char *path, const struct wf_store_runtime *runtime,
                                         struct wf_error *error);

/* The runtime may be NULL, if no file of the store is going to be watched. */
wf_store_opener wf_local_store_open;

/* Takes NULL. The store lasts until its sources are closed too. */
void wf_store_close(struct wf_store *store);

struct wf_source *wf_store_open_file(struct wf_store *store, const char *path,
                                     struct wf_error *error);

/* `target` has room for PATH_MAX bytes. False if the path is no link. */
bool wf_store_read_link(const struct wf_store *store, const char *path, char *target);

/*
 * Whether the error is about one file and will last, so that a file which a model can do without
 * may be passed over. A store gives EIO for what may pass or concerns it all, such as an HTTP 403.
 */
bool wf_error_is_permanent(const struct wf_error *error);

#endif
