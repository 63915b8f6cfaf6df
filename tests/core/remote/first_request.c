/*
 * Prints the first request that opening a URL would make, as lines of NAME=VALUE. This file defines
 * wf_http_send, so nothing is sent, and tests can check the addresses of the real services.
 */
#include "core/open/context.h"
#include "core/open/stores.h"
#include "core/remote/http.h"

#include <stdio.h>

static void print(const char *name, const char *value)
{
    if (value && *value)
        printf("%s=%s\n", name, value);
}

enum wf_http_outcome wf_http_send(const struct wf_http_request *request,
                                  struct wf_http_reply *reply, struct wf_error *error)
{
    print("url", request->url);
    print("id", request->credentials.user);
    print("secret", request->credentials.password);
    print("header", request->credentials.header);
    print("signing", request->credentials.signing);
    print("ca_file", request->ca_file);
    print("proxy", request->proxy);
    *reply = (struct wf_http_reply){0};
    wf_error_set(error, "it is not sent");
    return WF_HTTP_FAILED;
}

int main(int argc, char **argv)
{
    struct wf_error error;
    struct wf_context_options options = wf_context_defaults();
    struct wf_context *context = argc == 2 ? wf_context_new(&options, &error) : NULL;
    if (!context)
        return 1;
    struct wf_store *store = wf_store_open(argv[1], &context->stores, &error);
    print("error", store ? NULL : error.text);
    wf_store_close(store);
    wf_context_free(context);
    return 0;
}
