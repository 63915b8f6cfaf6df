#include "core/base/arena.h"

#include "core/base/text.h"

#include <stdlib.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

/* Under AddressSanitizer every allocation is a block of its own, so that overruns are caught. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define SHARES_BLOCKS false
#else
#define SHARES_BLOCKS true
#endif

/* Blocks start small and double, since a model has an arena for each of its files. */
#define FIRST_BLOCK_BYTES WF_KIB
#define SHARED_BLOCK_BYTES (64 * WF_KIB)

struct wf_arena_block {
    struct wf_arena_block *next;
    void (*destroy)(void *object); /* If it is set, `data` holds a pointer to the object. */
    _Alignas(uint64_t) char data[];
};

static char *add_block(struct wf_arena *arena, size_t bytes)
{
    struct wf_arena_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    return block->data;
}

void *wf_arena_alloc(struct wf_arena *arena, uint64_t count, size_t item_bytes)
{
    uint64_t wanted;
    if (!wf_multiply(count, item_bytes, &wanted) || wanted > SIZE_MAX / 4)
        return NULL;
    if (!SHARES_BLOCKS || wanted > SHARED_BLOCK_BYTES / 8)
        return add_block(arena, (size_t)wanted);

    size_t bytes = ((size_t)wanted + 7) & ~(size_t)7;
    if (!arena->spare || bytes > arena->spare_bytes) {
        size_t doubled = (size_t)wf_max(2 * arena->block_bytes, FIRST_BLOCK_BYTES);
        size_t block_bytes = (size_t)wf_max(wf_min(doubled, SHARED_BLOCK_BYTES), bytes);
        char *fresh = add_block(arena, block_bytes);
        if (!fresh)
            return NULL;
        arena->spare = fresh;
        arena->spare_bytes = arena->block_bytes = block_bytes;
    }
    arena->spare += bytes;
    arena->spare_bytes -= bytes;
    return arena->spare - bytes;
}

void *wf_arena_copy(struct wf_arena *arena, const void *data, size_t bytes)
{
    void *copy = wf_arena_alloc(arena, (uint64_t)bytes + 1, 1);
    if (copy && bytes > 0)
        memcpy(copy, data, bytes);
    return copy;
}

char *wf_arena_printf(struct wf_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = wf_vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *text = length < 0 ? NULL : wf_arena_alloc(arena, (uint64_t)length + 1, 1);
    if (text) {
        va_start(arguments, format);
        (void)wf_vsnprintf(text, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

bool wf_arena_own(struct wf_arena *arena, void *object, void (*destroy)(void *object))
{
    char *data = add_block(arena, sizeof object);
    if (!data) {
        destroy(object);
        return false;
    }
    arena->blocks->destroy = destroy;
    memcpy(data, &object, sizeof object);
    return true;
}

void wf_arena_adopt(struct wf_arena *arena, struct wf_arena *other)
{
    struct wf_arena_block **end = &other->blocks;
    while (*end)
        end = &(*end)->next;
    *end = arena->blocks;
    arena->blocks = other->blocks;
    *other = (struct wf_arena){0};
}

void wf_arena_free(struct wf_arena *arena)
{
    while (arena->blocks) {
        struct wf_arena_block *next = arena->blocks->next;
        if (arena->blocks->destroy)
            arena->blocks->destroy(*(void **)arena->blocks->data);
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (struct wf_arena){0};
}
