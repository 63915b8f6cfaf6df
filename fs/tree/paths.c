#include "fs/tree/paths.h"

#include "core/base/map.h"
#include "core/model/name.h"

#include <stdlib.h>

/* Adds the file and each folder on the way to it. `known` leads from a path to its entry. */
static bool add_file(struct wf_paths *paths, struct wf_map *known, const char *file)
{
    for (size_t start = 0, end = 0; start == 0 || file[end]; start = end + 1) {
        end = start + strcspn(file + start, "/");
        const struct wf_path *earlier = wf_map_get(known, (struct wf_str){file, end});
        if (earlier && !earlier->is_folder)
            return true;
        if (earlier)
            continue;
        const char *whole = wf_arena_copy(&paths->arena, file, end);
        struct wf_path *entry = &paths->entries[paths->count];
        if (!whole || !wf_map_put(known, (struct wf_str){whole, end}, entry))
            return false;
        *entry = (struct wf_path){whole, whole + start, .is_folder = file[end] == '/'};
        paths->count++;
    }
    return true;
}

static int compare_names(const void *a, const void *b)
{
    return wf_name_compare(((const struct wf_path *)a)->name, ((const struct wf_path *)b)->name);
}

static bool sort_and_link(struct wf_paths *paths, struct wf_map *known)
{
    qsort(paths->entries + 1, paths->count - 1, sizeof *paths->entries, compare_names);
    wf_map_free(known);
    *known = (struct wf_map){0};
    for (uint32_t i = 1; i < paths->count; i++)
        if (!wf_map_put(known, wf_str_of(paths->entries[i].whole), &paths->entries[i]))
            return false;
    for (struct wf_path *entry = paths->entries; entry < paths->entries + paths->count; entry++) {
        if (entry->name == entry->whole)
            continue;
        struct wf_str folder = {entry->whole, (size_t)(entry->name - entry->whole) - 1};
        entry->parent = (uint32_t)((struct wf_path *)wf_map_get(known, folder) - paths->entries);
    }
    return true;
}

bool wf_paths_fill(struct wf_paths *paths, const char *const *files, size_t count,
                   struct wf_error *error)
{
    size_t steps = 1;
    for (size_t i = 0; i < count; i++)
        for (const char *at = files[i]; *at; at++)
            steps += at == files[i] || *at == '/';
    if (!(paths->entries = wf_arena_alloc(&paths->arena, steps, sizeof *paths->entries)))
        return wf_fail_memory(error);
    const char *top = "";
    paths->entries[paths->count++] = (struct wf_path){top, top, .is_folder = true};

    struct wf_map known = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_file(paths, &known, files[i]);
    ok = ok && sort_and_link(paths, &known);
    wf_map_free(&known);
    return ok || wf_fail_memory(error);
}

void wf_paths_free(struct wf_paths *paths)
{
    wf_arena_free(&paths->arena);
}
