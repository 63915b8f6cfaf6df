/*
 * A model as a tree of files, with no FUSE in it: the mount and `weightfs cat` are two users of
 * this interface. Nothing is stored for each file, and threads may share a tree.
 */
#ifndef WF_TREE_H
#define WF_TREE_H

#include "core/open/context.h"
#include "fs/tree/file.h"

#include <limits.h>

struct wf_tree;

/* A file or directory. `item` is the index of its key, tensor or name, and otherwise 0. */
struct wf_node {
    const struct wf_kind *kind;
    uint32_t item;
};

struct wf_entry {
    struct wf_node node;
    char name[NAME_MAX + 1];
};

/* Borrows the context and the model. It starts no thread, so the process may still fork. */
struct wf_tree *wf_tree_open(struct wf_context *context, const struct wf_model *model,
                             struct wf_error *error);

/* Takes NULL. */
void wf_tree_close(struct wf_tree *tree);

/* The lines of warnings.txt. */
struct wf_str wf_tree_warnings(const struct wf_tree *tree);

/* Appends lines about views that are absent without a warning, or that rely on assumptions. */
void wf_tree_explain(const struct wf_tree *tree, struct wf_buffer *out);

struct wf_node wf_tree_root(void);
bool wf_node_is_directory(struct wf_node node);
enum wf_cost wf_node_cost(struct wf_node node);

/* An inode number is computed from the node's kind and item. The root's is 1. */
uint64_t wf_tree_inode(const struct wf_tree *tree, struct wf_node node);
uint64_t wf_tree_last_inode(const struct wf_tree *tree); /* an upper bound */
bool wf_tree_node(const struct wf_tree *tree, uint64_t inode, struct wf_node *node);

/* The `owner` part of the cache keys for all files of this kind in this tree. */
uint64_t wf_tree_cache_owner(const struct wf_tree *tree, struct wf_node node);

/* Whether a sequential reader of the file needs all cores to work ahead of it. */
bool wf_tree_is_slow(const struct wf_tree *tree, struct wf_node file);

/* The root is its own parent. */
struct wf_node wf_tree_parent(const struct wf_tree *tree, struct wf_node node);

/* The name of an entry that takes a side file to know whether it exists, or else NULL. */
const char *wf_tree_awaited(const struct wf_tree *tree, struct wf_node directory);

/* Prepares a directory for wf_tree_list and any lookup. It waits only for such an entry. */
bool wf_tree_enter(const struct wf_tree *tree, struct wf_node directory, struct wf_error *error);

/* The same for looking up one name, so that it waits only if that is the awaited one. */
bool wf_tree_enter_for(const struct wf_tree *tree, struct wf_node directory, const char *name,
                       struct wf_error *error);

bool wf_tree_lookup(const struct wf_tree *tree, struct wf_node directory, const char *name,
                    struct wf_node *child);

/* Gives the next entry and advances `*position`, which starts at 0. Returns false at the end. */
bool wf_tree_list(const struct wf_tree *tree, struct wf_node directory, uint64_t *position,
                  struct wf_entry *entry);

/* The directory has no awaited entry. */
uint64_t wf_tree_count_subdirectories(const struct wf_tree *tree, struct wf_node directory);

/* Finds the exact size without reading tensor data. A directory's size is 0. */
bool wf_tree_size(struct wf_tree *tree, struct wf_node node, uint64_t *bytes,
                  struct wf_error *error);

/* Whether wf_tree_size would wait for a disk. After one success it never waits again. */
bool wf_tree_size_waits(const struct wf_tree *tree, struct wf_node node);

/* Finds the size for a listing. Returns false if a long text would have to be rendered first. */
bool wf_tree_size_if_cheap(struct wf_tree *tree, struct wf_node node, uint64_t *bytes);

/*
 * Call it when a file is opened. It fails if the file is known to be unreadable, or the model has
 * changed. For a WF_COST_TEXT file, neither this nor the next two calls wait for a disk.
 */
bool wf_tree_check(struct wf_tree *tree, struct wf_node file, const struct wf_decoder *decoder,
                   struct wf_error *error);

/* Call it before serving cached bytes. It fails if the file's data has changed on disk. */
bool wf_tree_check_unchanged(struct wf_tree *tree, struct wf_node file, struct wf_error *error);

/* Reads a range, however long that takes. It lowers `read->bytes` only at the end of the file. */
bool wf_tree_read(struct wf_tree *tree, struct wf_node file, struct wf_read *read,
                  struct wf_error *error);

/* Call it when a file is closed. It cancels any work that was started ahead of the reader. */
void wf_tree_leave(struct wf_tree *tree, struct wf_node file);

#endif
