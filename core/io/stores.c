#include "core/io/store.h"

extern wf_store_opener wf_local_store_open;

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
