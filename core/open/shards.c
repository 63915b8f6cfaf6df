#include "core/open/shards.h"

#include "core/assemble/parts.h"
#include "core/base/map.h"
#include "core/formats/formats.h"

/* What the index says of one tensor. */
struct placement {
    const struct wf_source *source;
    bool is_found;
};

struct shard {
    struct wf_model *model;
    const struct wf_format *format;
};

struct loader {
    struct wf_search *search;
    const struct wf_file_set *set;
    struct wf_model *model;
    uint64_t largest;         /* see wf_parts_add */
    struct shard *loaded;     /* NULL, or for each shard what was loaded ahead of its turn */
    struct wf_map sources;    /* by path */
    struct wf_map placements; /* by tensor name */
};

static bool load_ahead(void *context, size_t index)
{
    struct loader *loader = context;
    struct shard *shard = &loader->loaded[index];
    struct wf_error left_for_its_turn;
    shard->model = wf_format_load(loader->search->store, loader->set->paths[index], &shard->format,
                                  &left_for_its_turn);
    return shard->model != NULL;
}

/* A remote header may take several requests in a row, so all shards are loaded at the same time. */
static void load_all_ahead(struct loader *loader)
{
    struct wf_store *store = loader->search->store;
    const struct wf_file_set *set = loader->set;
    if (set->count > 1 && store->ops->expect && store->ops->expect(store, set->paths, set->count))
        loader->loaded = wf_search_alloc(loader->search, set->count, sizeof *loader->loaded);
    if (loader->loaded)
        wf_parallel_for(set->count, store->connections, load_ahead, loader);
}

static bool load_shard(struct loader *loader, size_t index, wf_shard_visitor *visit, void *context)
{
    struct wf_error *error = loader->search->error;
    const char *path = loader->set->paths[index];
    const struct wf_format *format;
    struct wf_model *shard = loader->loaded ? loader->loaded[index].model : NULL;
    if (shard) {
        format = loader->loaded[index].format;
        loader->loaded[index].model = NULL;
    } else {
        shard = wf_format_load(loader->search->store, path, &format, error);
    }
    if (!shard)
        return false;
    if (!visit(shard, format, index, context, error)) {
        wf_model_close(shard);
        return wf_fail_in(error, "%s", path);
    }
    struct wf_source *source = shard->sources[0];
    return (wf_parts_add(loader->model, shard, &loader->largest, error) ||
            wf_fail_in(error, "%s", path)) &&
           (wf_map_put(&loader->sources, wf_str_of(path), source) || wf_fail_memory(error));
}

static bool read_placements(struct loader *loader)
{
    struct wf_search *search = loader->search;
    const struct wf_file_set *set = loader->set;
    WF_JSON_EACH(member, set->weight_map) {
        const char *path = wf_search_join(search, set->folder, wf_file_set_entry(member).data);
        struct placement *placement = path ? wf_search_alloc(search, 1, sizeof *placement) : NULL;
        if (!placement || !wf_map_put(&loader->placements, wf_json_name(member), placement))
            return wf_fail_memory(search->error);
        placement->source = wf_map_get(&loader->sources, wf_str_of(path));
    }
    return true;
}

static void warn_of_tensors(const struct loader *loader, const struct wf_name_list *names,
                            const char *trouble)
{
    if (names->count > 0)
        wf_model_warn(loader->model, loader->set->index_path, "%s: %s", trouble, names->text);
}

/* Keeps each tensor only from the shard in which the index places it. */
static bool apply_index(struct loader *loader)
{
    struct wf_model *model = loader->model;
    if (!read_placements(loader))
        return false;

    struct wf_name_list stale = {0};
    struct wf_name_list unlisted = {0};
    uint32_t kept = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        struct placement *placement = wf_map_get(&loader->placements, tensor->name.stored);
        if (placement && placement->source != wf_source_file(tensor->source)) {
            wf_name_list_add(&stale, WF_ESCAPED(tensor->name.stored));
            continue;
        }
        if (placement)
            placement->is_found = true;
        else
            wf_name_list_add(&unlisted, WF_ESCAPED(tensor->name.stored));
        model->tensors[kept++] = tensor;
    }
    model->tensor_count = kept;

    struct wf_name_list absent = {0};
    WF_JSON_EACH(member, loader->set->weight_map) {
        const struct placement *placement = wf_map_get(&loader->placements, wf_json_name(member));
        if (placement->is_found)
            continue;
        struct wf_str name = wf_json_name(member);
        if (!(name.data = wf_model_copy(model, name.data, name.bytes, loader->search->error)))
            return false;
        wf_name_list_add(&absent, WF_ESCAPED(name));
        wf_warnings_add_obstacle(&model->warnings, WF_PARTIAL, name,
                                 "tensors that the index lists are missing");
    }
    warn_of_tensors(loader, &stale,
                    "stale copies in other shards than the index names are left out");
    warn_of_tensors(loader, &unlisted, "tensors are shown that the index does not list");
    warn_of_tensors(loader, &absent, "tensors are missing from the shard that the index names");
    return true;
}

static bool check_disjoint(struct loader *loader)
{
    struct wf_search *search = loader->search;
    for (uint32_t i = 0; i < loader->model->tensor_count; i++) {
        const struct wf_tensor *tensor = loader->model->tensors[i];
        const struct wf_source *other = wf_map_get(&loader->placements, tensor->name.stored);
        struct wf_source *file = wf_source_file(tensor->source);
        if (other && other != file)
            return wf_fail(search->error, "%s: there are several models here; name one of %s, %s",
                           loader->set->folder, wf_path_name(other->path),
                           wf_path_name(file->path));
        if (!wf_map_put(&loader->placements, tensor->name.stored, file))
            return wf_fail_memory(search->error);
    }
    return true;
}

bool wf_shards_load(struct wf_search *search, const struct wf_file_set *set, struct wf_model *model,
                    wf_shard_visitor *visit, void *context)
{
    struct loader loader = {.search = search, .set = set, .model = model};
    bool ok = true;
    load_all_ahead(&loader);
    for (size_t i = 0; ok && i < set->count; i++)
        ok = load_shard(&loader, i, visit, context);
    for (size_t i = 0; loader.loaded && i < set->count; i++)
        wf_model_close(loader.loaded[i].model);
    ok = ok && (!set->weight_map || apply_index(&loader)) &&
         (!set->is_guessed || check_disjoint(&loader));
    wf_map_free(&loader.sources);
    wf_map_free(&loader.placements);
    return ok;
}
