#include "core/open/onnx.h"

#include "core/assemble/onnx/weights.h"
#include "core/base/map.h"
#include "core/io/bounds.h"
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
    struct wf_map by_path;
    struct wf_map by_identity; /* since links give one file many paths */
    struct data_file *first;
    struct data_file **end;
};

/* Without empty and "." steps, so that a file has one spelling. */
static const char *path_of(struct loader *loader, const struct wf_constant *constant)
{
    struct wf_search *search = loader->search;
    struct wf_str rest = constant->location;
    bool stays_inside = wf_path_stays_inside(rest);
    if (!stays_inside || (wf_path_is_hidden(rest.data) && !search->options->follow_links)) {
        wf_error_set(search->error, "the external data \"%.400s\" of tensor %s is %s", rest.data,
                     WF_ESCAPED(constant->tensor->name.stored),
                     stays_inside ? "a hidden file; --follow-links allows that"
                                  : "outside the folder");
        return NULL;
    }
    char *name = wf_search_alloc(search, rest.bytes + 1, 1);
    for (char *end = name; name && rest.bytes > 0;) {
        struct wf_str step = wf_str_take_until(&rest, '/');
        if (step.bytes > 0 && !wf_str_is(step, "."))
            end = mempcpy(stpcpy(end, end > name ? "/" : ""), step.data, step.bytes);
    }
    return name ? wf_search_join(search, loader->set->folder, name) : NULL;
}

static struct wf_source *open_data(struct loader *loader, const struct wf_constant *constant,
                                   const char *path)
{
    struct wf_store *store = loader->search->store;
    struct wf_error *error = loader->search->error;
    struct wf_source *source =
        wf_store_check_bounds(store, loader->set->folder, loader->set->paths[0], path, error)
            ? wf_store_open_file(store, path, error)
            : NULL;
    if (!source && error->code == ENOENT)
        wf_error_set(error,
                     "its external data is missing: %.400s; finish the download, or open the "
                     "rest with -o single",
                     constant->location.data);
    else if (!source)
        wf_error_prefix(error, "its external data");
    return source;
}

/* Takes the source, and closes it if that file is known by another path. */
static struct data_file *add_file(struct loader *loader, struct wf_source *source)
{
    struct wf_error *error = loader->search->error;
    struct wf_str identity = {(const char *)source->identity, sizeof source->identity};
    struct data_file *known =
        source->identity[1] ? wf_map_get(&loader->by_identity, identity) : NULL;
    struct data_file *file = known ? NULL : wf_search_alloc(loader->search, 1, sizeof *file);
    if (!file || !(file->model = wf_model_new(error))) {
        wf_source_close(source);
        return known;
    }
    *loader->end = file;
    loader->end = &file->next;
    return wf_model_add_source(file->model, source, error) &&
                   (wf_map_put(&loader->by_identity, identity, file) || wf_fail_memory(error))
               ? file
               : NULL;
}

static bool attach(struct loader *loader, const struct wf_constant *constant, const char *path)
{
    struct wf_error *error = loader->search->error;
    struct data_file *file = wf_map_get(&loader->by_path, wf_str_of(path));
    if (!file) {
        struct wf_source *source = open_data(loader, constant, path);
        if (!source || !(file = add_file(loader, source)) ||
            !(wf_map_put(&loader->by_path, wf_str_of(path), file) || wf_fail_memory(error)))
            return false;
    }
    constant->tensor->source = file->model->sources[0];
    return wf_model_list_tensor(file->model, constant->tensor, error);
}

/* All paths come first, so that a remote store can ask for the files side by side. */
static bool attach_each(struct loader *loader, const struct wf_constant *constants)
{
    struct wf_search *search = loader->search;
    size_t count = 0;
    for (const struct wf_constant *each = constants; each; each = each->next)
        count += each->location.data != NULL;
    const char **paths = wf_search_alloc(search, count + 1, sizeof *paths);
    const char **path = paths;
    for (const struct wf_constant *each = constants; paths && each; each = each->next)
        if (each->location.data && !(*path++ = path_of(loader, each)))
            return false;
    if (paths && wf_search_is_remote(search))
        search->store->ops->expect(search->store, paths, count);
    path = paths;
    for (const struct wf_constant *each = constants; paths && each; each = each->next)
        if (each->location.data && !attach(loader, each, *path++))
            return false;
    return paths != NULL;
}

static bool attach_all(struct wf_search *search, const struct wf_file_set *set,
                       struct wf_model *model)
{
    struct loader loader = {.search = search, .set = set, .end = &loader.first};
    bool ok = attach_each(&loader, model->graph->constants);
    for (const struct data_file *file = loader.first; file; file = file->next) {
        ok = ok && wf_model_mark_cut(file->model, search->error);
        file->model->tensor_count = 0; /* they are listed later, in the graph's order */
        if (ok)
            ok = wf_model_adopt(model, file->model, search->error);
        else
            wf_model_close(file->model);
    }
    wf_map_free(&loader.by_path);
    wf_map_free(&loader.by_identity);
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
    return true;
}
