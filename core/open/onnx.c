#include "core/open/onnx.h"

#include "core/assemble/onnx/weights.h"
#include "core/base/map.h"
#include "core/model/expansion.h"
#include "core/model/graph.h"

/*
 * Each file of external data gets a temporary model, so that wf_model_mark_cut can check its
 * length.
 */
struct data_file {
    struct data_file *next;
    struct wf_model *model;
};

struct loader {
    struct wf_search *search;
    const struct wf_file_set *set;
    struct wf_map by_location;
    struct data_file *first;
    struct data_file **end;
};

static bool open_data(struct loader *loader, const struct wf_constant *constant,
                      struct wf_model *model)
{
    struct wf_search *search = loader->search;
    struct wf_error *error = search->error;
    if (!wf_path_stays_inside(constant->location))
        return wf_fail(error, "the external data \"%.400s\" of tensor %s is outside the folder",
                       constant->location.data, WF_ESCAPED(constant->tensor->name.stored));
    const char *path = wf_search_join(search, loader->set->folder, constant->location.data);
    struct wf_source *source = path ? wf_store_open_file(search->store, path, error) : NULL;
    if (source)
        return wf_model_add_source(model, source, error);
    if (error->code == ENOENT)
        return wf_fail(error,
                       "its external data is missing: %.400s; finish the download, or open the "
                       "rest with -o single",
                       constant->location.data);
    return wf_fail_in(error, "its external data");
}

static bool attach(struct loader *loader, const struct wf_constant *constant)
{
    struct wf_error *error = loader->search->error;
    struct data_file *file = wf_map_get(&loader->by_location, constant->location);
    if (!file) {
        file = wf_search_alloc(loader->search, 1, sizeof *file);
        if (!file || !(file->model = wf_model_new(error)))
            return false;
        *loader->end = file;
        loader->end = &file->next;
        if (!open_data(loader, constant, file->model) ||
            !(wf_map_put(&loader->by_location, constant->location, file) || wf_fail_memory(error)))
            return false;
    }
    constant->tensor->source = file->model->sources[0];
    return wf_model_list_tensor(file->model, constant->tensor, error);
}

static bool attach_all(struct wf_search *search, const struct wf_file_set *set,
                       struct wf_model *model)
{
    struct loader loader = {.search = search, .set = set, .end = &loader.first};
    bool ok = true;
    for (const struct wf_constant *each = model->graph->constants; ok && each; each = each->next)
        ok = !each->location.data || attach(&loader, each);
    for (const struct data_file *file = loader.first; file; file = file->next) {
        ok = ok && wf_model_mark_cut(file->model, search->error);
        file->model->tensor_count = 0; /* they are listed later, in the graph's order */
        if (ok)
            ok = wf_model_adopt(model, file->model, search->error);
        else
            wf_model_close(file->model);
    }
    wf_map_free(&loader.by_location);
    return ok;
}

static void leave_out_external(struct wf_model *model)
{
    struct wf_name_list names = {0};
    for (struct wf_constant *each = model->graph->constants; each; each = each->next) {
        if (each->location.data) {
            wf_name_list_add(&names, WF_ESCAPED(each->tensor->name.stored));
            each->tensor = NULL;
        }
    }
    if (names.count > 0)
        wf_model_warn_incomplete(model, model->sources[0]->path,
                                 "with -o single, tensors in external data are skipped: %s",
                                 names.text);
}

bool wf_onnx_complete(struct wf_search *search, const struct wf_file_set *set, const char *prefix,
                      struct wf_model *model)
{
    model->graph->prefix = wf_search_checked(search, wf_arena_printf(&model->arena, "%s", prefix));
    if (!model->graph->prefix)
        return false;
    if (search->options->single)
        leave_out_external(model);
    if (!(search->options->single || attach_all(search, set, model)) ||
        !wf_onnx_list_tensors(model, search->options->stored, search->error))
        return wf_fail_in(search->error, "%s", set->paths[0]);
    wf_model_limit_expansion(model);
    return true;
}
