#include "core/open/search.h"

#include <stdlib.h>

bool wf_search_begin(struct wf_search *search, struct wf_store *store,
                     const struct wf_open_options *options, struct wf_error *error)
{
    *search = (struct wf_search){.store = store, .options = options, .error = error};
    if (!store)
        return false;
    store->follows_links = options->follow_links;
    search->model = wf_model_new(error);
    return search->model != NULL;
}

bool wf_search_end(struct wf_search *search, bool ok)
{
    if (search->store_error.code != 0)
        *search->error = search->store_error;
    wf_store_close(search->store);
    wf_arena_free(&search->scratch);
    return ok && search->store_error.code == 0;
}

void *wf_search_checked(struct wf_search *search, void *memory)
{
    if (!memory)
        wf_error_set_memory(search->error);
    return memory;
}

void *wf_search_alloc(struct wf_search *search, uint64_t count, size_t item_bytes)
{
    return wf_search_checked(search, wf_arena_alloc(&search->scratch, count, item_bytes));
}

const char *wf_search_join(struct wf_search *search, const char *folder, const char *name)
{
    struct wf_str start = wf_str_of(folder);
    wf_str_strip_suffix(&start, "/");
    return wf_search_printf(search, "%.*s/%s", (int)start.bytes, folder, name);
}

const char *wf_search_parent(struct wf_search *search, const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    size_t bytes = slash == path ? 1 : (size_t)(slash - path);
    return wf_search_checked(search, wf_arena_copy(&search->scratch, path, bytes));
}

static int compare_names(const void *a, const void *b)
{
    return wf_name_compare(*(const char *const *)a, *(const char *const *)b);
}

void wf_sort_names(const char **names, size_t count)
{
    qsort(names, count, sizeof *names, compare_names);
}

static bool split_names(struct wf_search *search, const struct wf_buffer *names,
                        struct wf_listing *listing)
{
    size_t count = 0;
    for (size_t i = 0; i < names->bytes; i++)
        count += names->data[i] == '\0';
    const char *name = wf_arena_copy(&search->scratch, names->data, names->bytes);
    listing->names = wf_arena_alloc(&search->scratch, count, sizeof *listing->names);
    if (names->failed || !name || !listing->names)
        return wf_fail_memory(search->error);
    for (; count-- > 0; name += strlen(name) + 1)
        if (name[0] != '.')
            listing->names[listing->count++] = name;
    wf_sort_names(listing->names, listing->count);
    return true;
}

bool wf_search_list(struct wf_search *search, const char *folder, struct wf_listing *listing)
{
    *listing = (struct wf_listing){.folder = folder};
    struct wf_buffer names = {0};
    bool ok = search->store->ops->list(search->store, folder, &names, search->error) &&
              split_names(search, &names, listing);
    wf_buffer_free(&names);
    return ok;
}

enum wf_path_kind wf_search_stat(struct wf_search *search, const char *path)
{
    enum wf_path_kind kind;
    struct wf_error error;
    if (search->store_error.code != 0)
        return WF_PATH_OTHER;
    if (search->store->ops->stat(search->store, path, &kind, &error))
        return kind;
    search->store_error = error;
    return WF_PATH_OTHER;
}

void wf_search_expect(struct wf_search *search, const char *folder, const char *const *names)
{
    if (!folder || !wf_search_is_remote(search))
        return;
    size_t count = 0;
    while (names[count])
        count++;
    const char **paths = wf_search_alloc(search, count, sizeof *paths);
    for (size_t i = 0; paths && i < count; i++)
        if (!(paths[i] = wf_search_join(search, folder, names[i])))
            return;
    if (paths)
        search->store->ops->expect(search->store, paths, count);
}

const struct wf_json *wf_search_read_json(struct wf_search *search, const char *path,
                                          struct wf_access *access)
{
    return wf_json_parse_file(search->store, path, access, &search->scratch, search->error);
}

const char *wf_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool wf_path_stays_inside(struct wf_str name)
{
    if (name.bytes == 0 || name.data[0] == '/' || memchr(name.data, '\0', name.bytes))
        return false;
    return !wf_str_is(name, "..") && !wf_str_starts_with(name, "../") &&
           !memmem(name.data, name.bytes, "/../", 4) && !wf_str_ends_with(name, "/..");
}
