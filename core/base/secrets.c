#include "core/base/secrets.h"

#include "core/base/text.h"

/* A longer word after "://" is more likely a token, whose "@" was cut off with the text. */
#define MAX_HOST_BYTES 200

static size_t url_bytes(const char *rest)
{
    const char *end = strstr(rest, ": ");
    return end ? (size_t)(end - rest) : strlen(rest);
}

static struct wf_str authority_of(const char *rest)
{
    return (struct wf_str){rest, (size_t)wf_min(strcspn(rest, "/?#"), url_bytes(rest))};
}

static size_t bytes_to_last_at(const char *text, size_t bytes)
{
    const char *at = memrchr(text, '@', bytes);
    return at ? (size_t)(at - text) + 1 : 0;
}

/* "nas:8080" is not surely a host: it may be the start of "USER:PASSWORD". */
static bool is_surely_host(struct wf_str host)
{
    struct wf_str name = wf_str_take_until(&host, ':');
    return wf_str_starts_with(name, "[") ||
           ((wf_str_contains(name, ".") || wf_str_is_any_case(name, "localhost")) &&
            (host.bytes == 0 || wf_str_to_natural(host, &(uint64_t){0})));
}

/* Returns whether the authority starts like "USER:PASSWORD", and unlike "HOST:PORT". */
static bool starts_with_password(struct wf_str authority)
{
    size_t colon = strcspn(authority.data, ": [@");
    return colon < authority.bytes && authority.data[colon] == ':' &&
           !wf_is_digit(authority.data[colon + 1]);
}

size_t wf_login_bytes(const char *rest)
{
    struct wf_str authority = authority_of(rest);
    size_t bytes = bytes_to_last_at(rest, authority.bytes);
    if (bytes == 0 && starts_with_password(authority))
        return bytes_to_last_at(rest, strlen(rest));
    if (!wf_str_contains(authority, ":") || is_surely_host(wf_str_from(authority, bytes)))
        return bytes;
    return bytes_to_last_at(rest, url_bytes(rest));
}

static bool drop(char *start, size_t bytes)
{
    memmove(start, start + bytes, strlen(start + bytes) + 1);
    return bytes > 0;
}

static bool hide_login(char *rest, bool is_web)
{
    size_t bytes = wf_login_bytes(rest);
    struct wf_str authority = authority_of(rest);
    bool has_lost_its_at =
        bytes == 0 && is_web &&
        (starts_with_password(authority) || strcspn(rest, "/?# ") > MAX_HOST_BYTES);
    /* If the "@" lies in a query, what follows it is secret too. */
    if (has_lost_its_at || memchr(rest, '?', bytes))
        bytes += url_bytes(rest + bytes);
    return drop(rest, bytes);
}

/* A fragment counts if it has parameters. Any other "#" is more likely part of a file's name. */
static bool hide_query(char *rest)
{
    size_t end = url_bytes(rest);
    size_t start = strcspn(rest, memchr(rest, '=', end) ? "?#" : "?");
    return start < end && drop(rest + start, end - start);
}

static bool follows(const char *text, const char *colon, const char *scheme)
{
    size_t bytes = strlen(scheme);
    return (size_t)(colon - text) >= bytes &&
           wf_str_starts_with_any_case(wf_str_of(colon - bytes), scheme);
}

bool wf_hide_secrets(char *text)
{
    bool has_secrets = false;
    for (char *colon = text; (colon = strchr(colon, ':')); colon++) {
        /* A message escapes the slashes of what it takes for the name of a key or a tensor. */
        struct wf_str rest = wf_str_of(colon + 1);
        size_t slashes = 0;
        while (wf_str_strip_prefix(&rest, "/") || wf_str_strip_prefix(&rest, "%2F"))
            slashes++;
        /* Libraries for paths turn "https://" into "https:/". */
        bool is_web = follows(text, colon, "http") || follows(text, colon, "https");
        if (slashes < (is_web ? 1U : 2U))
            continue;
        char *start = colon + (rest.data - colon);
        has_secrets |= hide_login(start, is_web);
        has_secrets |= hide_query(start);
    }
    return has_secrets;
}
