/*
 * The kinds of file and directory in the tree. A new file is one of these structs, and a row in
 * its directory's list of children.
 *
 * A view is a file in views/ and a row in views/views.c; npy.c is a short example. Its size may not
 * depend on tensor data. One that needs a whole tensor plans a pass (core/analysis/pass.h) and
 * keeps the result (core/analysis/results.h).
 */
#ifndef WF_KIND_H
#define WF_KIND_H

#include "fs/tree/paths.h"
#include "fs/tree/text.h"

enum wf_each {
    WF_ONE,         /* a single entry, about its directory's item */
    WF_EACH_KEY,    /* an entry for each key; its directory has no other child */
    WF_EACH_TENSOR, /* likewise, an entry for each tensor */
    WF_EACH_NAME,   /* likewise, an entry for each name that `name_at` gives */
    WF_EACH_PATH,   /* likewise, an entry for each file among its directory's `paths` */
};

/* Describes what a kind keeps between reads in each tree. Kinds with the same pointer share it. */
struct wf_state {
    size_t bytes;
    /* Sets up the zeroed state. It must not read tensor data or start a thread. May be NULL. */
    bool (*open)(const struct wf_file *file, struct wf_error *error);
    /* Runs when the tree closes, even if `open` failed. No read is under way. May be NULL. */
    void (*close)(void *state);
};

struct wf_kind {
    const char *name; /* for WF_EACH_*, the suffix after the item's name */
    enum wf_each each;
    const char *(*name_at)(uint32_t index); /* in natural order, and then NULL */
    const struct wf_state *state;
    unsigned variant;                           /* tells apart kinds that share their code */
    bool (*exists)(const struct wf_file *file); /* NULL if it always exists */
    /* Makes what `exists` needs, when the directory is entered and not before. May be NULL. */
    bool (*prepare)(const struct wf_file *file, struct wf_error *error);
    /* Whether `prepare` still has to read a side file. NULL if it never does. */
    bool (*prepare_waits)(const struct wf_file *file);
    /* Appends lines for `weightfs info` on what is absent or assumed. May be NULL. */
    void (*explain)(const struct wf_file *file, struct wf_buffer *out);

    /* A directory has these, in natural order and ended by NULL. */
    const struct wf_kind *const *children;
    /*
     * NULL, or all that lies below the directory, fixed once its state is open. The item of a node
     * is an index into them, and the subdirectories are of this same kind.
     */
    const struct wf_paths *(*paths)(const struct wf_file *file);

    /* A file has either `render`, or `size` and `read`. */
    enum wf_cost cost;
    /* Whether its bytes take so long to compute that all cores should work ahead. NULL: never. */
    bool (*is_slow)(const struct wf_file *file);
    wf_render *render;
    bool (*size)(const struct wf_file *file, uint64_t *bytes, struct wf_error *error);
    /* Whether `size` still has to read a side file. NULL if it never does. */
    bool (*size_waits)(const struct wf_file *file);
    /* The range is within the file, and not empty. The function may change `read`. */
    bool (*read)(const struct wf_file *file, struct wf_read *read, struct wf_error *error);
    /* Fails if the file is known to be unreadable. May be NULL. */
    bool (*check)(const struct wf_file *file, const struct wf_decoder *decoder,
                  struct wf_error *error);
    /* Cancels work that was started for future reads, without waiting. May be NULL. */
    void (*leave)(const struct wf_file *file);
};

/* Initializes the kind of a plain directory from its name and its children. */
#define WF_DIRECTORY(directory_name, ...)                                                          \
    {                                                                                              \
        .name = (directory_name), .children = (const struct wf_kind *const[])                      \
        {                                                                                          \
            __VA_ARGS__, NULL                                                                      \
        }                                                                                          \
    }

#endif
