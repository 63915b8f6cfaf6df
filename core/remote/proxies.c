#include "core/remote/proxies.h"

#include "core/base/text.h"

#include <stdlib.h>

/* The name in lower case counts even if its value is empty. */
static const char *read_variable(struct wf_env *env, const char *lower, const char *upper)
{
    return wf_env_variable(env, getenv(lower) ? lower : upper);
}

struct wf_proxies wf_proxies_read(struct wf_env *env, bool honours_all_proxy)
{
    /* In a CGI script, HTTP_PROXY comes from a header of the request. */
    const char *http =
        read_variable(env, "http_proxy", getenv("REQUEST_METHOD") ? "http_proxy" : "HTTP_PROXY");
    const char *https = read_variable(env, "https_proxy", "HTTPS_PROXY");
    const char *all = honours_all_proxy ? read_variable(env, "all_proxy", "ALL_PROXY") : "";
    return (struct wf_proxies){*http ? http : all, *https ? https : all,
                               read_variable(env, "no_proxy", "NO_PROXY")};
}

static bool lies_in(struct wf_str host, struct wf_str domain)
{
    if (domain.bytes == 0 || domain.bytes > host.bytes)
        return false;
    size_t start = host.bytes - domain.bytes;
    for (size_t i = 0; i < domain.bytes; i++)
        if (host.data[start + i] != wf_to_lower(domain.data[i]))
            return false;
    return start == 0 || host.data[start - 1] == '.';
}

/* An exception is "*", or a domain that may have a scheme and a port. libcurl adds IP ranges. */
static bool is_exception(struct wf_str exception, const char *origin)
{
    struct wf_str scheme = {origin, strcspn(origin, "/") + strlen("//")};
    struct wf_str with_port = wf_str_of(origin + scheme.bytes);
    struct wf_str host = {with_port.data, (size_t)(strrchr(origin, ':') - with_port.data)};
    if (wf_str_is(exception, "*"))
        return true;
    if (exception.bytes > scheme.bytes && memcmp(exception.data, origin, scheme.bytes) == 0)
        exception = wf_str_from(exception, scheme.bytes);
    (void)(wf_str_strip_prefix(&exception, "*.") || wf_str_strip_prefix(&exception, "."));
    return lies_in(host, exception) || lies_in(with_port, exception);
}

const char *wf_proxies_choose(const struct wf_proxies *proxies, const char *origin)
{
    if (!proxies->exceptions)
        return NULL;
    for (struct wf_str rest = wf_str_of(proxies->exceptions); rest.bytes > 0;)
        if (is_exception(wf_str_trim(wf_str_take_until(&rest, ',')), origin))
            return "";
    return wf_str_starts_with(wf_str_of(origin), "https:") ? proxies->https : proxies->http;
}
