#include "core/remote/hub_listing.h"

#include "core/base/limits.h"
#include "core/base/text.h"
#include "core/json/file.h"

#include <stdio.h>

#define MAX_PAGES 1000U
#define MAX_BYTES_OF_PAGES (8 * WF_MAX_LISTING_BYTES)

struct lister {
    struct wf_site *site;
    struct wf_error *error;
    struct wf_arena json;        /* holds the last document */
    struct wf_exchange exchange; /* the last one */
    uint64_t fetched_bytes;
    const char *commit;

    const char *cache;
    struct wf_store *local;
    size_t cached_weights; /* how many files of the snapshot may hold weights */
};

/* A commit is a SHA-1 or a SHA-256. */
static bool is_commit(struct wf_str text)
{
    return (text.bytes == 40 || text.bytes == 64) &&
           strspn(text.data, "0123456789abcdef") == text.bytes;
}

const char *wf_hub_cached_commit(struct wf_env *env, const char *cache, const char *revision)
{
    if (is_commit(wf_str_of(revision)))
        return revision;
    const char *text = wf_env_file(env, wf_env_printf(env, "%s/refs/%s", cache, revision));
    struct wf_str commit = wf_str_trim(wf_str_of(text));
    return is_commit(commit) ? wf_env_copy(env, commit) : "";
}

static bool add_file(struct lister *lister, struct wf_str name, const struct wf_json *file)
{
    uint64_t bytes;
    if (!wf_json_natural(wf_json_get(file, "size"), &bytes) || bytes > INT64_MAX)
        bytes = WF_UNKNOWN_BYTES;
    /* A large file redirects to another host, and one of unknown size may do so. */
    bool is_link = wf_json_is_object(wf_json_get(file, "lfs")) || wf_json_get(file, "lfs_size") ||
                   wf_json_is_string(wf_json_get(file, "xetHash")) || bytes > WF_FIRST_BYTES;
    return wf_entries_add_listed(&lister->site->entries, name, bytes, is_link, lister->error);
}

static const struct wf_json *fetch(struct lister *lister, const char *url, bool tries_once)
{
    struct wf_exchange *exchange = &lister->exchange;
    *exchange = (struct wf_exchange){&lister->site->client, .tries_once = tries_once};
    (void)snprintf(exchange->url, sizeof exchange->url, "%s", url);
    wf_arena_free(&lister->json);
    struct wf_buffer body = {0};
    const struct wf_json *root = NULL;
    if (wf_exchange_get(exchange, &body, lister->error) &&
        !(root = wf_json_parse((struct wf_str){body.data ? body.data : "", body.bytes},
                               &lister->json, lister->error)))
        wf_error_prefix(lister->error, "the hub's listing");
    lister->fetched_bytes += body.bytes;
    wf_buffer_free(&body);
    return root;
}

static bool fetch_pages(struct lister *lister, const char *first)
{
    char url[WF_URL_BYTES];
    (void)snprintf(url, sizeof url, "%s", first);
    for (unsigned pages = 0; pages < MAX_PAGES && lister->fetched_bytes <= MAX_BYTES_OF_PAGES;
         pages++) {
        const struct wf_json *page = fetch(lister, url, false);
        if (!page) {
            if (pages > 0) /* Only a first page can be missing. */
                lister->error->code = EIO;
            return false;
        }
        if (!wf_json_is_array(page))
            return wf_fail(lister->error, "the hub's listing is not a list; check HF_ENDPOINT");
        WF_JSON_EACH(item, page)
            if (wf_str_is(wf_json_string(wf_json_get(item, "type")), "file") &&
                !add_file(lister, wf_json_string(wf_json_get(item, "path")), item))
                return false;
        const char *next = lister->exchange.reply.next_page;
        if (!*next)
            return true;
        memcpy(url, lister->exchange.url, sizeof url);
        if (!wf_url_follow(url, next, lister->error))
            return false;
    }
    return wf_fail(lister->error, "the hub's listing is over the limit of %u pages or %u bytes",
                   MAX_PAGES, MAX_BYTES_OF_PAGES);
}

/* Returns the files that huggingface_hub has noted for a commit, or NULL. */
static const struct wf_json *read_noted_files(struct lister *lister, const char *commit)
{
    struct wf_error ignored;
    const char *path = wf_env_printf(&lister->site->env, "%s/trees/%s.json", lister->cache, commit);
    const struct wf_json *root =
        wf_json_parse_file(lister->local, path, &(struct wf_access){0}, &lister->json, &ignored);
    const struct wf_json *files = wf_json_get(root, "files");
    uint64_t version;
    bool is_known = wf_json_natural(wf_json_get(root, "format_version"), &version) && version == 1;
    return is_known && wf_json_is_object(files) ? files : NULL;
}

static bool add_noted_files(struct lister *lister, const struct wf_json *files)
{
    WF_JSON_EACH(file, files)
        if (!add_file(lister, wf_json_name(file), file))
            return false;
    return true;
}

static bool list_from_hub(struct lister *lister, const char *api, const char *revision,
                          bool tries_once)
{
    struct wf_env *env = &lister->site->env;
    const char *encoded = wf_env_checked(env, wf_url_encode(env->arena, wf_str_of(revision), ""));
    const char *url = wf_env_printf(env, "%s/revision/%s?blobs=true", api, encoded);
    const struct wf_json *info = env->failed ? NULL : fetch(lister, url, tries_once);
    if (!info)
        return false;
    struct wf_str sha = wf_json_string(wf_json_get(info, "sha"));
    if (!is_commit(sha))
        return wf_fail(lister->error, "the hub's listing lacks its commit; check HF_ENDPOINT");
    lister->commit = wf_env_copy(env, sha);
    const struct wf_json *siblings = wf_json_get(info, "siblings");
    bool has_siblings = wf_json_is_array(siblings);
    WF_JSON_EACH(file, siblings)
        if (!add_file(lister, wf_json_string(wf_json_get(file, "rfilename")), file))
            return false;

    /* The hub may cut the siblings short. Some mirrors have nothing else, and give all of them. */
    const struct wf_json *noted = read_noted_files(lister, lister->commit);
    if (noted)
        return add_noted_files(lister, noted);
    url = wf_env_printf(env, "%s/tree/%s?recursive=true", api, lister->commit);
    return !env->failed &&
           (fetch_pages(lister, url) || (has_siblings && lister->error->code == ENOENT));
}

static bool may_hold_weights(const char *path)
{
    static const char *const others[] = {".json", ".txt", ".md", ".jinja", ".model"};
    for (size_t i = 0; i < WF_COUNT(others); i++)
        if (wf_str_ends_with(wf_str_of(path), others[i]))
            return false;
    return true;
}

static bool add_snapshot(struct lister *lister, const char *path, size_t root_bytes, unsigned depth)
{
    struct wf_store *local = lister->local;
    struct wf_error ignored; /* What cannot be read counts as not cached. */
    struct wf_source *file = depth > 0 ? wf_store_open_file(local, path, &ignored) : NULL;
    if (file) {
        uint64_t bytes = file->bytes;
        wf_source_close(file);
        lister->cached_weights += may_hold_weights(path);
        return wf_entries_add_listed(&lister->site->entries, wf_str_of(path + root_bytes + 1),
                                     bytes, true, lister->error);
    }
    struct wf_buffer names = {0};
    bool is_folder = depth < WF_MAX_NESTING &&
                     !wf_store_read_link(local, path, (char[PATH_MAX]){0}) &&
                     local->ops->list(local, path, &names, &ignored);
    bool ok = !names.failed || wf_fail_memory(lister->error);
    for (size_t at = 0; ok && is_folder && at < names.bytes; at += strlen(names.data + at) + 1)
        if (names.data[at] != '.')
            ok = add_snapshot(lister,
                              wf_env_printf(&lister->site->env, "%s/%s", path, names.data + at),
                              root_bytes, depth + 1);
    wf_buffer_free(&names);
    return ok;
}

/* On failure, the hub's error stays. */
static bool list_from_cache(struct lister *lister)
{
    struct wf_site *site = lister->site;
    struct wf_error cause = *lister->error;
    const char *snapshot =
        wf_env_printf(&site->env, "%s/snapshots/%s", lister->cache, lister->commit);
    const struct wf_json *noted = read_noted_files(lister, lister->commit);
    if (noted ? !add_noted_files(lister, noted)
              : !add_snapshot(lister, snapshot, strlen(snapshot), 0) || lister->cached_weights == 0)
        return false;
    site->warning = wf_env_printf(
        &site->env, "this is commit %s%s in the local cache, since the hub gave no listing: %s",
        lister->commit, noted ? "" : ", as far as it is", cause.text);
    return true;
}

/* As in huggingface_hub, the cache does not hide a wrong revision or a proxy's refusal. */
static bool may_use_cache(const struct wf_http_reply *reply)
{
    return reply->status != 200 && !reply->is_from_proxy &&
           strcmp(reply->hub_error, "RevisionNotFound") != 0;
}

bool wf_hub_list_repository(struct wf_site *site, const char *api, const char *revision,
                            const char *cache, const char **commit)
{
    struct wf_error ignored;
    struct wf_env lenient = {&site->arena, .error = &ignored}; /* The cache may be unreadable. */
    struct lister lister = {site, site->env.error, .cache = cache};
    lister.commit = wf_hub_cached_commit(&lenient, cache, revision);
    if (!(lister.local = wf_local_store_open(cache, NULL, lister.error)))
        return false;
    bool is_noted = *lister.commit && read_noted_files(&lister, lister.commit);
    bool ok = list_from_hub(&lister, api, revision, is_noted) ||
              (*lister.commit && may_use_cache(&lister.exchange.reply) && list_from_cache(&lister));
    *commit = lister.commit;
    wf_store_close(lister.local);
    wf_arena_free(&lister.json);
    return ok;
}

bool wf_hub_list_bucket(struct wf_site *site, const char *api, const char *path)
{
    struct wf_env *env = &site->env;
    const char *slash = strrchr(path, '/');
    struct wf_str folder = {path, slash ? (size_t)(slash - path) : 0};
    const char *url = wf_env_printf(env, "%s/tree%s%s?recursive=true", api, slash ? "/" : "",
                                    wf_env_checked(env, wf_url_encode(env->arena, folder, "")));
    struct lister lister = {site, .error = env->error};
    bool ok = !env->failed && fetch_pages(&lister, url);
    wf_arena_free(&lister.json);
    return ok;
}
