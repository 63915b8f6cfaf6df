/* The store for hf://. It uses huggingface_hub's token and cache, and lists one fixed commit. */
#include "core/base/text.h"
#include "core/json/json.h"
#include "core/remote/hub_address.h"
#include "core/remote/site.h"

#include <fnmatch.h>

#define COMMIT_DIGITS 40

wf_store_opener wf_hub_store_open;

static bool is_set(struct wf_env *env, const char *variable)
{
    static const char *const words[] = {"1", "on", "yes", "true"};
    const char *value = wf_env_variable(env, variable);
    for (size_t i = 0; i < WF_COUNT(words); i++)
        if (wf_str_is_any_case(wf_str_of(value), words[i]))
            return true;
    return false;
}

static bool is_commit(struct wf_str text)
{
    return text.bytes == COMMIT_DIGITS && strspn(text.data, "0123456789abcdef") == COMMIT_DIGITS;
}

static const char *in_home(struct wf_env *env, const char *variable, const char *name)
{
    const char *caches = wf_env_path(env, "XDG_CACHE_HOME", "~/.cache");
    const char *home = wf_env_path(env, "HF_HOME", wf_env_printf(env, "%s/huggingface", caches));
    return wf_env_path(env, variable, wf_env_printf(env, "%s/%s", home, name));
}

/* core/open/hub_cache.c shows the layout of this folder. */
static const char *cache_folder(struct wf_env *env, const struct wf_hub_address *address)
{
    const char *cache =
        wf_env_path(env, "HF_HUB_CACHE", in_home(env, "HUGGINGFACE_HUB_CACHE", "hub"));
    struct wf_str name = wf_str_of(address->repository);
    struct wf_str organization = wf_str_take_until(&name, '/');
    return wf_env_printf(env, "%s/%s--%.*s--%s", cache, address->type, (int)organization.bytes,
                         organization.data, name.data);
}

static const char *find_token(struct wf_env *env)
{
    if (is_set(env, "HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return "";
    const char *token = wf_env_variable(env, "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (!*token)
        token = wf_env_file(env, in_home(env, "HF_TOKEN_PATH", "token"));
    wf_env_check_header(env, token, "the Hugging Face token");
    return token;
}

/* The hub's own message is never shown, since it may quote the request. */
static bool explain(const struct wf_client *client, const struct wf_http_reply *reply,
                    struct wf_error *error)
{
    bool has_token = client->credentials.header;
    const char *code = reply->hub_error;
    const char *text = NULL;
    if (strcmp(code, "GatedRepo") == 0)
        text = has_token ? "the repository is gated; ask for access on its page, with the account "
                           "that the token is for"
                         : "the repository is gated; ask for access on its page, and set HF_TOKEN";
    else if (strcmp(code, "RevisionNotFound") == 0)
        text = "the repository has no such revision; check what follows the @";
    else if (strcmp(code, "EgressLimitReached") == 0)
        text = "the hub's limit on downloads is reached; try later";
    else if (reply->status == 401 && has_token &&
             wf_glob_matches("*credentials*", reply->hub_message, FNM_CASEFOLD))
        text = "the hub does not accept the token; renew HF_TOKEN, or run `hf auth login`";
    else if (strcmp(code, "RepoNotFound") == 0 || reply->status == 401)
        text = has_token ? "there is no such repository, or the token may not read it; check both"
                         : "there is no such repository, or it is private; check its name, or set "
                           "HF_TOKEN";
    else if (reply->status == 403)
        text = "the hub denies access (HTTP 403); check the name, and the rights of HF_TOKEN";
    if (text)
        wf_error_set(error, "%s", text);
    return text != NULL;
}

static bool take_listing(struct wf_site *site, const struct wf_json *listing, const char **commit,
                         struct wf_error *error)
{
    struct wf_str sha = wf_json_string(wf_json_get(listing, "sha"));
    const struct wf_json *files = wf_json_get(listing, "siblings");
    if (!is_commit(sha) || !wf_json_is_array(files))
        return wf_fail(error, "the hub's listing lacks its commit or its files; check HF_ENDPOINT");
    *commit = wf_env_copy(&site->env, sha);
    site->is_listed = true;
    WF_JSON_EACH(file, files) {
        uint64_t bytes;
        if (!wf_json_natural(wf_json_get(file, "size"), &bytes) || bytes > INT64_MAX)
            bytes = WF_UNKNOWN_BYTES;
        /* A large file redirects to another host, and one of unknown size may do so. */
        bool is_link = wf_json_is_object(wf_json_get(file, "lfs")) || bytes > WF_FIRST_BYTES;
        if (!wf_entries_add_listed(&site->entries, wf_json_string(wf_json_get(file, "rfilename")),
                                   bytes, is_link, error))
            return false;
    }
    return true;
}

static bool fetch_listing(struct wf_site *site, const char *url, const char **commit,
                          struct wf_error *error)
{
    struct wf_buffer body = {0};
    struct wf_arena scratch = {0};
    const struct wf_json *listing = NULL;
    bool ok = wf_client_get(&site->client, url, &body, error) &&
              ((listing = wf_json_parse((struct wf_str){body.data ? body.data : "", body.bytes},
                                        &scratch, error)) ||
               wf_fail_in(error, "the hub's listing")) &&
              take_listing(site, listing, commit, error);
    wf_arena_free(&scratch);
    wf_buffer_free(&body);
    if (!ok && !site->client.was_reached) {
        struct wf_error cause = *error;
        wf_error_set(error, "%s; HF_HUB_OFFLINE=1 uses the local cache", cause.text);
    }
    return ok;
}

static const char *revision_of(const struct wf_hub_address *address)
{
    return *address->revision ? address->revision : "main";
}

static const char *find_start(struct wf_env *env, struct wf_store *store, const char *root,
                              const struct wf_hub_address *address)
{
    const char *start =
        wf_env_printf(env, "%s%s%s", root, *address->path ? "/" : "", address->path);
    if (env->failed)
        return NULL;
    return *address->quant ? wf_hub_find_quant(env, store, start, address->quant) : start;
}

static bool configure(struct wf_site *site, const struct wf_hub_address *address,
                      struct wf_error *error)
{
    struct wf_env *env = &site->env;
    const char *endpoint = wf_env_variable(env, "HF_ENDPOINT");
    endpoint = wf_env_base_url(env, *endpoint ? endpoint : "https://huggingface.co");
    const char *token = find_token(env);
    site->is_private = *token;
    if (*token)
        site->client.credentials.header = wf_env_printf(env, "Authorization: Bearer %s", token);
    site->client.explain = explain;

    const char *name = strcmp(address->type, "models") == 0
                           ? address->repository
                           : wf_env_printf(env, "%s/%s", address->type, address->repository);
    const char *revision =
        wf_env_checked(env, wf_url_encode(&site->arena, wf_str_of(revision_of(address)), ""));
    site->root = wf_env_printf(env, "hf://%s%s%s", name, *address->revision ? "@" : "",
                               *address->revision ? revision : "");
    const char *listing = wf_env_printf(env, "%s/api/%s/%s/revision/%s?blobs=true", endpoint,
                                        address->type, address->repository, revision);
    const char *commit;
    if (!wf_site_set_url(site, listing, error) || !fetch_listing(site, listing, &commit, error) ||
        !(site->store.start = find_start(env, &site->store, site->root, address)))
        return wf_fail_in(error, "%s", site->root);
    site->copies = wf_env_printf(env, "%s/snapshots/%s", cache_folder(env, address), commit);
    return wf_site_set_url(site, wf_env_printf(env, "%s/%s/resolve/%s", endpoint, name, commit),
                           error);
}

static struct wf_store *open_offline(const struct wf_store_runtime *runtime, struct wf_env *env,
                                     const struct wf_hub_address *address)
{
    struct wf_error *error = env->error;
    const char *folder = cache_folder(env, address);
    const char *commit = revision_of(address);
    if (!is_commit(wf_str_of(commit)))
        commit = wf_env_file(env, wf_env_printf(env, "%s/refs/%s", folder, commit));
    const char *snapshot = wf_env_printf(env, "%s/snapshots/%s", folder, commit);
    struct wf_store *cache = env->failed ? NULL : wf_local_store_open(snapshot, NULL, error);
    enum wf_path_kind kind;
    const char *start = NULL;
    if (cache && cache->ops->stat(cache, snapshot, &kind, error)) {
        if (kind == WF_PATH_FOLDER && is_commit(wf_str_of(commit)))
            start = find_start(env, cache, snapshot, address);
        else
            wf_error_set(error, "it is not in the local cache, and HF_HUB_OFFLINE is set");
    }
    wf_store_close(cache);
    if (!start)
        wf_error_prefix(error, "hf://%s@%s", address->repository, revision_of(address));
    return start ? wf_local_store_open(start, runtime, error) : NULL;
}

struct wf_store *wf_hub_store_open(const char *url, const struct wf_store_runtime *runtime,
                                   struct wf_error *error)
{
    struct wf_arena scratch = {0};
    struct wf_env env = {&scratch, .error = error};
    struct wf_hub_address address;
    struct wf_store *store = NULL;
    if (!wf_hub_address_parse(&env, url, &address)) {
        wf_error_prefix(error, "%s", url);
    } else if (is_set(&env, "HF_HUB_OFFLINE")) {
        store = open_offline(runtime, &env, &address);
    } else {
        struct wf_site *site = wf_site_new(runtime, error);
        store = site ? wf_site_finish(site, configure(site, &address, error)) : NULL;
    }
    wf_arena_free(&scratch);
    return store;
}
