/*
 * The `.metadata` of a torch.distributed checkpoint. It names the *entries*, which are tensors and
 * other values, and tells where their *items* lie. A value has one item, and a tensor one for each
 * of its chunks. Each item is a whole zip of torch.save, at some offset of a rank's file.
 */
#ifndef WF_PYTORCH_DCP_INDEX_H
#define WF_PYTORCH_DCP_INDEX_H

#include "core/formats/pytorch/element.h"
#include "core/formats/pytorch/imports.h"

#define WF_DCP_INDEX ".metadata"

struct wf_dcp_file {
    struct wf_str name;       /* unchecked; a NUL follows it */
    uint64_t bytes;           /* up to the end of its last item */
    struct wf_source *source; /* for the caller to set; NULL leaves its items out */
    struct wf_dcp_file *next;
};

struct wf_dcp_item {
    struct wf_dcp_file *file;
    uint64_t offset;
    uint64_t bytes;
    uint64_t *offsets; /* of a chunk within its tensor */
    uint64_t *shape;   /* of a chunk */
    struct wf_dcp_item *next;
};

struct wf_dcp_entry {
    struct wf_str name;
    const struct wf_torch_element *element; /* NULL for a value */
    uint32_t rank;
    uint64_t *shape;
    struct wf_dcp_item *items; /* without the empty chunks */
    struct wf_dcp_entry *next;
};

/* A zeroed one is empty. */
struct wf_dcp_index {
    struct wf_dcp_entry *entries; /* in the order in which they were saved */
    struct wf_dcp_file *files;
    size_t file_count;
    struct wf_imports imports; /* The caller ends them. */
    struct wf_arena arena;     /* The caller frees it, even on failure. */
};

bool wf_dcp_index_recognizes(struct wf_str head);

bool wf_dcp_index_read(struct wf_dcp_index *index, struct wf_source *source,
                       struct wf_error *error);

#endif
