/*
 * Chunks that are costly to make, kept under a budget and shared between threads. The least
 * recently used go first. Threads that want the same chunk wait for one of them to fill it.
 */
#ifndef WF_CACHE_H
#define WF_CACHE_H

#include "core/base/thread.h"

struct wf_cache;

/* This is room for four chunks of 512 MiB. */
#define WF_OVERFLOW_BYTES (2049 * WF_MIB)

struct wf_chunk_request {
    /* The key: an owner from wf_cache_new_owner, and which of its chunks this is. */
    uint64_t owner;
    uint64_t index;
    size_t bytes; /* the same whenever the key is */

    /* Runs with no lock held, so it may borrow other chunks. `data` is aligned to 64 bytes. */
    bool (*fill)(const struct wf_chunk_request *request, void *data, struct wf_error *error);
    const void *context;
    const struct wf_cancel *cancel; /* ends a wait for another thread's fill */
};

/*
 * Returns a number that no other call in this process returns. An address would not do as a key:
 * after a model is closed, the next one may get the same addresses, and so the first one's chunks.
 */
uint64_t wf_cache_new_owner(void);

struct wf_cache *wf_cache_new(size_t budget_bytes, struct wf_error *error);

/* Takes NULL. Every chunk must have been given back. */
void wf_cache_free(struct wf_cache *cache);

size_t wf_cache_budget(const struct wf_cache *cache);

/* A second cache, of WF_OVERFLOW_BYTES, for chunks without which time would be quadratic. */
struct wf_cache *wf_cache_overflow(const struct wf_cache *cache);

/*
 * Borrows a chunk, filling it first if need be. One that does not fit the budget is made for this
 * caller alone. A failed fill is not remembered.
 */
const void *wf_cache_get(struct wf_cache *cache, const struct wf_chunk_request *request,
                         struct wf_error *error);

/* Borrows a chunk only if it is there or being filled. Else, or if cancelled, returns NULL. */
const void *wf_cache_find(struct wf_cache *cache, uint64_t owner, uint64_t index,
                          const struct wf_cancel *cancel);

/* Borrows private scratch memory that counts against the budget. NULL when memory runs out. */
void *wf_cache_lend(struct wf_cache *cache, size_t bytes);

/* A hint: whether borrowing the chunk now would mean waiting for another thread. */
bool wf_cache_is_filling(struct wf_cache *cache, uint64_t owner, uint64_t index);

/* Gives back a chunk that was borrowed. */
void wf_cache_put(struct wf_cache *cache, const void *data);

/*
 * The same for a chunk that is unlikely to be wanted again. The next chunk of its size takes its
 * memory, so that a long read runs through a few warm buffers and pushes nothing else out.
 */
void wf_cache_put_spent(struct wf_cache *cache, const void *data);

/* Frees the spent chunks that no one borrows. */
void wf_cache_free_spent(struct wf_cache *cache);

/* Fills a chunk unless it is there, is being filled or does not fit. It never waits for others.
 * Returns whether it did any work. */
bool wf_cache_prefetch(struct wf_cache *cache, const struct wf_chunk_request *request);

#endif
