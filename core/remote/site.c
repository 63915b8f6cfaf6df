#include "core/remote/site.h"

#include "core/base/limits.h"
#include "core/remote/prefetch.h"
#include "core/remote/remote.h"
#include "core/remote/source.h"
#include "core/remote/usual_names.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct wf_site *site_of(struct wf_store *store)
{
    return (struct wf_site *)store;
}

/* Sets `*entry` to NULL if the path is certainly missing. For a known path it only reads. */
static bool find_entry(struct wf_site *site, const char *path, struct wf_site_entry **entry,
                       struct wf_error *error)
{
    char room[PATH_MAX];
    struct wf_str name;
    size_t root_bytes = strlen(site->root);
    while (site->root[root_bytes - 1] == '/') /* Joining a name to such a root drops a slash. */
        root_bytes--;
    *entry = NULL;
    if (strncmp(path, site->root, root_bytes) != 0 || !strchr("/", path[root_bytes]) ||
        !wf_entries_normalize(wf_str_of(path + root_bytes), room, &name))
        return true;
    *entry = wf_map_get(&site->entries.by_name, name);
    bool is_beside_one = site->store.is_one_file && strcmp(path, site->store.start) != 0;
    if (*entry || site->is_listed || is_beside_one)
        return true;
    *entry = wf_entries_add(&site->entries, name, WF_PATH_OTHER, error);
    return *entry != NULL;
}

/* Finds the file in the local cache. A copy of the wrong size is a failed download. */
static const char *find_copy(struct wf_site *site, const struct wf_site_entry *entry)
{
    struct wf_error ignored;
    const char *path = wf_arena_printf(&site->arena, "%s/%s", site->copies, entry->name.data);
    struct wf_source *copy = path ? wf_store_open_file(site->local, path, &ignored) : NULL;
    bool fits = copy && copy->bytes == entry->listed_bytes;
    wf_source_close(copy);
    return fits ? path : NULL;
}

static const char *url_of(struct wf_site *site, const struct wf_site_entry *entry, const char *path)
{
    if (site->start_url && strcmp(path, site->store.start) == 0)
        return site->start_url;
    const char *encoded = wf_url_encode(&site->arena, entry->name, "/");
    return encoded ? wf_arena_printf(&site->arena, "%s/%s", site->url, encoded) : NULL;
}

/* Gives an entry that may be a file its local `copy` or its remote `file`, with no request. */
static bool prepare(struct wf_site *site, struct wf_site_entry *entry, const char *path,
                    struct wf_error *error)
{
    if (entry->copy || entry->file || entry->kind == WF_PATH_FOLDER)
        return true;
    if (site->local && (entry->copy = find_copy(site, entry)))
        return true;
    if (site->file_count >= WF_MAX_REMOTE_FILES)
        return wf_fail(error, "more remote files than the limit of %u", WF_MAX_REMOTE_FILES);
    const char *url = url_of(site, entry, path);
    entry->file = url ? wf_arena_alloc(&site->arena, 1, sizeof *entry->file) : NULL;
    if (!entry->file)
        return wf_fail_memory(error);
    wf_remote_file_init(entry->file, &site->client, url);
    entry->file->bytes = entry->listed_bytes;
    entry->file->is_hub_link = entry->is_hub_link;
    entry->previous_file = site->last_file;
    site->last_file = entry;
    site->file_count++;
    return true;
}

static bool needs_pin(const struct wf_site_entry *entry)
{
    return entry->file && !entry->file->is_pinned && entry->kind != WF_PATH_MISSING &&
           entry->kind != WF_PATH_FOLDER;
}

/* Makes the file's first request. A failure is remembered, so no file is waited for twice. */
static bool pin(struct wf_site *site, struct wf_site_entry *entry, struct wf_error *error)
{
    if (entry->failure) {
        *error = *entry->failure;
        return false;
    }
    if (!needs_pin(entry))
        return true;
    bool ok = wf_prefetcher_pin(site->prefetcher, entry->file, error);
    if (ok || (error->code == ENOENT && entry->kind == WF_PATH_OTHER)) {
        entry->kind = ok ? WF_PATH_FILE : WF_PATH_MISSING;
        return true;
    }
    if (error->code == ENOENT) /* The file is listed, so its absence is a real error. */
        error->code = EIO;
    entry->failure = malloc(sizeof *error);
    if (entry->failure)
        *entry->failure = *error;
    return false;
}

struct batch {
    struct wf_site *site;
    size_t count;
    struct wf_site_entry *entries[];
};

static bool pin_in_batch(void *context, size_t index)
{
    struct batch *batch = context;
    struct wf_error ignored; /* The entry keeps the error. */
    return pin(batch->site, batch->entries[index], &ignored);
}

static bool expect_files(struct wf_store *store, const char *const *paths, size_t count)
{
    struct wf_site *site = site_of(store);
    struct batch *batch = calloc(1, sizeof *batch + count * sizeof(struct wf_site_entry *));
    if (!batch)
        return false;
    batch->site = site;
    struct wf_error ignored; /* An error here recurs when the file is opened. */
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct wf_site_entry *entry;
        ok = find_entry(site, paths[i], &entry, &ignored) &&
             (!entry || prepare(site, entry, paths[i], &ignored));
        if (ok && entry && needs_pin(entry) && !entry->is_in_batch) {
            entry->is_in_batch = true;
            batch->entries[batch->count++] = entry;
        }
    }
    ok = ok && wf_parallel_for(batch->count, store->connections, pin_in_batch, batch);
    for (size_t i = 0; i < batch->count; i++)
        batch->entries[i]->is_in_batch = false;
    free(batch);
    return ok;
}

/* Finds out whether a path is a file. */
static bool probe_file(struct wf_site *site, const char *path, struct wf_site_entry **entry,
                       struct wf_error *error)
{
    return (find_entry(site, path, entry, error) &&
            (!*entry || (prepare(site, *entry, path, error) && pin(site, *entry, error)))) ||
           wf_fail_in(error, "%s", path);
}

static void add_if_file(const struct wf_site_entry *entry, struct wf_buffer *names)
{
    if (entry && entry->kind == WF_PATH_FILE)
        wf_buffer_add(names, wf_site_entry_last_step(entry).data,
                      wf_site_entry_last_step(entry).bytes + 1);
}

/* A file that the server denies counts as absent here, since many deny all hidden names. */
static bool add_training_names(struct wf_site *site, const char *folder, struct wf_buffer *names,
                               struct wf_error *error)
{
    const char *paths[WF_MAX_USUAL_NAMES];
    size_t count = wf_training_paths(&site->arena, folder, paths);
    expect_files(&site->store, paths, count);
    for (size_t i = 0; i < count; i++) {
        struct wf_site_entry *entry;
        if (probe_file(site, paths[i], &entry, &(struct wf_error){0}))
            add_if_file(entry, names);
    }
    return count > 0 || wf_fail_memory(error);
}

/* Without a listing, a folder is taken to hold those of the usual names that the server has. */
static bool list_by_probing(struct wf_site *site, const char *folder, struct wf_buffer *names,
                            struct wf_error *error)
{
    struct wf_site_entry *start;
    if (!find_entry(site, site->store.start, &start, error))
        return false;
    bool is_beside_start =
        start && start->kind == WF_PATH_FILE && !wf_str_ends_with(start->name, "model_index.json");
    const char *paths[WF_MAX_USUAL_NAMES];
    size_t count = wf_usual_paths(
        &site->arena, folder, is_beside_start ? wf_site_entry_last_step(start).data : NULL, paths);
    if (count == 0)
        return wf_fail_memory(error);
    expect_files(&site->store, paths, count);
    bool has_model = false;
    for (size_t i = 0; i < count; i++) {
        struct wf_site_entry *entry;
        if (!probe_file(site, paths[i], &entry, error))
            return false;
        add_if_file(entry, names);
        has_model |=
            entry && entry->kind == WF_PATH_FILE && !wf_str_ends_with(entry->name, "config.json");
    }
    return has_model || strcmp(folder, site->store.start) != 0 ||
           add_training_names(site, folder, names, error);
}

static bool list_folder(struct wf_store *store, const char *folder, struct wf_buffer *names,
                        struct wf_error *error)
{
    struct wf_site *site = site_of(store);
    if (!site->is_listed)
        return list_by_probing(site, folder, names, error);
    struct wf_site_entry *entry;
    if (!find_entry(site, folder, &entry, error))
        return false;
    if (!entry)
        return wf_fail_errno(error, ENOENT, "%s: cannot be listed", folder);
    for (entry = entry->first_child; entry; entry = entry->sibling) {
        wf_buffer_add(names, wf_site_entry_last_step(entry).data,
                      wf_site_entry_last_step(entry).bytes);
        wf_buffer_add_char(names, '\0');
    }
    return true;
}

static bool check_if_folder(struct wf_site *site, struct wf_site_entry *entry, const char *path,
                            struct wf_error *error)
{
    struct wf_buffer names = {0};
    bool ok =
        list_by_probing(site, path, &names, error) && (!names.failed || wf_fail_memory(error));
    if (ok && names.bytes > 0)
        entry->kind = WF_PATH_FOLDER;
    wf_buffer_free(&names);
    return ok;
}

/*
 * Servers answer for a folder's URL in too many ways, so a folder is recognized by its files. A
 * name with no dot, such as a pipeline's "unet", is tried as a folder first. The path that the user
 * named is tried as a file first.
 */
static bool find_kind(struct wf_site *site, struct wf_site_entry *entry, const char *path,
                      struct wf_error *error)
{
    bool is_start = strcmp(path, site->store.start) == 0;
    bool has_dot = strchr(wf_site_entry_last_step(entry).data, '.');
    if (!is_start && !has_dot && !check_if_folder(site, entry, path, error))
        return false;
    if (!probe_file(site, path, &(struct wf_site_entry *){0}, error))
        return false;
    bool may_be_folder = is_start && !has_dot && !site->store.is_one_file;
    return entry->kind != WF_PATH_MISSING || !may_be_folder ||
           check_if_folder(site, entry, path, error);
}

static bool stat_path(struct wf_store *store, const char *path, enum wf_path_kind *kind,
                      struct wf_error *error)
{
    struct wf_site_entry *entry;
    if (!find_entry(site_of(store), path, &entry, error))
        return wf_fail_in(error, "%s", path);
    if (entry && entry->kind == WF_PATH_OTHER && !find_kind(site_of(store), entry, path, error))
        return false;
    *kind = entry ? entry->kind : WF_PATH_MISSING;
    return true;
}

static struct wf_source *open_file(struct wf_store *store, const char *path, struct wf_error *error)
{
    struct wf_site *site = site_of(store);
    struct wf_site_entry *entry;
    if (!probe_file(site, path, &entry, error))
        return NULL;
    if (!entry || entry->kind != WF_PATH_FILE) {
        bool is_folder = entry && entry->kind == WF_PATH_FOLDER;
        wf_error_set(error, "%s: %s", path,
                     is_folder ? "this is a folder" : "the server has no such file");
        error->code = is_folder ? EBADMSG : ENOENT;
        return NULL;
    }
    struct wf_source *source =
        entry->copy ? wf_store_open_file(site->local, entry->copy, error)
                    : wf_remote_source_new(site->prefetcher, entry->file, path, error);
    if (source && site->is_private) {
        source->access.owner = geteuid();
        source->access.read_bits = S_IRUSR;
    }
    return source;
}

/* A listing of one commit pins the file, or `bytes` does. The first reply then tells its version.
 */
static struct wf_source *open_unasked(struct wf_store *store, const char *path, uint64_t bytes,
                                      struct wf_error *error)
{
    struct wf_site *site = site_of(store);
    struct wf_site_entry *entry = NULL;
    if ((site->is_immutable || (bytes > 0 && !site->is_listed)) &&
        (!find_entry(site, path, &entry, error) || (entry && !prepare(site, entry, path, error))))
        return NULL;
    if (entry && needs_pin(entry) && !entry->failure) {
        entry->kind = WF_PATH_FILE;
        entry->file->is_pinned = true;
        entry->file->is_presumed = !site->is_listed;
        entry->file->bytes = site->is_listed ? entry->file->bytes : bytes;
    }
    return open_file(store, path, error);
}

static const char *find_warning(const struct wf_store *store)
{
    const struct wf_site *site = (const struct wf_site *)store;
    if (site->warning || site->is_immutable)
        return site->warning;
    for (const struct wf_site_entry *each = site->last_file; each; each = each->previous_file)
        if (each->file->lacks_version && each->file->bytes > 0)
            return "the server gives neither an ETag nor a date, so a change that keeps a file's "
                   "size would go unnoticed";
    return NULL;
}

static void close_site(struct wf_store *store)
{
    struct wf_site *site = site_of(store);
    wf_prefetcher_forget(site->prefetcher, &site->client);
    for (struct wf_site_entry *each = site->last_file; each; each = each->previous_file) {
        wf_remote_file_destroy(each->file);
        free(each->failure);
    }
    wf_store_close(site->local);
    wf_entries_free(&site->entries);
    wf_arena_free(&site->arena);
    free(site);
}

static const struct wf_store_ops ops = {
    .stat = stat_path,
    .list = list_folder,
    .open = open_file,
    .open_unasked = open_unasked,
    .expect = expect_files,
    .warning = find_warning,
    .close = close_site,
};

struct wf_site *wf_site_new(const struct wf_store_runtime *runtime, struct wf_error *error)
{
    struct wf_remote *remote = runtime->remote;
    if (!wf_remote_start(remote, error))
        return NULL;
    struct wf_site *site = wf_alloc(sizeof *site, error);
    if (!site)
        return NULL;
    site->store = (struct wf_store){&ops, .connections = remote->connections, .users = 1};
    site->env = (struct wf_env){&site->arena, .error = error};
    site->runtime = runtime;
    site->prefetcher = remote->prefetcher;
    site->client.transfers = remote->transfers;
    site->client.traffic = &remote->traffic;
    site->client.timeout = remote->timeout;
    const char *file = wf_env_variable(&site->env, "CURL_CA_BUNDLE", "SSL_CERT_FILE");
    const char *folder = wf_env_variable(&site->env, "SSL_CERT_DIR");
    if (*file)
        site->client.ca_file = wf_env_absolute(&site->env, file);
    else if (*folder)
        site->client.ca_folder = wf_env_absolute(&site->env, folder);
    site->env.failed |= !wf_entries_add(&site->entries, wf_str_of(""), WF_PATH_FOLDER, error);
    return site;
}

bool wf_site_set_url(struct wf_site *site, const char *url, struct wf_error *error)
{
    site->url = url;
    if (site->env.failed)
        return false;
    /* The error does not quote an invalid URL, since any part of it may be a secret. */
    return (strlen(url) < WF_URL_BYTES / 4 && wf_url_origin(url, site->client.origin)) ||
           wf_fail(error, "the server's address is not a valid http or https URL");
}

struct wf_store *wf_site_finish(struct wf_site *site, bool ok)
{
    ok = ok && !site->env.failed;
    site->store.guesses_names = !site->is_listed;
    if (ok && site->copies)
        ok = (site->local = wf_local_store_open(site->copies, site->runtime, site->env.error));
    if (ok)
        return &site->store;
    wf_store_close(&site->store);
    return NULL;
}
