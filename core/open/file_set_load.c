/* Loading the shards of a checkpoint so that the model equals that of one merged file. */
#include "core/base/map.h"
#include "core/derive/quant/quant.h"
#include "core/formats/format.h"
#include "core/open/config.h"
#include "core/open/file_set.h"

/* What the index says of one tensor. */
struct placement {
    const struct wf_source *source;
    bool is_found;
};

struct loader {
    struct wf_search *search;
    const struct wf_file_set *set;
    uint32_t first_key;
    uint32_t first_tensor;
    bool is_checkpoint;       /* safetensors or PyTorch, as opposed to ggml's formats */
    struct wf_map sources;    /* by path */
    struct wf_map placements; /* by tensor name */
};

static bool load_file(struct loader *loader, const char *path)
{
    struct wf_search *search = loader->search;
    struct wf_source *source = wf_model_add_source(search->model, path, search->error);
    if (!source)
        return search->error->code == EMFILE
                   ? wf_fail_in(search->error, "a model in %zu files needs a higher `ulimit -n`",
                                loader->set->count)
                   : false;

    const struct wf_format *format = wf_format_of(source, search->error);
    if (!format)
        return wf_fail_in(search->error, "%s", path);
    loader->is_checkpoint = wf_format_is_checkpoint(format);
    if (!loader->is_checkpoint && loader->set->count > 1)
        return wf_fail(search->error, "%s: a shard must be a safetensors or PyTorch file", path);
    if (!format->load(search->model, source, search->options, search->error))
        return wf_fail_in(search->error, "%s", path);
    return wf_map_put(&loader->sources, wf_str_of(path), source) || wf_fail_memory(search->error);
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
        wf_model_warn(loader->search->model, loader->set->index_path, "%s: %s", trouble,
                      names->text);
}

/* Keeps each tensor only from the shard in which the index places it. */
static bool apply_index(struct loader *loader)
{
    struct wf_model *model = loader->search->model;
    if (!read_placements(loader))
        return false;

    struct wf_name_list stale = {0};
    struct wf_name_list unlisted = {0};
    uint32_t kept = loader->first_tensor;
    for (uint32_t i = kept; i < model->tensor_count; i++) {
        struct wf_tensor *tensor = model->tensors[i];
        struct placement *placement = wf_map_get(&loader->placements, tensor->name.stored);
        if (placement && placement->source != tensor->source) {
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
        if (!placement->is_found)
            wf_name_list_add(&absent, WF_ESCAPED(wf_json_name(member)));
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
    for (uint32_t i = loader->first_tensor; i < search->model->tensor_count; i++) {
        const struct wf_tensor *tensor = search->model->tensors[i];
        const struct wf_source *other = wf_map_get(&loader->placements, tensor->name.stored);
        if (other && other != tensor->source)
            return wf_fail(search->error, "%s: there are several models here; name one of %s, %s",
                           loader->set->folder, wf_path_name(other->path),
                           wf_path_name(tensor->source->path));
        if (!wf_map_put(&loader->placements, tensor->name.stored, tensor->source))
            return wf_fail_memory(search->error);
    }
    return true;
}

/* Bytes that are equal for keys of equal name and value. */
static struct wf_str key_identity(struct wf_search *search, const struct wf_key *key)
{
    struct wf_buffer bytes = {0};
    wf_value_encode(&bytes, &(struct wf_value){.type = WF_STRING, .string = key->name.stored});
    wf_buffer_add_uint(&bytes, key->value.type, 1);
    wf_value_encode(&bytes, &key->value);
    struct wf_str identity = {
        bytes.failed ? NULL : wf_arena_copy(&search->scratch, bytes.data, bytes.bytes),
        bytes.bytes};
    wf_buffer_free(&bytes);
    return identity;
}

/* Shards repeat their metadata. A key whose value differs between them stays, as a duplicate. */
static bool merge_keys(const struct loader *loader)
{
    struct wf_model *model = loader->search->model;
    struct wf_map seen = {0};
    uint32_t kept = loader->first_key;
    bool ok = true;
    for (uint32_t i = kept; i < model->key_count && ok; i++) {
        struct wf_str identity = key_identity(loader->search, model->keys[i]);
        if (identity.data && wf_map_get(&seen, identity))
            continue;
        ok = identity.data && wf_map_put(&seen, identity, &seen);
        model->keys[kept++] = model->keys[i];
    }
    model->key_count = kept;
    wf_map_free(&seen);
    return ok || wf_fail_memory(loader->search->error);
}

static bool add_prefix(struct wf_model *model, const char *prefix, struct wf_str *name)
{
    struct wf_str start = wf_str_of(prefix);
    char *joined = wf_arena_alloc(&model->arena, start.bytes + name->bytes, 1);
    if (!joined)
        return false;
    memcpy(joined, start.data, start.bytes);
    if (name->bytes > 0)
        memcpy(joined + start.bytes, name->data, name->bytes);
    *name = (struct wf_str){joined, start.bytes + name->bytes};
    return true;
}

static bool prefix_names(const struct loader *loader, const char *prefix)
{
    struct wf_model *model = loader->search->model;
    bool ok = true;
    for (uint32_t i = loader->first_key; i < model->key_count && ok; i++)
        ok = add_prefix(model, prefix, &model->keys[i]->name.stored);
    for (uint32_t i = loader->first_tensor; i < model->tensor_count && ok; i++)
        ok = add_prefix(model, prefix, &model->tensors[i]->name.stored);
    return ok || wf_fail_memory(loader->search->error);
}

static bool apply_config(const struct loader *loader, const char *prefix)
{
    struct wf_search *search = loader->search;
    struct wf_model *model = search->model;
    struct wf_access access_before = model->access;
    size_t warning_bytes_before = model->warnings.bytes;
    struct wf_checkpoint checkpoint = {
        .folder = search->options->single ? NULL : loader->set->folder,
        .first_tensor = loader->first_tensor,
        .prefix = prefix,
        .stored = search->options->stored,
    };
    bool is_quantized = false;
    if (!wf_json_load_config(model, checkpoint.folder, "config.json", &search->scratch,
                             &checkpoint.config, search->error))
        return false;
    if (!wf_quant_assemble(model, &checkpoint, &is_quantized, search->error))
        return wf_fail_in(search->error, "%s", loader->set->paths[0]);

    if (is_quantized || !loader->set->is_lone)
        return wf_config_apply(search, checkpoint.config, prefix);
    /* The config may well be another model's, so it leaves no trace. */
    model->access = access_before;
    model->warnings.bytes = warning_bytes_before;
    return true;
}

static bool load(struct loader *loader, const char *prefix)
{
    const struct wf_file_set *set = loader->set;
    for (size_t i = 0; i < set->count; i++)
        if (!load_file(loader, set->paths[i]))
            return false;
    return (!set->weight_map || apply_index(loader)) &&
           (!set->is_guessed || check_disjoint(loader)) &&
           (set->count == 1 || merge_keys(loader)) && (!*prefix || prefix_names(loader, prefix)) &&
           (!loader->is_checkpoint || apply_config(loader, prefix));
}

bool wf_file_set_load(struct wf_search *search, const struct wf_file_set *set, const char *prefix)
{
    struct loader loader = {
        .search = search,
        .set = set,
        .first_key = search->model->key_count,
        .first_tensor = search->model->tensor_count,
    };
    bool ok = load(&loader, prefix);
    wf_map_free(&loader.sources);
    wf_map_free(&loader.placements);
    return ok;
}
