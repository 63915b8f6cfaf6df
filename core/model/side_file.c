#include "core/model/side_file.h"

struct wf_source *wf_side_file_find(const struct wf_side_file *list, const char *name)
{
    while (list && strcmp(list->name, name) != 0)
        list = list->next;
    return list ? list->source : NULL;
}

bool wf_side_file_check(struct wf_source *source, struct wf_error *error)
{
    bool changed = false;
    if (source->ops->find_change &&
        !source->ops->find_change(source, WF_CHECK_FULLY, &changed, error))
        return wf_fail_in(error, "%s", source->path);
    return !changed ||
           wf_fail(error, "%s: the file has changed since it was opened; mount it again",
                   source->path);
}

bool wf_side_file_read(struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error)
{
    return (wf_source_read(source, offset, bytes, out, cancel, error) ||
            wf_fail_in(error, "%s", source->path)) &&
           wf_side_file_check(source, error);
}
