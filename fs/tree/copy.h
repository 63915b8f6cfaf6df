/* Reading a whole file of the tree on all cores, for `weightfs cat` and its like. */
#ifndef WF_TREE_COPY_H
#define WF_TREE_COPY_H

#include "fs/tree/tree.h"

/* Gets the file in pieces, in order and on one thread at a time. `total` is the file's size. */
typedef bool wf_copy_sink(void *context, struct wf_read piece, uint64_t total,
                          struct wf_error *error);

/* After a failure, the sink has got what comes before the piece that failed, and nothing else. */
bool wf_tree_copy(struct wf_tree *tree, struct wf_node file, const struct wf_decoder *decoder,
                  wf_copy_sink *sink, void *context, struct wf_error *error);

#endif
