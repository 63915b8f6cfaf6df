/* A model with GGUF's names and keys as one file of version 3. Threads may share the struct. */
#ifndef WF_TREE_GGUF_H
#define WF_TREE_GGUF_H

#include "fs/tree/sections.h"

struct wf_gguf_file {
    uint64_t alignment;
    /* In the order of the model's files. */
    const struct wf_tensor **tensors;
    const struct wf_key **keys;
    bool is_computed; /* some tensor is not simply copied from a file */
    _Atomic uint64_t header_bytes;
    struct wf_sections data;
};

/*
 * Gets it zeroed; it may not move afterwards. Fails with the reason if the model does not fit the
 * format, and with the code ENOMEM if memory ran out. Close it either way.
 */
bool wf_gguf_file_open(struct wf_gguf_file *gguf, const struct wf_model *model,
                       struct wf_common *common, struct wf_error *why);

void wf_gguf_file_close(struct wf_gguf_file *gguf);

/* The `size` and `read` of that file. */
bool wf_gguf_file_size(struct wf_gguf_file *gguf, const struct wf_file *asked, uint64_t *bytes,
                       struct wf_error *error);
bool wf_gguf_file_read(struct wf_gguf_file *gguf, const struct wf_read *read,
                       struct wf_error *error);

#endif
