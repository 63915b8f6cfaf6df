#include "core/base/map.h"

#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

struct wf_map_slot {
    struct wf_str key;
    uint64_t hash;
    void *value; /* NULL in a free slot */
};

/* Returns the slot that holds the key, or the free one where it belongs. */
static struct wf_map_slot *find_slot(const struct wf_map *map, struct wf_str key, uint64_t hash)
{
    size_t mask = map->capacity - 1;
    for (size_t i = (size_t)hash & mask;; i = (i + 1) & mask) {
        struct wf_map_slot *slot = &map->slots[i];
        if (!slot->value || (slot->hash == hash && wf_str_equal(slot->key, key)))
            return slot;
    }
}

/* Keys come from the model, whose author must not be able to make them all collide. */
static uint64_t unpredictable_seed(const struct wf_map *map)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_nsec << 32 ^ (uintptr_t)map;
}

static bool grow(struct wf_map *map)
{
    struct wf_map larger = *map;
    larger.capacity = map->capacity ? 2 * map->capacity : 64;
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    if (map->capacity == 0)
        larger.seed = unpredictable_seed(map);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *find_slot(&larger, map->slots[i].key, map->slots[i].hash) = map->slots[i];
    free(map->slots);
    *map = larger;
    return true;
}

bool wf_map_put(struct wf_map *map, struct wf_str key, void *value)
{
    if (map->count >= map->capacity / 4 * 3 && !grow(map))
        return false;
    uint64_t hash = XXH3_64bits_withSeed(key.data, key.bytes, map->seed);
    struct wf_map_slot *slot = find_slot(map, key, hash);
    map->count += !slot->value;
    *slot = (struct wf_map_slot){key, hash, value};
    return true;
}

void *wf_map_get(const struct wf_map *map, struct wf_str key)
{
    if (map->count == 0)
        return NULL;
    return find_slot(map, key, XXH3_64bits_withSeed(key.data, key.bytes, map->seed))->value;
}

void wf_map_free(struct wf_map *map)
{
    free(map->slots);
    *map = (struct wf_map){0};
}
