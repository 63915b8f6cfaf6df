/* libcurl is loaded at first use, since linking its thirty libraries would slow a start by 6 ms. */
#ifndef WF_LIBCURL_H
#define WF_LIBCURL_H

#include "core/base/error.h"

#define CURL_DISABLE_TYPECHECK /* Its macros would replace the names below. */
#include <curl/curl.h>

/* clang-format off */
#define WF_LIBCURL_FUNCTIONS(X)                                                                    \
    X(global_init) X(version_info) X(free) X(getdate) X(slist_append) X(slist_free_all)            \
    X(easy_init) X(easy_setopt) X(easy_strerror) X(easy_cleanup) X(multi_setopt) X(multi_wakeup)   \
    X(multi_init) X(multi_add_handle) X(multi_perform) X(multi_poll) X(multi_info_read)            \
    X(multi_remove_handle) X(multi_cleanup) X(url) X(url_set) X(url_get) X(url_cleanup)                   \
    X(easy_getinfo)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define WF_LIBCURL_MEMBER(name) __typeof__(curl_##name) *name;

/* wf_curl.easy_init is curl_easy_init, and so on. */
extern struct wf_libcurl {
    WF_LIBCURL_FUNCTIONS(WF_LIBCURL_MEMBER)
} wf_curl;

/* Fills wf_curl, once for the process. Any thread may call. The library is never unloaded. */
bool wf_libcurl_load(struct wf_error *error);

#endif
