/*
 * Blocks of remote files: the memory that holds them, and the threads that fetch them. A process
 * has one set, so that its memory and its connections are bounded however many models it opens.
 *
 * Blocks are queued one by one. A thread takes the first, and with it those beside it in the file
 * that are queued too, in one request. Each block can be read as soon as it has come.
 */
#ifndef WF_BLOCKS_H
#define WF_BLOCKS_H

#include "core/io/store.h"
#include "core/remote/file.h"

#include <sys/queue.h>

#define WF_BLOCK_BYTES (64 * WF_KIB)
#define WF_MAX_RUN_BLOCKS 32 /* in one request */

TAILQ_HEAD(wf_block_list, wf_block);

/* Blocks that are kept until they are read. A zeroed one is not ready: use TAILQ_INIT. */
struct wf_holder {
    struct wf_block_list blocks;
    size_t count;
};

struct wf_block {
    struct wf_holder *holder; /* NULL once it is read or let go: then it may be evicted */
    uint64_t mark;            /* for the holder's use */

    /* The rest is private. */
    struct wf_remote_file *file;
    uint64_t number;
    enum {
        WF_BLOCK_QUEUED,
        WF_BLOCK_AWAITED,
        WF_BLOCK_COMING,
        WF_BLOCK_READY,
        WF_BLOCK_LOST
    } state;
    unsigned run_blocks;
    unsigned readers;
    LIST_ENTRY(wf_block) in_bucket;
    TAILQ_ENTRY(wf_block) in_queue;
    TAILQ_ENTRY(wf_block) in_holder; /* or among the evictable, or the free */
};

/* These five are for times when no read is under way. The first store's options count. */
bool wf_blocks_open(const struct wf_store_options *options, struct wf_error *error);
void wf_blocks_close(void);
bool wf_blocks_are_open(void);

/* Drops what has not come yet, and ends the threads and connections. A read starts new ones. */
void wf_blocks_rest(void);

/* After wf_blocks_rest. */
void wf_blocks_forget(const struct wf_client *client);

/* Makes the first request for a file, on the caller's thread, and keeps what it brings. */
bool wf_blocks_pin(struct wf_remote_file *file, const struct wf_cancel *cancel,
                   struct wf_error *error);

/* All that follows needs the lock. Releasing it sets the threads to what was queued. */
void wf_blocks_lock(void);
void wf_blocks_unlock(void);

size_t wf_blocks_capacity(void);

/* NULL unless it is there, queued or coming. */
struct wf_block *wf_blocks_find(const struct wf_remote_file *file, uint64_t number);

/* Queues one that is not found, for a request of up to `run_blocks`. NULL if there is no room. */
struct wf_block *wf_blocks_queue(struct wf_remote_file *file, uint64_t number, unsigned run_blocks);

void wf_blocks_hold(struct wf_block *block, struct wf_holder *holder);

/* Takes a block from its holder, if any, and makes it the last to be evicted. */
void wf_blocks_touch(struct wf_block *block);

/* Takes all blocks from a holder. Those that are only queued are not fetched. */
void wf_blocks_let_go(struct wf_holder *holder);

/* Waits for the block and copies from it, with the lock released meanwhile. */
bool wf_blocks_copy(struct wf_block *block, size_t skip, size_t bytes, void *out,
                    const struct wf_cancel *cancel, struct wf_error *error);

#endif
