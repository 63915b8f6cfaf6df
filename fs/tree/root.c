/* The top directory. */
#include "fs/tree/views/views.h"

static bool size_warnings(struct wf_tree *tree, uint32_t item, uint64_t *bytes,
                          struct wf_error *error)
{
    (void)item, (void)error;
    *bytes = tree->warnings.bytes;
    return true;
}

static bool read_warnings(struct wf_tree *tree, uint32_t item, struct wf_read *read,
                          struct wf_error *error)
{
    (void)item, (void)error;
    memcpy(read->out, tree->warnings.data + read->offset, read->bytes);
    return true;
}

static const struct wf_kind warnings = {
    .name = "warnings.txt",
    .size = size_warnings,
    .read = read_warnings,
};

static const struct wf_kind *const children[] = {
    &wf_kind_metadata,
    &wf_kind_metadata_json,
    &wf_kind_metadata_table,
    &wf_kind_summary,
    &wf_kind_tensors,
    &wf_kind_tensor_table,
    &wf_kind_views,
    &warnings,
    NULL,
};

const struct wf_kind wf_kind_root = {.name = "", .children = children};
