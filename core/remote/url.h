/* URL handling. What decides where a request goes is parsed by libcurl, which will send it. */
#ifndef WF_URL_H
#define WF_URL_H

#include "core/base/arena.h"
#include "core/base/error.h"

#define WF_URL_BYTES (16 * WF_KIB)
#define WF_ORIGIN_BYTES 320

/* Writes "scheme://host:port" in lower case. Fails unless `url` is a valid http or https URL. */
bool wf_url_origin(const char *url, char origin[WF_ORIGIN_BYTES]);

/* Replaces `url` by the target of a Location header. Refuses other schemes, and https to http. */
bool wf_url_follow(char url[WF_URL_BYTES], const char *location, struct wf_error *error);

/* The parts of a URL as typed. One that is absent is empty. */
struct wf_url_parts {
    struct wf_str scheme; /* with its "://" */
    struct wf_str login;  /* "user:password" */
    struct wf_str host;   /* with its port */
    struct wf_str path;
    struct wf_str query; /* with its "?" */
};

/* This needs no libcurl. For a text that is not a URL, all parts are empty. */
struct wf_url_parts wf_url_split(const char *url);

/* These two return NULL when memory runs out. */

/* Percent-encodes all but letters, digits, "-._~" and the characters in `kept`. */
char *wf_url_encode(struct wf_arena *arena, struct wf_str text, const char *kept);

/* Percent-decodes, except for NUL and the characters in `kept`, which stay encoded. */
char *wf_url_decode(struct wf_arena *arena, struct wf_str text, const char *kept);

#endif
