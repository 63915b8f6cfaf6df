/*
 * Chooses proxies as huggingface_hub and botocore do. libcurl reads the same variables otherwise,
 * and would take a token to a proxy that they pass by.
 */
#ifndef WF_PROXIES_H
#define WF_PROXIES_H

#include "core/remote/environment.h"

/* In a zeroed one, the choice is left to libcurl. */
struct wf_proxies {
    const char *http;
    const char *https;
    const char *exceptions;
};

/* huggingface_hub honours all_proxy, and botocore does not. */
struct wf_proxies wf_proxies_read(struct wf_env *env, bool honours_all_proxy);

/* Returns the value for CURLOPT_PROXY: a proxy, "" for none, or NULL for libcurl's choice. */
const char *wf_proxies_choose(const struct wf_proxies *proxies, const char *origin);

#endif
