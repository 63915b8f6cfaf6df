/* An arena is memory that is freed all at once. A zeroed one is empty. It is not thread safe. */
#ifndef WF_ARENA_H
#define WF_ARENA_H

#include "core/base/base.h"

struct wf_arena {
    struct wf_arena_block *blocks;
    char *spare;
    size_t spare_bytes;
    size_t block_bytes; /* the size of the block that `spare` is in */
};

/* These return NULL only when memory runs out. Memory is zeroed, and aligned to 8 bytes. */
void *wf_arena_alloc(struct wf_arena *arena, uint64_t count, size_t item_bytes);

/* Returns a copy with a NUL after it. */
void *wf_arena_copy(struct wf_arena *arena, const void *data, size_t bytes);

char *wf_arena_printf(struct wf_arena *arena, const char *format, ...) WF_PRINTF(2, 3);

/* Makes wf_arena_free destroy the object. If memory runs out, this destroys it and fails. */
bool wf_arena_own(struct wf_arena *arena, void *object, void (*destroy)(void *object));

/* Takes over all the memory of `other`, which is left empty. */
void wf_arena_adopt(struct wf_arena *arena, struct wf_arena *other);

void wf_arena_free(struct wf_arena *arena);

#endif
