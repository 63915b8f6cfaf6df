/*
 * The kinds of file and directory in the tree. A new file is one of these structs, and a row in
 * its directory's list of children.
 */
#ifndef WF_KIND_H
#define WF_KIND_H

#include "fs/tree/text.h"

enum wf_each {
    WF_ONE,         /* one in its directory, about the same item as that */
    WF_EACH_KEY,    /* one for each key; the only child of its directory */
    WF_EACH_TENSOR, /* the same for tensors */
    WF_EACH_NAME,   /* the same for the names that `name_at` gives */
};

/* What a kind keeps between reads, in each tree. Kinds that name the same one share it. */
struct wf_state {
    size_t bytes;
    /* Gets it zeroed. Reads no tensor data and starts no thread: what is costly can wait.
     * May be NULL. */
    bool (*open)(const struct wf_file *file, struct wf_error *error);
    /* Comes after `open`, whether or not that worked. No read is under way. May be NULL. */
    void (*close)(void *state);
};

struct wf_kind {
    const char *name; /* for WF_EACH_*, what follows the item's name */
    enum wf_each each;
    const char *(*name_at)(uint32_t index); /* in natural order, and then NULL */
    const struct wf_state *state;
    unsigned variant;                           /* tells apart kinds that share their code */
    bool (*exists)(const struct wf_file *file); /* NULL: always */
    /* Makes what `exists` needs, if that is left for first use and so may fail. May be NULL. */
    bool (*prepare)(const struct wf_file *file, struct wf_error *error);
    /* Appends lines for `weightfs info` on what is absent or assumed. May be NULL. */
    void (*explain)(const struct wf_file *file, struct wf_buffer *out);

    /* A directory has these, in natural order and ended by NULL. */
    const struct wf_kind *const *children;

    /* A file has either `render`, or `size` and `read`. */
    enum wf_cost cost;
    wf_render *render;
    bool (*size)(const struct wf_file *file, uint64_t *bytes, struct wf_error *error);
    /* Whether `size` has yet to read a file beside the model. NULL: never. */
    bool (*size_waits)(const struct wf_file *file);
    /* The range is within the file, and not empty. */
    bool (*read)(const struct wf_file *file, struct wf_read *read, struct wf_error *error);
    /* Fails if the file is known to be unreadable. May be NULL. */
    bool (*check)(const struct wf_file *file, const struct wf_decoder *decoder,
                  struct wf_error *error);
    /* Stops work that was begun for reads to come, and never waits. May be NULL. */
    void (*leave)(const struct wf_file *file);
};

#endif
