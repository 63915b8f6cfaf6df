/*
 * A store finds and opens the files of one model. Every path that the model names goes to the store
 * of the path that the user gave, so a name in an index cannot reach another server or the disk.
 */
#ifndef WF_STORE_H
#define WF_STORE_H

#include "core/base/buffer.h"
#include "core/io/source.h"

enum wf_path_kind {
    WF_PATH_MISSING, /* It is certainly absent, or is a dangling link. */
    WF_PATH_FILE,
    WF_PATH_FOLDER,
    WF_PATH_OTHER, /* It is a device, say, or is inaccessible. Opening it gives the reason. */
};

struct wf_store;

/* The errors of these operations name the path. */
struct wf_store_ops {
    /* Fails if it cannot tell, since a timeout does not mean that a file is missing. */
    bool (*stat)(struct wf_store *store, const char *path, enum wf_path_kind *kind,
                 struct wf_error *error);
    /* Appends the names in a folder, in any order, each ended by NUL. */
    bool (*list)(struct wf_store *store, const char *folder, struct wf_buffer *names,
                 struct wf_error *error);
    /* Leaves the source's `store` NULL, unless the file comes from another store. */
    struct wf_source *(*open)(struct wf_store *store, const char *path, struct wf_error *error);
    /* Like `open`, with no request if a listing or else `bytes` tells the size. May be NULL. */
    struct wf_source *(*open_unasked)(struct wf_store *store, const char *path, uint64_t bytes,
                                      struct wf_error *error);

    /*
     * Looks up several files in parallel, before they are opened. If it returns true, threads may
     * open those files at once. If not, `stat` or `open` will tell why. It is NULL in a local
     * store.
     */
    bool (*expect)(struct wf_store *store, const char *const *paths, size_t count);
    /*
     * Returns a warning about the files that were opened, or NULL. The operation may be NULL too.
     */
    const char *(*warning)(const struct wf_store *store);

    /* Like readlink and realpath, into PATH_MAX bytes. Both are NULL in a store without links. */
    bool (*read_link)(const char *path, char *target);
    bool (*resolve)(const char *path, char *real, struct wf_error *error);

    void (*close)(struct wf_store *store);
};

/* Each kind of store has a struct that begins with this one. */
struct wf_store {
    const struct wf_store_ops *ops;
    const char *start;    /* the path that the user named, without any login or query */
    bool is_one_file;     /* No other file can be reached beside `start`. */
    unsigned connections; /* 0 in a local store */
    bool guesses_names;   /* it cannot list a folder, and only asks for the usual names */
    bool follows_links;   /* also out of the model's folder: see bounds.h */

    atomic_uint users;                       /* references: the opener's, and one for each source */
    const struct wf_source *_Atomic changed; /* the first source that was found changed, or NULL */
};

/* The parts of a context that stores use. They outlive every store. */
struct wf_store_runtime {
    struct wf_watcher *watcher;
    struct wf_remote *remote;
    void (*on_local_file)(const struct stat *status); /* NULL, or told of each one that is opened */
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

/* The same for a file that will probably not be read, which is then not worth a request. */
struct wf_source *wf_store_open_spare_file(struct wf_store *store, const char *path,
                                           struct wf_error *error);

/* The same, where an index gives its size. If that is wrong or it is missing, its reads fail. */
struct wf_source *wf_store_open_presumed_file(struct wf_store *store, const char *path,
                                              uint64_t bytes, struct wf_error *error);

/* `target` has room for PATH_MAX bytes. Returns false if the path is not a link. */
bool wf_store_read_link(const struct wf_store *store, const char *path, char *target);

/*
 * Returns whether the error concerns one file and retrying cannot help, so that an optional file
 * may be skipped. Errors that are transient or concern the whole store, such as HTTP 403, have code
 * EIO.
 */
bool wf_error_is_permanent(const struct wf_error *error);

#endif
