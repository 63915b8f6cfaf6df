/* A hash table from byte strings to pointers. A zeroed map is empty. It borrows its keys. */
#ifndef WF_MAP_H
#define WF_MAP_H

#include "core/base/base.h"

struct wf_map {
    struct wf_map_slot *slots;
    size_t capacity;
    size_t count;
    uint64_t seed;
};

/* Adds or replaces a value, which may not be NULL. Returns false when memory runs out. */
bool wf_map_put(struct wf_map *map, struct wf_str key, void *value);

/* Returns NULL if the key is absent. Threads may share a map that no one changes. */
void *wf_map_get(const struct wf_map *map, struct wf_str key);

void wf_map_free(struct wf_map *map);

#endif
