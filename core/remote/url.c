#include "core/remote/url.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/remote/libcurl.h"

#include <ctype.h>
#include <stdio.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static bool is_secure(const char *origin)
{
    return wf_str_starts_with(wf_str_of(origin), "https://");
}

bool wf_url_origin(const char *url, char origin[WF_ORIGIN_BYTES])
{
    static const CURLUPart names[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    char *parts[WF_COUNT(names)] = {0};
    CURLU *parsed = wf_curl.url();
    bool ok = parsed && wf_curl.url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    for (size_t i = 0; ok && i < WF_COUNT(names); i++)
        ok = wf_curl.url_get(parsed, names[i], &parts[i], CURLU_DEFAULT_PORT) == CURLUE_OK;
    ok = ok && snprintf(origin, WF_ORIGIN_BYTES, "%s://%s:%s", parts[0], parts[1], parts[2]) <
                   WF_ORIGIN_BYTES;
    for (size_t i = 0; i < WF_COUNT(names); i++)
        wf_curl.free(parts[i]);
    wf_curl.url_cleanup(parsed);

    for (char *each = origin; ok && *each; each++)
        *each = wf_to_lower(*each);
    return ok && (is_secure(origin) || wf_str_starts_with(wf_str_of(origin), "http://"));
}

/* The result is for curl_free. An absolute link is not normalized, since it may be signed. */
static char *join(const char *url, const char *location)
{
    unsigned flags = wf_url_split(location).scheme.bytes ? CURLU_PATH_AS_IS : 0;
    if (strchr(location, ' '))
        flags |= CURLU_URLENCODE | CURLU_ALLOW_SPACE;
    char *joined = NULL;
    CURLU *parsed = wf_curl.url();
    if (parsed && wf_curl.url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        wf_curl.url_set(parsed, CURLUPART_URL, location, flags) == CURLUE_OK)
        wf_curl.url_get(parsed, CURLUPART_URL, &joined, 0);
    wf_curl.url_cleanup(parsed);
    return joined;
}

bool wf_url_follow(char url[WF_URL_BYTES], const char *location, struct wf_error *error)
{
    char from[WF_ORIGIN_BYTES];
    char to[WF_ORIGIN_BYTES];
    char *target = *location ? join(url, location) : NULL;
    bool is_valid = target && strlen(target) < WF_URL_BYTES && wf_url_origin(url, from) &&
                    wf_url_origin(target, to);
    if (is_valid)
        memcpy(url, target, strlen(target) + 1);
    wf_curl.free(target);
    if (!is_valid)
        return wf_fail(error, "the server redirects to something that is not an http or https URL");
    return is_secure(to) || !is_secure(from) ||
           wf_fail(error, "the server redirects from https to %s, which is not encrypted", to);
}

static struct wf_str take_before(const char **text, const char *ends)
{
    struct wf_str taken = {*text, strcspn(*text, ends)};
    *text += taken.bytes;
    return taken;
}

struct wf_url_parts wf_url_split(const char *url)
{
    struct wf_str none = {"", 0};
    struct wf_url_parts parts = {none, none, none, none, none};
    size_t name_bytes = strspn(url, LETTERS_AND_DIGITS "+");
    if (name_bytes == 0 || !wf_str_starts_with(wf_str_of(url + name_bytes), "://"))
        return parts;
    parts.scheme = (struct wf_str){url, name_bytes + strlen("://")};
    url += parts.scheme.bytes;
    const char *at = memrchr(url, '@', strcspn(url, "/?#"));
    if (at) {
        parts.login = (struct wf_str){url, (size_t)(at - url)};
        url = at + 1;
    }
    parts.host = take_before(&url, "/?#");
    parts.path = take_before(&url, "?#");
    parts.query = take_before(&url, "#");
    return parts;
}

char *wf_url_encode(struct wf_arena *arena, struct wf_str text, const char *kept)
{
    char *encoded = wf_arena_alloc(arena, text.bytes + 1, strlen("%hh"));
    char *end = encoded;
    for (size_t i = 0; encoded && i < text.bytes; i++) {
        char each = text.data[i];
        if (each && (strchr(LETTERS_AND_DIGITS "-._~", each) || strchr(kept, each)))
            *end++ = each;
        else
            end += snprintf(end, sizeof "%hh", "%%%02X", (unsigned char)each);
    }
    return encoded;
}

char *wf_url_decode(struct wf_arena *arena, struct wf_str text, const char *kept)
{
    char *decoded = wf_arena_copy(arena, text.data, text.bytes);
    if (!decoded)
        return NULL;
    char *end = decoded;
    for (const char *next = decoded; *next; end++) {
        bool is_escape =
            *next == '%' && isxdigit((unsigned char)next[1]) && isxdigit((unsigned char)next[2]);
        int value = is_escape ? (uint8_t)wf_byte_of_hex(next + 1) : 0;
        bool stays = strchr(kept, value) != NULL; /* strchr also finds NUL, so that stays too. */
        *end = (char)(stays ? *next : value);
        next += stays ? 1 : strlen("%hh");
    }
    *end = '\0';
    return decoded;
}
