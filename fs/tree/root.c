/* The top directory. */
#include "fs/tree/kind.h"

static bool size_warnings(const struct wf_file *file, uint64_t *bytes, struct wf_error *error)
{
    (void)error;
    *bytes = file->common->warnings.bytes;
    return true;
}

static bool read_warnings(const struct wf_file *file, struct wf_read *read, struct wf_error *error)
{
    (void)error;
    memcpy(read->out, file->common->warnings.data + read->offset, read->bytes);
    return true;
}

static const struct wf_kind warnings = {
    .name = "warnings.txt",
    .size = size_warnings,
    .read = read_warnings,
};

extern const struct wf_kind wf_kind_metadata, wf_kind_metadata_json, wf_kind_metadata_table,
    wf_kind_summary, wf_kind_tensors, wf_kind_tensor_table, wf_kind_views;

const struct wf_kind wf_kind_root = WF_DIRECTORY(
    "", &wf_kind_metadata, &wf_kind_metadata_json, &wf_kind_metadata_table, &wf_kind_summary,
    &wf_kind_tensors, &wf_kind_tensor_table, &wf_kind_views, &warnings);
