/*
 * The kinds of file and directory in the tree. A new file is one of these structs, and a row in
 * its directory's list of children.
 */
#ifndef WF_KIND_H
#define WF_KIND_H

#include "fs/tree/text.h"
#include "fs/tree/tree.h"

enum wf_each {
    WF_ONE,         /* one in its directory, about the same item as that */
    WF_EACH_KEY,    /* one for each key; the only child of its directory */
    WF_EACH_TENSOR, /* the same for tensors */
};

struct wf_kind {
    const char *name; /* for WF_EACH_*, what follows the item's name */
    enum wf_each each;
    bool (*exists)(const struct wf_tree *tree,
                   uint32_t item); /* NULL: always, as for a directory */

    /* A directory has these, in natural order and ended by NULL. */
    const struct wf_kind *const *children;

    /* A file has either `render`, or `size` and `read`. */
    enum wf_cost cost;
    wf_render *render;
    bool (*size)(struct wf_tree *tree, uint32_t item, uint64_t *bytes, struct wf_error *error);
    /* The range is within the file, and not empty. */
    bool (*read)(struct wf_tree *tree, uint32_t item, struct wf_read *read, struct wf_error *error);
    /* Fails if the file is known to be unreadable. May be NULL. */
    bool (*check)(const struct wf_tree *tree, uint32_t item, struct wf_error *error);
    /* Stops work that was begun for reads to come. May be NULL. */
    void (*leave)(struct wf_tree *tree);
};

#define WF_MAX_KINDS 64

struct wf_tree {
    const struct wf_model *model;
    const struct wf_decoder *decoder;
    struct wf_buffer warnings; /* the model's, then those about absent views */
    struct wf_texts *texts;
    struct wf_views *views;

    /* Every kind, numbered for inodes, and the number of its directory. */
    struct {
        const struct wf_kind *kind;
        unsigned parent;
        enum wf_each items; /* its own `each`, or that of a directory above it */
    } kinds[WF_MAX_KINDS];
    unsigned kind_count;
};

extern const struct wf_kind wf_kind_root;
extern const struct wf_kind wf_kind_summary;
extern const struct wf_kind wf_kind_metadata;
extern const struct wf_kind wf_kind_metadata_json;
extern const struct wf_kind wf_kind_metadata_table;
extern const struct wf_kind wf_kind_tensors;
extern const struct wf_kind wf_kind_tensor_table;

/* The check of a file that is made from the f32 form of tensor `item`. */
bool wf_check_f32_item(const struct wf_tree *tree, uint32_t item, struct wf_error *error);

/* Any range of bytes of a tensor's f32 form, through the cache of decoded chunks. */
bool wf_read_f32_bytes(struct wf_tree *tree, const struct wf_tensor *tensor,
                       const struct wf_read *read, struct wf_error *error);

#endif
