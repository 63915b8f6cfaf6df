#include "core/open/search.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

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

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return wf_name_compare((*a)->d_name, (*b)->d_name);
}

bool wf_search_list(struct wf_search *search, const char *folder, struct wf_listing *listing)
{
    *listing = (struct wf_listing){.folder = folder};
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, compare_entries);
    if (count < 0)
        return wf_fail_errno(search->error, errno, "%s: cannot be listed", folder);

    listing->names = wf_search_alloc(search, (uint64_t)count, sizeof *listing->names);
    bool ok = listing->names != NULL;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (ok) {
            listing->names[i] =
                wf_search_checked(search, wf_arena_copy(&search->scratch, name, strlen(name)));
            ok = listing->names[i] != NULL;
        }
        free(entries[i]);
    }
    free(entries);
    listing->count = ok ? (size_t)count : 0;
    return ok;
}

const char *wf_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool wf_path_is_missing(const char *path)
{
    struct stat status;
    return stat(path, &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

bool wf_path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool wf_path_stays_inside(struct wf_str name)
{
    if (name.bytes == 0 || name.data[0] == '/' || memchr(name.data, '\0', name.bytes))
        return false;
    return !wf_str_is(name, "..") && !wf_str_starts_with(name, "../") &&
           !memmem(name.data, name.bytes, "/../", 4) && !wf_str_strip_suffix(&name, "/..");
}

void wf_name_list_add(struct wf_name_list *list, const char *name)
{
    char *end = list->text + list->bytes;
    size_t room = sizeof list->text - list->bytes;
    bool is_first = list->count++ == 0;
    bool fits = list->bytes + strlen(name) < WF_MESSAGE_BYTES / 2;
    if (is_first || (fits && list->kept + 1 == list->count)) {
        (void)snprintf(end, room, "%s%.*s", is_first ? "" : ", ", WF_MESSAGE_BYTES / 2, name);
        list->bytes += strlen(end);
        list->kept++;
    } else {
        (void)snprintf(end, room, " and %zu more", list->count - list->kept);
    }
}
