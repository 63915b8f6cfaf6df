#include "core/io/stores.h"

#include "core/io/local.h"

/* By the start of a path. The last row takes any. */
static const struct {
    const char *scheme;
    wf_store_opener *open;
} stores[] = {
    {"", wf_local_store_open},
};

struct wf_store *wf_store_open(const char *path, struct wf_error *error)
{
    size_t i = 0;
    while (!wf_str_starts_with(wf_str_of(path), stores[i].scheme))
        i++;
    struct wf_store *store = stores[i].open(path, error);
    if (store)
        store->users = 1;
    return store;
}
