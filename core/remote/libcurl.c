#include "core/remote/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>

#define LIBRARY "libcurl.so.4"

struct wf_libcurl wf_curl;

static bool load(struct wf_error *error)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library)
        return wf_fail(error, "a remote model needs libcurl; install it (%s)", dlerror());

#define ROW(name) {"curl_" #name, &wf_curl.name},
    static const struct {
        const char *name;
        void *member;
    } functions[] = {WF_LIBCURL_FUNCTIONS(ROW)};
    for (size_t i = 0; i < WF_COUNT(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return wf_fail(error, LIBRARY " is too old: it lacks %s", functions[i].name);
        memcpy(functions[i].member, &function, sizeof function);
    }
    return wf_curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
           wf_fail(error, "libcurl cannot start");
}

bool wf_libcurl_load(struct wf_error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_loaded;
    pthread_mutex_lock(&lock);
    bool ok = is_loaded = is_loaded || load(error);
    pthread_mutex_unlock(&lock);
    return ok;
}
