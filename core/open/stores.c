#include "core/open/stores.h"

#include "core/base/text.h"
#include "core/remote/url.h"

extern wf_store_opener wf_hub_store_open, wf_web_store_open, wf_s3_store_open, wf_ollama_store_open;

/* The first row that a path starts with, in any letter case, decides its store. */
static const struct {
    const char *start;
    wf_store_opener *open;
} stores[] = {
    {"hf://", wf_hub_store_open},
    {"https://huggingface.co/", wf_hub_store_open},
    {"https://www.huggingface.co/", wf_hub_store_open},
    {"https://hf.co/", wf_hub_store_open},
    {"https://", wf_web_store_open},
    {"http://", wf_web_store_open},
    {"s3://", wf_s3_store_open},
    {"ollama://", wf_ollama_store_open},
};

/* Messages hide the secrets of URLs, but cannot recognize one whose scheme is missing. */
static bool may_hold_secret(const char *path)
{
    return !strchr("/.", *path) &&
           (wf_glob_matches("*:*@*", path, 0) || wf_glob_matches("*[?]*=*", path, 0));
}

struct wf_store *wf_store_open(const char *path, const struct wf_store_runtime *runtime,
                               struct wf_error *error)
{
    for (size_t i = 0; i < WF_COUNT(stores); i++)
        if (wf_str_starts_with_any_case(wf_str_of(path), stores[i].start))
            return stores[i].open(path, runtime, error);

    struct wf_store *local = wf_local_store_open(path, runtime, error);
    struct wf_str scheme = wf_url_split(path).scheme;
    enum wf_path_kind kind;
    if (!local || (scheme.bytes == 0 && !may_hold_secret(path)) ||
        (local->ops->stat(local, path, &kind, error) && kind != WF_PATH_MISSING))
        return local;
    wf_store_close(local);
    if (scheme.bytes == 0)
        wf_error_set(error, "there is no such file, and its name is not shown since it may hold a "
                            "password; a URL starts with https://");
    else
        wf_error_set(error,
                     "%.*s is not supported; use a path, hf://, https://, s3:// or ollama://",
                     (int)scheme.bytes, scheme.data);
    return NULL;
}
