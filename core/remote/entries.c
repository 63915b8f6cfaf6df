#include "core/remote/entries.h"

#include "core/base/limits.h"
#include "core/remote/reply.h"

bool wf_entries_normalize(struct wf_str rest, char room[PATH_MAX], struct wf_str *name)
{
    *name = (struct wf_str){room, 0};
    if (rest.bytes >= PATH_MAX || memchr(rest.data, '\0', rest.bytes))
        return false;
    for (unsigned depth = 0; rest.bytes > 0;) {
        struct wf_str step = wf_str_take_until(&rest, '/');
        if (step.bytes == 0 || wf_str_is(step, "."))
            continue;
        if (wf_str_is(step, "..") || step.bytes > NAME_MAX || ++depth > WF_MAX_NESTING)
            return false;
        if (name->bytes > 0)
            room[name->bytes++] = '/';
        memcpy(room + name->bytes, step.data, step.bytes);
        name->bytes += step.bytes;
    }
    return true;
}

static struct wf_str folder_of(struct wf_str name)
{
    const char *slash = memrchr(name.data, '/', name.bytes);
    return (struct wf_str){name.data, slash ? (size_t)(slash - name.data) : 0};
}

struct wf_str wf_site_entry_last_step(const struct wf_site_entry *entry)
{
    struct wf_str name = entry->name;
    size_t folder_bytes = folder_of(name).bytes;
    size_t skipped = folder_bytes + (folder_bytes > 0);
    return wf_str_from(name, skipped);
}

/* The entry borrows the name. */
static struct wf_site_entry *add_entry(struct wf_entries *entries, struct wf_str name,
                                       enum wf_path_kind kind, struct wf_error *error)
{
    if (entries->by_name.count >= WF_MAX_LISTED_PATHS) {
        wf_error_set(error, "more paths than the limit of %u", WF_MAX_LISTED_PATHS);
        return NULL;
    }
    struct wf_site_entry *entry = wf_arena_alloc(&entries->arena, 1, sizeof *entry);
    if (!entry || !name.data || !wf_map_put(&entries->by_name, name, entry)) {
        wf_error_set_memory(error);
        return NULL;
    }
    *entry = (struct wf_site_entry){name, kind, .listed_bytes = WF_UNKNOWN_BYTES};
    return entry;
}

struct wf_site_entry *wf_entries_add(struct wf_entries *entries, struct wf_str name,
                                     enum wf_path_kind kind, struct wf_error *error)
{
    name.data = wf_arena_copy(&entries->arena, name.data, name.bytes);
    return add_entry(entries, name, kind, error);
}

bool wf_entries_add_listed(struct wf_entries *entries, struct wf_str name, uint64_t bytes,
                           bool is_hub_link, struct wf_error *error)
{
    char room[PATH_MAX];
    struct wf_str normal;
    if (!wf_entries_normalize(name, room, &normal) || !wf_str_equal(name, normal) ||
        wf_map_get(&entries->by_name, name))
        return true;
    struct wf_site_entry *entry = wf_entries_add(entries, name, WF_PATH_FILE, error);
    if (!entry)
        return false;
    entry->listed_bytes = bytes;
    entry->is_hub_link = is_hub_link;

    for (struct wf_site_entry *known = NULL; !known;) {
        known = wf_map_get(&entries->by_name, folder_of(entry->name));
        struct wf_site_entry *folder =
            known ? known : add_entry(entries, folder_of(entry->name), WF_PATH_FOLDER, error);
        if (!folder)
            return false;
        entry->sibling = folder->first_child;
        folder->first_child = entry;
        entry = folder;
    }
    return true;
}

void wf_entries_free(struct wf_entries *entries)
{
    wf_map_free(&entries->by_name);
    wf_arena_free(&entries->arena);
}
