#include "core/open/unwritten.h"

/* Downloaders that write out of order keep a file of their own beside theirs, or add a suffix. */
#define ARIA2_SUFFIX ".aria2"
static const char *const partial_suffixes[] = {".incomplete", ".part", "-partial", ".!qB"};

struct finder {
    struct wf_search *search;
    const struct wf_source *source; /* the last file in which a hole was found */
    bool is_downloading;            /* whether that is marked as being downloaded */
    bool has_hole;                  /* of the current tensor */
};

static bool find_mark(struct finder *finder, const struct wf_source *source)
{
    const char *control = wf_search_printf(finder->search, "%s" ARIA2_SUFFIX, source->path);
    enum wf_path_kind kind;
    struct wf_store *store = source->store;
    if (!control || !store->ops->stat(store, control, &kind, finder->search->error))
        return false;
    finder->source = source;
    finder->is_downloading = kind == WF_PATH_FILE;
    for (size_t i = 0; i < WF_COUNT(partial_suffixes); i++)
        finder->is_downloading |= wf_str_ends_with(wf_str_of(source->path), partial_suffixes[i]);
    return true;
}

/* The model is unfinished, so its tensors are not const. */
static bool find_hole(struct finder *finder, struct wf_tensor *tensor)
{
    for (size_t i = 0; i < tensor->input_count; i++) {
        if (!find_hole(finder, (struct wf_tensor *)tensor->inputs[i]))
            return false;
        tensor->unreadable |= tensor->inputs[i]->unreadable;
    }
    struct wf_source *own = tensor->source;
    if (tensor->input_count > 0 || tensor->unreadable || !own || !own->ops->count_holes)
        return true;
    uint64_t bytes;
    struct wf_error *error = finder->search->error;
    if (!own->ops->count_holes(own, tensor->offset, tensor->raw_bytes, &bytes, error))
        return wf_fail_in(error, "%s", own->path);
    if (bytes == 0)
        return true;
    if (own != finder->source && !find_mark(finder, own))
        return false;
    finder->has_hole = true;
    tensor->unreadable = finder->is_downloading;
    return true;
}

bool wf_check_unwritten(struct wf_search *search)
{
    struct wf_model *model = search->model;
    struct finder finder = {.search = search};
    struct {
        const char *path;
        struct wf_name_list names;
    } found[2] = {0}; /* by whether they have become unreadable */
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        finder.has_hole = false;
        if (!find_hole(&finder, tensor))
            return false;
        if (finder.has_hole && !found[tensor->unreadable].path)
            found[tensor->unreadable].path = finder.source->path;
        if (finder.has_hole)
            wf_name_list_add(&found[tensor->unreadable].names, WF_ESCAPED(tensor->name.stored));
    }
    if (found[false].path)
        wf_model_warn(model, found[false].path,
                      "tensor data lies in holes, which read as zeros. Is the download complete? "
                      "Affected tensors: %s",
                      found[false].names.text);
    if (found[true].path)
        wf_model_warn(model, found[true].path,
                      "the download is not complete, so these tensors cannot be read: %s",
                      found[true].names.text);
    return true;
}
