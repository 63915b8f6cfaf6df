/* The store for http:// and https://. Its root is the URL's folder, spelt as it was typed. */
#include "core/base/secrets.h"
#include "core/remote/site.h"

wf_store_opener wf_web_store_open;

static const char *decode(struct wf_site *site, struct wf_str text, const char *kept)
{
    return wf_env_checked(&site->env, wf_url_decode(&site->arena, text, kept));
}

/* People paste URLs with spaces and accents in them. What is encoded already stays as it is. */
static const char *repair(struct wf_site *site, struct wf_str text)
{
    return wf_env_checked(&site->env, wf_url_encode(&site->arena, text, "%!$&'()*+,/:;=?@[]"));
}

static bool configure(struct wf_site *site, struct wf_url_parts parts, struct wf_error *error)
{
    struct wf_env *env = &site->env;
    /* The start of such a password would be sent to DNS, and the rest to whoever answers. */
    if (wf_login_bytes(parts.scheme.data + parts.scheme.bytes) > parts.login.bytes + 1)
        return wf_fail(error, "it is unclear where the URL's login ends; in a password or a path, "
                              "write / ? # and @ as %%2F %%3F %%23 and %%40");
    if (parts.login.bytes > 0) {
        site->client.credentials.user = decode(site, wf_str_take_until(&parts.login, ':'), "");
        site->client.credentials.password = decode(site, parts.login, "");
    }
    site->store.is_one_file = parts.query.bytes > 0;
    site->is_private = site->store.is_one_file || site->client.credentials.user;

    const char *slash = memrchr(parts.path.data, '/', parts.path.bytes);
    struct wf_str folder = {parts.path.data, slash ? (size_t)(slash - parts.path.data) : 0};
    struct wf_str name = {slash ? slash + 1 : "", slash ? parts.path.bytes - folder.bytes - 1 : 0};
    site->root = wf_env_printf(env, "%.*s%.*s%s", (int)parts.scheme.bytes, parts.scheme.data,
                               (int)parts.host.bytes, parts.host.data, repair(site, folder));
    site->store.start = site->root;
    if (name.bytes > 0 || site->store.is_one_file) {
        site->store.start = wf_env_printf(env, "%s/%s", site->root,
                                          name.bytes > 0 ? decode(site, name, "/") : "model");
        site->start_url = wf_env_printf(env, "%s/%s%s", site->root, repair(site, name),
                                        repair(site, parts.query));
    }
    if (!wf_site_set_url(site, site->root, error))
        return false;
    return !site->start_url || strlen(site->start_url) < WF_URL_BYTES ||
           wf_fail(error, "the URL is longer than the limit of %zu bytes", WF_URL_BYTES - 1);
}

struct wf_store *wf_web_store_open(const char *url, const struct wf_store_runtime *runtime,
                                   struct wf_error *error)
{
    struct wf_site *site = wf_site_new(runtime, error);
    return site ? wf_site_finish(site, configure(site, wf_url_split(url), error)) : NULL;
}
