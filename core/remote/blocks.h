/*
 * The prefetcher's cache of blocks of remote files, and the threads that fetch them.
 *
 * Blocks are queued one by one. A thread takes the first, together with its queued neighbours in
 * the file, and fetches that *run* in one request. Each block can be read as soon as it arrives.
 */
#ifndef WF_BLOCKS_H
#define WF_BLOCKS_H

#include "core/remote/file.h"

#include <sys/queue.h>

#define WF_BLOCK_BYTES (64 * WF_KIB)
#define WF_MAX_RUN_BLOCKS 32

struct wf_blocks;

TAILQ_HEAD(wf_block_list, wf_block);

/* A set of blocks that may not be evicted. Initialize the list with TAILQ_INIT. */
struct wf_holder {
    struct wf_block_list blocks;
    size_t count;
};

enum wf_block_state {
    WF_BLOCK_QUEUED,
    WF_BLOCK_AWAITED, /* It is queued, and goes first because a reader waits for it. */
    WF_BLOCK_FETCHING,
    WF_BLOCK_READY,
    WF_BLOCK_DROPPED,
};

struct wf_block {
    struct wf_remote_file *file;
    uint64_t number;
    struct wf_holder *holder; /* NULL if it may be evicted */
    uint64_t sequence;        /* for the holder's use */
    unsigned readers;         /* Its memory is not reused while it has any. */

    /* The remaining fields are private. */
    enum wf_block_state state;
    unsigned run_blocks;
    LIST_ENTRY(wf_block) in_bucket;
    TAILQ_ENTRY(wf_block) in_queue;
    TAILQ_ENTRY(wf_block) in_holder; /* or in the list of evictable or free blocks */
};

/* Returns NULL when memory runs out. There are at most `connections` threads. */
struct wf_blocks *wf_blocks_new(size_t cache_bytes, unsigned connections);

/* Drops all that has not arrived, and ends the threads. No read is under way. */
void wf_blocks_stop(struct wf_blocks *blocks);

void wf_blocks_free(struct wf_blocks *blocks);

/* These two do what prefetch.h says of wf_prefetcher_pin and wf_prefetcher_forget. */
bool wf_blocks_pin(struct wf_blocks *blocks, struct wf_remote_file *file, struct wf_error *error);
void wf_blocks_forget(struct wf_blocks *blocks, const struct wf_client *client);

/* The calls below need the lock. Unlocking wakes a thread to fetch what was queued. */
void wf_blocks_lock(struct wf_blocks *blocks);
void wf_blocks_unlock(struct wf_blocks *blocks);

size_t wf_blocks_capacity(const struct wf_blocks *blocks);

/* Returns the block if it is queued, being fetched or ready; else NULL. */
struct wf_block *wf_blocks_find(struct wf_blocks *blocks, const struct wf_remote_file *file,
                                uint64_t number);

/* Queues a missing block, for a run of at most `run_blocks`. Returns NULL if there is no room. */
struct wf_block *wf_blocks_queue(struct wf_blocks *blocks, struct wf_remote_file *file,
                                 uint64_t number, unsigned run_blocks);

/* Moves a block to a holder. With NULL, the block becomes evictable, as the most recently used. */
void wf_blocks_hold(struct wf_blocks *blocks, struct wf_block *block, struct wf_holder *holder);

/* Takes a client's blocks, or with NULL all, from a holder. Those still queued are dropped. */
void wf_blocks_release(struct wf_blocks *blocks, struct wf_holder *holder,
                       const struct wf_client *client);

/* Waits for the block and copies from it. The lock is released meanwhile. */
bool wf_blocks_copy(struct wf_blocks *blocks, struct wf_block *block, size_t skip, size_t bytes,
                    void *out, const struct wf_cancel *cancel, struct wf_error *error);

#endif
