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
    /* Sets all of the source but `store`. */
    struct wf_source *(*open)(struct wf_store *store, const char *path, struct wf_error *error);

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
    atomic_uint users;                       /* whoever opened it, and each source */
    const struct wf_source *_Atomic changed; /* the first that was found so */
};

/* Starts no thread and keeps no connection, since the process may still fork. */
typedef struct wf_store *wf_store_opener(const char *path, struct wf_error *error);

/* A new store for a path or URL that a user gave, by the table in stores.c. */
wf_store_opener wf_store_open;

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
bool wf_error_is_lasting(const struct wf_error *error);

#endif
