/* What the library's handles are. A weightfs_tensor is a struct wf_tensor. */
#ifndef WF_HANDLES_H
#define WF_HANDLES_H

#include "fs/library/call.h"
#include "fs/library/weightfs.h"
#include "fs/options/options.h"
#include "fs/tree/tree.h"

struct weightfs_model {
    struct wf_forkable runtime;
    struct wf_model *model;
    struct wf_tree *tree;
};

struct weightfs_file {
    weightfs_model *owner;
    struct wf_node node;
    uint64_t bytes;
};

static inline const struct wf_tensor *wf_tensor_of(const weightfs_tensor *tensor)
{
    return (const struct wf_tensor *)tensor;
}

/* Ends the text with NUL and returns it for weightfs_free, or frees it and reports a failure. */
char *wf_give_text(struct wf_buffer *text, bool ok);

#endif
