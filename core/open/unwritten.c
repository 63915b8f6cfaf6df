#include "core/open/unwritten.h"

/* If some of the tensor's data lies in holes, this sets `*source` to that file. */
static bool find_hole(const struct wf_tensor *tensor, const struct wf_source **source,
                      struct wf_error *error)
{
    for (size_t i = 0; i < tensor->input_count; i++)
        if (!find_hole(tensor->inputs[i], source, error))
            return false;
    struct wf_source *own = tensor->source;
    if (tensor->input_count > 0 || tensor->unreadable || !own || !own->ops->count_holes)
        return true;
    uint64_t bytes;
    if (!own->ops->count_holes(own, tensor->offset, tensor->raw_bytes, &bytes, error))
        return wf_fail_in(error, "%s", own->path);
    if (bytes > 0)
        *source = own;
    return true;
}

bool wf_warn_of_unwritten(struct wf_model *model, struct wf_error *error)
{
    const char *path = NULL;
    struct wf_name_list names = {0};
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        const struct wf_source *source = NULL;
        if (!find_hole(model->tensors[i], &source, error))
            return false;
        if (source && !path)
            path = source->path;
        if (source)
            wf_name_list_add(&names, WF_ESCAPED(model->tensors[i]->name.stored));
    }
    if (path)
        wf_model_warn(model, path,
                      "tensor data lies in holes, which read as zeros. Is the download complete? "
                      "Affected tensors: %s",
                      names.text);
    return true;
}
