#include "core/remote/blocks.h"

#include <stdlib.h>
#include <sys/mman.h>

#define MIN_CACHE_BYTES (128 * WF_MIB)
#define MAX_CACHE_BYTES (UINT64_C(64) << 30)
#define HUGE_PAGE_BYTES (2 * WF_MIB)
#define BUCKET_BITS 14

/* A reader that waits for a block. */
struct waiter {
    const struct wf_block *block;
    struct wf_error *error; /* receives the cause if the fetch fails */
    LIST_ENTRY(waiter) in_list;
};

/* The blocks of one request. Those before `done` have arrived, and may be evicted already. */
struct run {
    struct wf_blocks *owner;
    struct wf_remote_file *file;
    uint64_t first; /* the number of its first block */
    struct wf_block *blocks[WF_MAX_RUN_BLOCKS];
    size_t count;
    size_t done;
    atomic_bool is_cancelled;
    LIST_ENTRY(run) in_list;
};

struct wf_blocks {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t has_news; /* An awaited block has arrived, or a failed or cancelled run ended. */

    size_t capacity;
    size_t used; /* The slots from here on have never been touched. */
    struct wf_block *slots;
    char *data;
    LIST_HEAD(, wf_block) buckets[1 << BUCKET_BITS];
    struct wf_block_list evictable; /* the least recently used first */
    struct wf_block_list free;

    struct wf_block_list queues[WF_BLOCK_FETCHING]; /* one for each state before that one */
    LIST_HEAD(, waiter) waiters;
    LIST_HEAD(, run) runs;
    uint64_t last_arrival;

    bool is_stopping;
    unsigned connections;
    unsigned busy_threads;
    unsigned thread_count;
    pthread_t threads[];
};

static char *data_of(const struct wf_blocks *blocks, const struct wf_block *block)
{
    return blocks->data + (size_t)(block - blocks->slots) * WF_BLOCK_BYTES;
}

static size_t bucket_of(const struct wf_remote_file *file, uint64_t number)
{
    return (size_t)(wf_scramble(wf_scramble((uintptr_t)file) + number) >> (64 - BUCKET_BITS));
}

/* With a NULL client, every file matches. */
static bool belongs_to(const struct wf_remote_file *file, const struct wf_client *client)
{
    return !client || file->client == client;
}

struct wf_block *wf_blocks_find(struct wf_blocks *blocks, const struct wf_remote_file *file,
                                uint64_t number)
{
    struct wf_block *block = LIST_FIRST(&blocks->buckets[bucket_of(file, number)]);
    while (block && (block->file != file || block->number != number))
        block = LIST_NEXT(block, in_bucket);
    return block;
}

static void set_state(struct wf_blocks *blocks, struct wf_block *block, enum wf_block_state state)
{
    if (block->state < WF_BLOCK_FETCHING)
        TAILQ_REMOVE(&blocks->queues[block->state], block, in_queue);
    block->state = state;
    if (state < WF_BLOCK_FETCHING)
        TAILQ_INSERT_TAIL(&blocks->queues[state], block, in_queue);
}

static void leave_holder(struct wf_blocks *blocks, struct wf_block *block)
{
    struct wf_block_list *list = block->holder ? &block->holder->blocks : &blocks->evictable;
    TAILQ_REMOVE(list, block, in_holder);
    if (block->holder)
        block->holder->count--;
    block->holder = NULL;
}

void wf_blocks_hold(struct wf_blocks *blocks, struct wf_block *block, struct wf_holder *holder)
{
    leave_holder(blocks, block);
    struct wf_block_list *list = holder ? &holder->blocks : &blocks->evictable;
    TAILQ_INSERT_TAIL(list, block, in_holder);
    if (holder)
        holder->count++;
    block->holder = holder;
}

/* The next read will fetch the block again. If it has readers, the last of them frees its slot. */
static void drop(struct wf_blocks *blocks, struct wf_block *block)
{
    set_state(blocks, block, WF_BLOCK_DROPPED);
    leave_holder(blocks, block);
    LIST_REMOVE(block, in_bucket);
    if (block->readers == 0)
        TAILQ_INSERT_HEAD(&blocks->free, block, in_holder);
}

static struct wf_block *take_slot(struct wf_blocks *blocks)
{
    if (TAILQ_EMPTY(&blocks->free) && blocks->used < blocks->capacity)
        return &blocks->slots[blocks->used++];
    if (TAILQ_EMPTY(&blocks->free)) {
        struct wf_block *oldest = TAILQ_FIRST(&blocks->evictable);
        while (oldest && (oldest->readers > 0 || oldest->state != WF_BLOCK_READY))
            oldest = TAILQ_NEXT(oldest, in_holder);
        if (!oldest)
            return NULL;
        drop(blocks, oldest);
    }
    struct wf_block *block = TAILQ_FIRST(&blocks->free);
    TAILQ_REMOVE(&blocks->free, block, in_holder);
    return block;
}

static struct wf_block *add(struct wf_blocks *blocks, struct wf_remote_file *file, uint64_t number)
{
    struct wf_block *block = take_slot(blocks);
    if (!block)
        return NULL;
    *block = (struct wf_block){file, number, .state = WF_BLOCK_READY};
    LIST_INSERT_HEAD(&blocks->buckets[bucket_of(file, number)], block, in_bucket);
    TAILQ_INSERT_TAIL(&blocks->evictable, block, in_holder);
    return block;
}

struct wf_block *wf_blocks_queue(struct wf_blocks *blocks, struct wf_remote_file *file,
                                 uint64_t number, unsigned run_blocks)
{
    struct wf_block *block = add(blocks, file, number);
    if (block) {
        block->run_blocks = run_blocks;
        set_state(blocks, block, WF_BLOCK_QUEUED);
    }
    return block;
}

void wf_blocks_release(struct wf_blocks *blocks, struct wf_holder *holder,
                       const struct wf_client *client)
{
    for (struct wf_block *block = TAILQ_FIRST(&holder->blocks), *next; block; block = next) {
        next = TAILQ_NEXT(block, in_holder);
        if (!belongs_to(block->file, client))
            continue;
        if (block->state == WF_BLOCK_QUEUED)
            drop(blocks, block);
        else
            wf_blocks_hold(blocks, block, NULL);
    }
}

/* An eighth of the connections never prefetch, so that stalled prefetches hold up no reader. */
static struct wf_block *next_block(const struct wf_blocks *blocks)
{
    struct wf_block *awaited = TAILQ_FIRST(&blocks->queues[WF_BLOCK_AWAITED]);
    unsigned reserved = (unsigned)wf_divide_up(blocks->connections, 8);
    if (awaited || blocks->busy_threads + reserved >= blocks->connections)
        return awaited;
    return TAILQ_FIRST(&blocks->queues[WF_BLOCK_QUEUED]);
}

static struct wf_block *find_queued(const struct run *run, uint64_t number)
{
    struct wf_block *block = wf_blocks_find(run->owner, run->file, number);
    return block && block->state < WF_BLOCK_FETCHING ? block : NULL;
}

/* An awaited block comes first in its run. Any other may have up to half a run before it. */
static void gather_run(struct run *run, const struct wf_block *wanted)
{
    run->first = wanted->number;
    while (wanted->state == WF_BLOCK_QUEUED &&
           wanted->number - run->first < wanted->run_blocks / 2 && find_queued(run, run->first - 1))
        run->first--;
    for (struct wf_block *block;
         run->count < wanted->run_blocks && (block = find_queued(run, run->first + run->count));) {
        set_state(run->owner, block, WF_BLOCK_FETCHING);
        run->blocks[run->count++] = block;
    }
}

/* It runs on the thread of transfers.c. */
static void fill_run(void *context, uint64_t offset, struct wf_str data)
{
    struct run *run = context;
    struct wf_blocks *blocks = run->owner;
    for (size_t taken; data.bytes > 0; data.data += taken, data.bytes -= taken) {
        struct wf_block *block = run->blocks[run->done];
        size_t skip = (size_t)(offset % WF_BLOCK_BYTES);
        taken = (size_t)wf_min(data.bytes, WF_BLOCK_BYTES - skip);
        memcpy(data_of(blocks, block) + skip, data.data, taken);
        offset += taken;
        if (offset % WF_BLOCK_BYTES != 0 && offset != run->file->bytes)
            continue;
        run->done++;
        pthread_mutex_lock(&blocks->lock);
        block->state = WF_BLOCK_READY;
        blocks->last_arrival = wf_now();
        if (block->readers > 0)
            pthread_cond_broadcast(&blocks->has_news);
        pthread_mutex_unlock(&blocks->lock);
    }
}

static void fail_run(const struct run *run, const struct wf_error *cause)
{
    struct wf_blocks *blocks = run->owner;
    for (size_t i = run->done; i < run->count; i++) {
        for (struct waiter *each = LIST_FIRST(&blocks->waiters); each;
             each = LIST_NEXT(each, in_list))
            if (each->block == run->blocks[i])
                *each->error = *cause;
        drop(blocks, run->blocks[i]);
    }
    /* The file's other prefetches would most likely fail too, one timeout after another. */
    struct wf_block *block = TAILQ_FIRST(&blocks->queues[WF_BLOCK_QUEUED]);
    for (struct wf_block *next; block; block = next) {
        next = TAILQ_NEXT(block, in_queue);
        if (block->file == run->file)
            drop(blocks, block);
    }
}

static bool is_cancelled(void *run)
{
    return ((struct run *)run)->is_cancelled;
}

/* The lock is released during the request. */
static void fetch_run(struct wf_blocks *blocks, const struct wf_block *wanted)
{
    struct run run = {blocks, .file = wanted->file};
    gather_run(&run, wanted);
    uint64_t offset = run.first * WF_BLOCK_BYTES;
    uint64_t bytes = wf_min(run.count * WF_BLOCK_BYTES, run.file->bytes - offset);
    struct wf_error error;
    LIST_INSERT_HEAD(&blocks->runs, &run, in_list);
    blocks->busy_threads++;
    wf_blocks_unlock(blocks);
    bool ok = wf_remote_file_fetch(run.file, offset, bytes, (struct wf_sink){fill_run, &run},
                                   &(struct wf_cancel){is_cancelled, &run}, &error);
    wf_blocks_lock(blocks);
    blocks->busy_threads--;
    LIST_REMOVE(&run, in_list);
    if (!ok)
        fail_run(&run, &error);
    if (!ok || run.is_cancelled)
        pthread_cond_broadcast(&blocks->has_news);
}

static void *work(void *argument)
{
    struct wf_blocks *blocks = argument;
    pthread_mutex_lock(&blocks->lock);
    while (!blocks->is_stopping) {
        const struct wf_block *block = next_block(blocks);
        if (block)
            fetch_run(blocks, block);
        else
            pthread_cond_wait(&blocks->has_work, &blocks->lock);
    }
    pthread_mutex_unlock(&blocks->lock);
    return NULL;
}

/* Wakes or starts one thread, which then wakes the next. It fails only if there is none at all. */
static bool wake_thread(struct wf_blocks *blocks, struct wf_error *error)
{
    if (!next_block(blocks))
        return true;
    if (blocks->busy_threads < blocks->thread_count)
        pthread_cond_signal(&blocks->has_work);
    else if (blocks->thread_count < blocks->connections &&
             wf_thread_start(&blocks->threads[blocks->thread_count], work, blocks, error))
        blocks->thread_count++;
    return blocks->thread_count > 0;
}

void wf_blocks_lock(struct wf_blocks *blocks)
{
    pthread_mutex_lock(&blocks->lock);
}

void wf_blocks_unlock(struct wf_blocks *blocks)
{
    struct wf_error ignored; /* A reader that needs the thread tries again, and reports it. */
    wake_thread(blocks, &ignored);
    pthread_mutex_unlock(&blocks->lock);
}

/* A request has its own timeout. The one here is for a block that never gets a connection. */
static bool await(struct wf_blocks *blocks, struct wf_block *block, const struct wf_cancel *cancel,
                  struct wf_error *error)
{
    if (block->state == WF_BLOCK_QUEUED)
        set_state(blocks, block, WF_BLOCK_AWAITED);
    struct waiter waiter = {.block = block, .error = error};
    LIST_INSERT_HEAD(&blocks->waiters, &waiter, in_list);
    uint64_t start = wf_now();
    struct wf_error own; /* A fetching thread may write `error` while the lock is released. */
    bool ok = wake_thread(blocks, &own);
    while (ok && block->state < WF_BLOCK_READY) {
        uint64_t quiet = wf_now() - wf_max(start, blocks->last_arrival);
        if (block->state == WF_BLOCK_AWAITED && quiet > block->file->client->timeout)
            ok = wf_fail(&own, "all connections have stalled; -o timeout= sets how long to wait");
        else if (cancel)
            ok = wf_cancel_wait(cancel, &blocks->has_news, &blocks->lock, &own);
        else
            wf_wait_until(&blocks->has_news, &blocks->lock, wf_now() + WF_TICK);
    }
    LIST_REMOVE(&waiter, in_list);
    if (!ok)
        *error = own;
    return ok && block->state == WF_BLOCK_READY;
}

bool wf_blocks_copy(struct wf_blocks *blocks, struct wf_block *block, size_t skip, size_t bytes,
                    void *out, const struct wf_cancel *cancel, struct wf_error *error)
{
    block->readers++;
    bool ok = block->state == WF_BLOCK_READY || await(blocks, block, cancel, error);
    if (ok) {
        wf_blocks_unlock(blocks);
        memcpy(out, data_of(blocks, block) + skip, bytes);
        wf_blocks_lock(blocks);
    }
    if (--block->readers == 0 && block->state == WF_BLOCK_DROPPED)
        TAILQ_INSERT_HEAD(&blocks->free, block, in_holder);
    return ok;
}

static void fill_head(void *head, uint64_t offset, struct wf_str data)
{
    memcpy((char *)head + offset, data.data, data.bytes);
}

bool wf_blocks_pin(struct wf_blocks *blocks, struct wf_remote_file *file, struct wf_error *error)
{
    char head[WF_FIRST_BYTES];
    if (!wf_remote_file_fetch(file, 0, sizeof head, (struct wf_sink){fill_head, head}, NULL, error))
        return false;
    wf_blocks_lock(blocks);
    for (size_t offset = 0; offset < wf_min(file->bytes, sizeof head); offset += WF_BLOCK_BYTES) {
        struct wf_block *block = add(blocks, file, offset / WF_BLOCK_BYTES);
        if (block)
            memcpy(data_of(blocks, block), head + offset,
                   (size_t)wf_min(file->bytes - offset, WF_BLOCK_BYTES));
    }
    wf_blocks_unlock(blocks);
    return true;
}

size_t wf_blocks_capacity(const struct wf_blocks *blocks)
{
    return blocks->capacity;
}

static void drop_in_state(struct wf_blocks *blocks, const struct wf_client *client,
                          enum wf_block_state state)
{
    for (struct wf_block *block = blocks->slots; block < blocks->slots + blocks->used; block++)
        if (block->state == state && belongs_to(block->file, client))
            drop(blocks, block);
}

/* Empties the queues of a client's blocks, cancels its runs, and waits until they have ended. */
static void cancel_fetches(struct wf_blocks *blocks, const struct wf_client *client)
{
    drop_in_state(blocks, client, WF_BLOCK_QUEUED);
    drop_in_state(blocks, client, WF_BLOCK_AWAITED); /* by a read that was cancelled */
    for (bool is_running = true; is_running;) {
        is_running = false;
        for (struct run *run = LIST_FIRST(&blocks->runs); run; run = LIST_NEXT(run, in_list))
            if (belongs_to(run->file, client))
                run->is_cancelled = is_running = true;
        if (is_running)
            pthread_cond_wait(&blocks->has_news, &blocks->lock);
    }
}

void wf_blocks_forget(struct wf_blocks *blocks, const struct wf_client *client)
{
    wf_blocks_lock(blocks);
    cancel_fetches(blocks, client);
    drop_in_state(blocks, client, WF_BLOCK_READY);
    wf_blocks_unlock(blocks);
}

void wf_blocks_stop(struct wf_blocks *blocks)
{
    wf_blocks_lock(blocks);
    cancel_fetches(blocks, NULL);
    blocks->is_stopping = true;
    pthread_cond_broadcast(&blocks->has_work);
    wf_blocks_unlock(blocks);
    while (blocks->thread_count > 0)
        pthread_join(blocks->threads[--blocks->thread_count], NULL);
    blocks->is_stopping = false;
}

struct wf_blocks *wf_blocks_new(size_t cache_bytes, unsigned connections)
{
    struct wf_blocks *blocks = calloc(1, sizeof *blocks + connections * sizeof blocks->threads[0]);
    if (!blocks)
        return NULL;
    pthread_mutex_init(&blocks->lock, NULL);
    pthread_cond_init(&blocks->has_work, NULL);
    pthread_cond_init(&blocks->has_news, NULL);
    TAILQ_INIT(&blocks->evictable);
    TAILQ_INIT(&blocks->free);
    TAILQ_INIT(&blocks->queues[WF_BLOCK_QUEUED]);
    TAILQ_INIT(&blocks->queues[WF_BLOCK_AWAITED]);
    blocks->connections = connections;
    blocks->capacity =
        (size_t)(wf_min(wf_max(cache_bytes, MIN_CACHE_BYTES), MAX_CACHE_BYTES) / WF_BLOCK_BYTES);
    blocks->slots = malloc(blocks->capacity * sizeof *blocks->slots);
    size_t bytes = (size_t)wf_round_up(blocks->capacity * WF_BLOCK_BYTES, HUGE_PAGE_BYTES);
    blocks->data = aligned_alloc(HUGE_PAGE_BYTES, bytes);
    if (!blocks->slots || !blocks->data) {
        wf_blocks_free(blocks);
        return NULL;
    }
    /* A fast link fills this within a second. With small pages, faults would take that long. */
    madvise(blocks->data, bytes, MADV_HUGEPAGE);
    return blocks;
}

void wf_blocks_free(struct wf_blocks *blocks)
{
    wf_blocks_stop(blocks);
    pthread_cond_destroy(&blocks->has_news);
    pthread_cond_destroy(&blocks->has_work);
    pthread_mutex_destroy(&blocks->lock);
    free(blocks->data);
    free(blocks->slots);
    free(blocks);
}
