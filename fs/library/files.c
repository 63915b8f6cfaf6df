/* The folders and files of a model's tree. reads.c reads them. */
#include "fs/library/handles.h"
#include "fs/tree/path.h"

#include <stdlib.h>

struct lookup {
    weightfs_file file;
    const char *path;
    struct wf_buffer names;
};

static bool find(struct lookup *lookup, bool wants_folder, struct wf_error *error)
{
    struct wf_entry entry;
    if (!wf_tree_resolve(lookup->file.owner->tree, lookup->path, &entry, error))
        return false;
    lookup->file.node = entry.node;
    return wf_node_is_directory(entry.node) == wants_folder ||
           wf_fail_errno(error, wants_folder ? ENOTDIR : EISDIR, "%s", lookup->path);
}

static bool list(void *argument, const struct wf_cancel *cancel, struct wf_error *error)
{
    struct lookup *lookup = argument;
    struct wf_entry entry;
    (void)cancel;
    if (!find(lookup, true, error))
        return false;
    for (uint64_t at = 0; wf_tree_list(lookup->file.owner->tree, lookup->file.node, &at, &entry);)
        wf_buffer_printf(&lookup->names, "%s\n", entry.name);
    return true;
}

char *weightfs_list(weightfs_model *model, const char *path)
{
    struct lookup lookup = {.file.owner = model, .path = path};
    return wf_give_text(&lookup.names, wf_call(list, &lookup));
}

static bool open_file(void *argument, const struct wf_cancel *cancel, struct wf_error *error)
{
    struct lookup *lookup = argument;
    weightfs_file *file = &lookup->file;
    struct wf_decoder decoder = file->owner->runtime.context->decoder;
    decoder.cancel = cancel;
    return find(lookup, false, error) &&
           wf_tree_check(file->owner->tree, file->node, &decoder, error) &&
           wf_tree_size(file->owner->tree, file->node, &file->bytes, error);
}

weightfs_file *weightfs_file_open(weightfs_model *model, const char *path)
{
    struct wf_error error;
    struct lookup lookup = {.file.owner = model, .path = path};
    if (!wf_call(open_file, &lookup))
        return NULL;
    weightfs_file *file = wf_alloc(sizeof *file, &error);
    return file ? memcpy(file, &lookup.file, sizeof *file) : wf_call_report(&error);
}

uint64_t weightfs_file_size(const weightfs_file *file)
{
    return file->bytes;
}

void weightfs_file_close(weightfs_file *file)
{
    if (!file)
        return;
    wf_fork_defer();
    wf_tree_leave(file->owner->tree, file->node);
    wf_fork_allow();
    free(file);
}
