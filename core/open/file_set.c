/* Finds the shards of a checkpoint. load.c loads them. */
#include "core/open/file_set.h"

#include "core/base/limits.h"
#include "core/base/map.h"
#include "core/open/filename.h"

#define MAX_LINKS 8

static bool start_set(struct wf_search *search, const char *path, size_t capacity,
                      struct wf_file_set *set)
{
    *set = (struct wf_file_set){.folder = wf_search_parent(search, path)};
    if (set->folder)
        set->paths = wf_search_alloc(search, capacity, sizeof *set->paths);
    return set->paths != NULL;
}

bool wf_file_set_of_one(struct wf_search *search, const char *path, struct wf_file_set *set)
{
    if (!start_set(search, path, 1, set))
        return false;
    set->paths[set->count++] = path;
    return true;
}

bool wf_file_set_check_present(struct wf_search *search, const struct wf_file_set *set,
                               const char *referrer)
{
    if (wf_search_is_remote(search) && set->count > WF_MAX_REMOTE_FILES)
        return wf_fail(search->error, "%s: more remote files than the limit of %u", referrer,
                       WF_MAX_REMOTE_FILES);
    if (wf_search_is_remote(search))
        search->store->ops->expect(search->store, set->paths, set->count);
    struct wf_name_list missing = {0};
    for (size_t i = 0; i < set->count; i++)
        if (wf_search_is_missing(search, set->paths[i]))
            wf_name_list_add(&missing, wf_path_name(set->paths[i]));
    if (missing.count == 0)
        return true;
    return wf_fail(search->error,
                   "%s: %zu of %zu shards %s missing: %s; finish the download, or open one shard "
                   "with -o single",
                   referrer, missing.count, set->count, missing.count == 1 ? "is" : "are",
                   missing.text);
}

const struct wf_json *wf_file_set_read_index(struct wf_search *search, const char *path,
                                             struct wf_access *access, struct wf_file_set *set)
{
    if (!start_set(search, path, 0, set))
        return NULL;
    const struct wf_json *root = wf_search_read_json(search, path, access);
    const struct wf_json *weight_map = wf_json_get(root, "weight_map");
    set->index_path = path;
    set->weight_map = wf_json_is_object(weight_map) ? weight_map : NULL;
    return root;
}

struct wf_str wf_file_set_entry(const struct wf_json *member)
{
    struct wf_str name = wf_json_string(member);
    while (wf_str_strip_prefix(&name, "./"))
        continue;
    return name;
}

static bool add_entry(struct wf_search *search, struct wf_file_set *set,
                      const struct wf_json *member, struct wf_map *seen)
{
    struct wf_str name = wf_file_set_entry(member);
    if (wf_map_get(seen, name))
        return true;
    if (name.bytes == 0 || strlen(name.data) < name.bytes)
        return wf_fail(search->error, "%s: the entry for tensor %s is not a file name",
                       set->index_path, WF_ESCAPED(wf_json_name(member)));
    if (!wf_path_stays_inside(name))
        return wf_fail(search->error,
                       "%s: the entry \"%.400s\" for tensor %s is outside the folder",
                       set->index_path, name.data, WF_ESCAPED(wf_json_name(member)));
    if (!wf_map_put(seen, name, seen))
        return wf_fail_memory(search->error);
    set->paths[set->count] = wf_search_join(search, set->folder, name.data);
    return set->paths[set->count++] != NULL;
}

bool wf_file_set_follow_index(struct wf_search *search, struct wf_file_set *set)
{
    if (!set->weight_map || !wf_json_first(set->weight_map))
        return wf_fail(search->error, "%s: the index has no weight_map, or an empty one",
                       set->index_path);
    set->paths = wf_search_alloc(search, wf_json_count(set->weight_map), sizeof *set->paths);
    struct wf_map seen = {0};
    bool ok = set->paths != NULL;
    WF_JSON_EACH(member, set->weight_map)
        ok = ok && add_entry(search, set, member, &seen);
    wf_map_free(&seen);
    if (!ok)
        return false;
    wf_sort_names(set->paths, set->count);
    return wf_file_set_check_present(search, set, set->index_path);
}

/* Returns `path` with `number` in place of `digits`, which lies within it. */
static const char *renumber(struct wf_search *search, const char *path, struct wf_str digits,
                            int width, uint32_t number)
{
    return wf_search_printf(search, "%.*s%0*u%s", (int)(digits.data - path), path, width, number,
                            digits.data + digits.bytes);
}

bool wf_file_set_by_number(struct wf_search *search, const char *path, struct wf_file_set *set)
{
    struct wf_filename name = wf_filename_parse(wf_path_name(path));
    if (name.shard_count == 0)
        return wf_file_set_of_one(search, path, set);
    if (!start_set(search, path, name.shard_count + 1, set))
        return false;

    /* In "12-of-20" the padding does not show, so see how shard 1 is named. */
    const char *unpadded = renumber(search, path, name.shard_number, 1, 1);
    if (!unpadded)
        return false;
    bool is_padded = name.shard_number.data[0] == '0' || wf_search_is_missing(search, unpadded);
    int width = is_padded ? (int)name.shard_number.bytes : 1;

    /* Most writers count from 1 to M, some from 0 to M - 1, and some from 0 to M. */
    bool has_zero = false;
    for (uint32_t number = 0; number <= name.shard_count; number++) {
        const char *sibling = renumber(search, path, name.shard_number, width, number);
        if (!sibling)
            return false;
        bool is_optional = number == 0 || (number == name.shard_count && has_zero);
        if (is_optional && wf_search_is_missing(search, sibling))
            continue;
        has_zero |= number == 0;
        set->paths[set->count++] = sibling;
    }
    return wf_file_set_check_present(search, set, path);
}

bool wf_file_set_of_split(struct wf_search *search, const char *path, struct wf_str digits,
                          uint32_t count, struct wf_file_set *set)
{
    if (!start_set(search, path, count, set))
        return false;
    for (uint32_t number = 1; number <= count; number++)
        if (!(set->paths[set->count++] = renumber(search, path, digits, (int)digits.bytes, number)))
            return false;
    return wf_file_set_check_present(search, set, path);
}

static bool names_file(const struct wf_json *weight_map, const char *name)
{
    WF_JSON_EACH(member, weight_map)
        if (wf_str_is(wf_file_set_entry(member), name))
            return true;
    return false;
}

/* Leaves `set->weight_map` NULL unless the file `index_name` is an index that names `path`. */
static bool try_index(struct wf_search *search, const char *folder, const char *index_name,
                      const char *path, struct wf_file_set *set)
{
    const char *index_path = wf_search_join(search, folder, index_name);
    struct wf_access access = search->model->access;
    if (!index_path)
        return false;
    if (!wf_file_set_read_index(search, index_path, &access, set)) {
        if (!wf_error_is_permanent(search->error))
            return false;
        wf_model_warn(search->model, search->error->text, "the file is ignored");
    }
    if (names_file(set->weight_map, wf_path_name(path)))
        search->model->access = access;
    else
        set->weight_map = NULL;
    return true;
}

/* Finds an index that names the file. Those with the file's base name are tried first. */
static bool find_index(struct wf_search *search, const char *path, struct wf_file_set *set)
{
    const char *folder = wf_search_parent(search, path);
    struct wf_listing listing;
    if (!folder || !wf_search_list(search, folder, &listing))
        return folder && search->error->code == EACCES;

    struct wf_filename shard = wf_filename_parse(wf_path_name(path));
    for (int same_base = 1; same_base >= 0; same_base--) {
        for (size_t i = 0; i < listing.count && !set->weight_map; i++) {
            struct wf_filename index = wf_filename_parse(listing.names[i]);
            bool has_same_base =
                index.format == shard.format && strcmp(index.base, shard.base) == 0;
            if (index.is_index && has_same_base == same_base &&
                !try_index(search, folder, listing.names[i], path, set))
                return false;
        }
    }
    return true;
}

/*
 * Follows a link until it reaches a shard, or a file with a config beside it. If it reaches
 * neither, as with the blobs of a Hugging Face snapshot, this returns the link itself.
 */
static const char *follow_lone_link(struct wf_search *search, const char *path)
{
    const char *step = path;
    for (int links = 0; links < MAX_LINKS; links++) {
        const char *folder = wf_search_parent(search, step);
        const char *config = folder ? wf_search_join(search, folder, "config.json") : NULL;
        if (!config)
            return NULL;
        struct wf_filename name = wf_filename_parse(wf_path_name(step));
        if (name.shard_count > 0 || !wf_search_is_missing(search, config))
            return step;

        char *target = wf_search_alloc(search, PATH_MAX, 1);
        if (!target)
            return NULL;
        if (!wf_store_read_link(search->store, step, target))
            break;
        step = target[0] == '/' ? target : wf_search_join(search, folder, target);
        if (!step)
            return NULL;
    }
    return path;
}

bool wf_file_set_around(struct wf_search *search, const char *path, struct wf_file_set *set)
{
    *set = (struct wf_file_set){0};
    if (!find_index(search, path, set))
        return false;
    if (!set->weight_map) {
        const char *target = follow_lone_link(search, path);
        if (!target || (target != path && !find_index(search, target, set)))
            return false;
        path = target;
    }
    if (!(set->weight_map ? wf_file_set_follow_index(search, set)
                          : wf_file_set_by_number(search, path, set)))
        return false;
    set->is_lone = set->count == 1 && wf_filename_parse(wf_path_name(path)).shard_count == 0;
    return true;
}
