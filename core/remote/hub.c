/* The store for hf://. It uses huggingface_hub's token and cache, and lists one fixed commit. */
#include "core/base/text.h"
#include "core/remote/hub_listing.h"

#include <fnmatch.h>
#include <stdlib.h>

wf_store_opener wf_hub_store_open;

static bool is_true(const char *value)
{
    static const char *const words[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; i < WF_COUNT(words); i++)
        if (wf_str_is_any_case(wf_str_of(value), words[i]))
            return true;
    return false;
}

static const char *path_in(struct wf_env *env, const char *folder, const char *name)
{
    return wf_env_printf(env, "%s%s%s", folder, *folder ? "/" : "", name);
}

static const char *in_home(struct wf_env *env, const char *variable, const char *name)
{
    const char *caches = wf_env_path(env, "XDG_CACHE_HOME", "~/.cache");
    const char *home = wf_env_path(env, "HF_HOME", path_in(env, caches, "huggingface"));
    return wf_env_path(env, variable, path_in(env, home, name));
}

/* core/open/hub_cache.c shows the layout of this folder. */
static const char *cache_folder(struct wf_env *env, const struct wf_hub_address *address)
{
    const char *cache =
        wf_env_path(env, "HF_HUB_CACHE", in_home(env, "HUGGINGFACE_HUB_CACHE", "hub"));
    struct wf_str name = wf_str_of(address->repository);
    struct wf_str organization = wf_str_take_until(&name, '/');
    return path_in(env, cache,
                   wf_env_printf(env, "%s--%.*s--%s", address->type, (int)organization.bytes,
                                 organization.data, name.data));
}

static bool find_token(struct wf_site *site, struct wf_error *error)
{
    struct wf_env *env = &site->env;
    if (is_true(wf_env_variable(env, "HF_HUB_DISABLE_IMPLICIT_TOKEN")))
        return true;
    if (*wf_env_variable(env, "HF_OIDC_RESOURCE"))
        return wf_fail(error, "HF_OIDC_RESOURCE is set, and weightfs cannot get a token that way; "
                              "unset it, and set HF_TOKEN");
    const char *token = wf_env_variable(env, "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    const char *file = *token ? NULL : wf_env_absolute(env, in_home(env, "HF_TOKEN_PATH", "token"));
    site->client.credentials.header = wf_env_bearer(env, file ? wf_env_file(env, file) : token);
    site->is_private = site->client.credentials.header;
    site->client.token_file = site->is_private ? file : NULL;
    return !env->failed;
}

/* Fails where huggingface_hub or llama.cpp would take the token to another hub than we would. */
static const char *find_endpoint(struct wf_env *env, const struct wf_hub_address *address)
{
    const char *endpoint =
        getenv("HF_ENDPOINT") ? wf_env_variable(env, "HF_ENDPOINT") : "https://huggingface.co";
    endpoint = wf_env_base_url(env, endpoint);
    const char *for_quants =
        wf_env_base_url(env, *address->quant ? wf_env_variable(env, "MODEL_ENDPOINT") : "");
    if (!*endpoint)
        wf_error_set(env->error, "HF_ENDPOINT is empty; unset it, or name a hub");
    else if (*for_quants && strcmp(for_quants, endpoint) != 0)
        wf_error_set(env->error, "llama.cpp's MODEL_ENDPOINT names another hub; unset it, or set "
                                 "HF_ENDPOINT to the same");
    else
        return endpoint;
    return NULL;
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

static bool list_files(struct wf_site *site, const struct wf_hub_address *address,
                       const char *endpoint, const char *name, struct wf_error *error)
{
    struct wf_env *env = &site->env;
    const char *api =
        wf_env_printf(env, "%s/api/%s/%s", endpoint, address->type, address->repository);
    const char *files = wf_env_printf(env, "%s/%s/resolve", endpoint, name);
    site->is_listed = true;
    if (!wf_site_set_url(site, files, error))
        return false;
    if (wf_hub_address_is_bucket(address))
        return wf_hub_list_bucket(site, api, address->path);

    const char *cache = cache_folder(env, address);
    const char *commit;
    if (!wf_hub_list_repository(site, api, revision_of(address), cache, &commit))
        return false;
    site->is_immutable = true;
    site->copies = wf_env_printf(env, "%s/snapshots/%s", cache, commit);
    return wf_site_set_url(site, wf_env_printf(env, "%s/%s", files, commit), error);
}

/* What a listing from the cache lacks, the hub may well have. */
static bool set_start(struct wf_site *site, const struct wf_hub_address *address,
                      struct wf_error *error)
{
    struct wf_store *store = &site->store;
    enum wf_path_kind kind;
    store->start = find_start(&site->env, store, site->root, address);
    if (!site->warning)
        return store->start;
    return (store->start && store->ops->stat(store, store->start, &kind, error) &&
            kind != WF_PATH_MISSING) ||
           wf_fail(error, "%s was not found; %s", *address->quant ? address->quant : address->path,
                   site->warning);
}

static bool configure(struct wf_site *site, const struct wf_hub_address *address,
                      struct wf_error *error)
{
    struct wf_env *env = &site->env;
    const char *name = strcmp(address->type, "models") == 0
                           ? address->repository
                           : wf_env_printf(env, "%s/%s", address->type, address->repository);
    const char *revision =
        wf_env_checked(env, wf_url_encode(&site->arena, wf_str_of(address->revision), ""));
    site->root = wf_env_printf(env, "hf://%s%s%s", name, *revision ? "@" : "", revision);
    site->client.explain = explain;
    site->client.proxies = wf_proxies_read(env, true);
    const char *endpoint = find_endpoint(env, address);
    return (endpoint && find_token(site, error) &&
            list_files(site, address, endpoint, name, error) && set_start(site, address, error)) ||
           wf_fail_in(error, "%s", site->root);
}

static const char *offline_variable(struct wf_env *env)
{
    return *wf_env_variable(env, "HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
}

static struct wf_store *open_offline(const struct wf_store_runtime *runtime, struct wf_env *env,
                                     const struct wf_hub_address *address)
{
    struct wf_error *error = env->error;
    const char *folder = cache_folder(env, address);
    const char *commit = wf_hub_cached_commit(env, folder, revision_of(address));
    const char *snapshot = wf_env_printf(env, "%s/snapshots/%s", folder, commit);
    struct wf_store *cache = env->failed ? NULL : wf_local_store_open(snapshot, NULL, error);
    enum wf_path_kind kind;
    const char *start = NULL;
    if (cache && cache->ops->stat(cache, snapshot, &kind, error)) {
        if (kind == WF_PATH_FOLDER && *commit)
            start = find_start(env, cache, snapshot, address);
        else
            wf_error_set(error, "it is not in the local cache, and %s is set",
                         offline_variable(env));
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
    } else if (is_true(wf_env_variable(&env, "HUGGINGFACE_CO_STAGING"))) {
        wf_error_set(error,
                     "HUGGINGFACE_CO_STAGING is not supported; unset it, and set HF_ENDPOINT");
    } else if (is_true(wf_env_variable(&env, offline_variable(&env)))) {
        store = open_offline(runtime, &env, &address);
    } else {
        struct wf_site *site = wf_site_new(runtime, error);
        store = site ? wf_site_finish(site, configure(site, &address, error)) : NULL;
    }
    wf_arena_free(&scratch);
    return store;
}
