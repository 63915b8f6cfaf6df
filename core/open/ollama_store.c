/* ollama://[HOST/][NAMESPACE/]MODEL[:TAG] is only another name for a local manifest. */
#include "core/base/text.h"
#include "core/open/search.h"
#include "core/remote/environment.h"

enum {
    HOST,
    NAMESPACE,
    MODEL,
    TAG,
    STEP_COUNT
};

wf_store_opener wf_ollama_store_open;

static const char *const usual_folders[] = {
    "~/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models",
    "/var/lib/ollama",  "/var/snap/ollama/common/models",
};

/* Ollama tries these in this order. */
static const struct {
    const char *folder;
    const char *default_host;
} manifest_folders[] = {{"manifests-v2", "ollama.com"}, {"manifests", "registry.ollama.ai"}};

/* Leaves the host NULL if none is named. */
static bool split_name(struct wf_env *env, const char *name, const char *steps[STEP_COUNT])
{
    struct wf_str rest = wf_str_of(name);
    const char *colon = strchr(wf_path_name(name), ':');
    if (colon) {
        steps[TAG] = colon + 1;
        rest.bytes = (size_t)(colon - name);
    }
    for (int step = MODEL; step >= HOST; step--) {
        const char *slash = memrchr(name, '/', rest.bytes);
        size_t start = slash ? (size_t)(slash + 1 - name) : 0;
        steps[step] = wf_env_copy(env, (struct wf_str){name + start, rest.bytes - start});
        if (!slash)
            return *steps[MODEL] && *steps[TAG];
        rest.bytes = start - 1;
    }
    return false;
}

/* Appends `name` to `*path`, in any letter case as Ollama does. If it is absent, gives NULL. */
static bool step_into(struct wf_search *search, const char **path, const char *name)
{
    struct wf_listing listing = {0};
    if (!wf_search_is_missing(search, *path) && !wf_search_list(search, *path, &listing))
        return false;
    const char *found = NULL;
    for (size_t i = 0; i < listing.count; i++)
        if (found ? strcmp(listing.names[i], name) == 0
                  : wf_str_is_any_case(wf_str_of(listing.names[i]), name))
            found = listing.names[i];
    *path = found ? wf_search_join(search, *path, found) : NULL;
    return *path || !found;
}

static bool find_in(struct wf_search *search, const char *folder,
                    const char *const steps[STEP_COUNT], const char **manifest)
{
    for (size_t i = 0; !*manifest && i < WF_COUNT(manifest_folders); i++) {
        *manifest = wf_search_join(search, folder, manifest_folders[i].folder);
        if (!*manifest)
            return false;
        for (int step = HOST; *manifest && step < STEP_COUNT; step++)
            if (!step_into(search, manifest,
                           steps[step] ? steps[step] : manifest_folders[i].default_host))
                return false;
    }
    return true;
}

static const char *find_manifest(struct wf_search *search, const char *name)
{
    struct wf_env env = {&search->scratch, .error = search->error};
    const char *steps[STEP_COUNT] = {[NAMESPACE] = "library", [TAG] = "latest"};
    if (!split_name(&env, name, steps)) {
        if (!env.failed)
            wf_error_set(search->error, "expected ollama://NAME[:TAG]");
        return NULL;
    }
    const char *chosen = wf_env_variable(&env, "OLLAMA_MODELS");
    const char *manifest = NULL;
    for (size_t i = 0; !manifest && i < (*chosen ? 1 : WF_COUNT(usual_folders)); i++) {
        const char *folder = wf_env_path(&env, "OLLAMA_MODELS", usual_folders[i]);
        if (env.failed || !find_in(search, folder, steps, &manifest))
            return NULL;
    }
    if (!manifest)
        wf_error_set(search->error, "it is not in %s; run `ollama pull`, or set OLLAMA_MODELS",
                     *chosen ? chosen : "Ollama's usual folders");
    return manifest;
}

struct wf_store *wf_ollama_store_open(const char *url, const struct wf_store_runtime *runtime,
                                      struct wf_error *error)
{
    struct wf_search search = {.store = wf_local_store_open(url, runtime, error), .error = error};
    const char *manifest = search.store ? find_manifest(&search, url + strlen("ollama://")) : NULL;
    if (!manifest)
        wf_error_prefix(error, "%s", url);
    struct wf_store *store = manifest ? wf_local_store_open(manifest, runtime, error) : NULL;
    wf_store_close(search.store);
    wf_arena_free(&search.scratch);
    return store;
}
