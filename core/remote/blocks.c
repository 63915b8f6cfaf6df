#include "core/remote/blocks.h"

#include "core/remote/transfers.h"

#include <stdlib.h>
#include <sys/mman.h>

#define LEAST_CACHE_BYTES (128 * WF_MIB)
#define MOST_CACHE_BYTES (UINT64_C(64) << 30)
#define HUGE_PAGE_BYTES (2 * WF_MIB)
#define BUCKET_BITS 14

/* A reader that waits for a block. */
struct waiter {
    const struct wf_block *block;
    struct wf_error *error; /* gets the cause if the block is lost */
    LIST_ENTRY(waiter) in_list;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static pthread_cond_t has_come = PTHREAD_COND_INITIALIZER;

static struct cache {
    unsigned users;
    size_t capacity;
    size_t used; /* slots from here on have never been touched */
    struct wf_block *slots;
    char *data;
    LIST_HEAD(, wf_block) buckets[1 << BUCKET_BITS];
    struct wf_block_list evictable; /* the least recently used first */
    struct wf_block_list free;

    struct wf_block_list awaited;
    struct wf_block_list queued;
    LIST_HEAD(, waiter) waiters;
    uint64_t last_arrival;

    atomic_bool is_resting;
    unsigned connections;
    unsigned fetching;
    unsigned idle_threads;
    unsigned thread_count;
    pthread_t threads[];
} * cache;

static char *data_of(const struct wf_block *block)
{
    return cache->data + (size_t)(block - cache->slots) * WF_BLOCK_BYTES;
}

static size_t bucket_of(const struct wf_remote_file *file, uint64_t number)
{
    return (size_t)(wf_scramble(wf_scramble((uintptr_t)file) + number) >> (64 - BUCKET_BITS));
}

struct wf_block *wf_blocks_find(const struct wf_remote_file *file, uint64_t number)
{
    struct wf_block *block = LIST_FIRST(&cache->buckets[bucket_of(file, number)]);
    while (block && (block->file != file || block->number != number))
        block = LIST_NEXT(block, in_bucket);
    return block;
}

static void set_state(struct wf_block *block, int state)
{
    struct wf_block_list *queues[] = {
        [WF_BLOCK_QUEUED] = &cache->queued, [WF_BLOCK_AWAITED] = &cache->awaited};
    if (block->state < WF_BLOCK_COMING)
        TAILQ_REMOVE(queues[block->state], block, in_queue);
    block->state = (unsigned)state;
    if (block->state < WF_BLOCK_COMING)
        TAILQ_INSERT_TAIL(queues[block->state], block, in_queue);
}

static void leave_holder(struct wf_block *block)
{
    struct wf_holder *holder = block->holder;
    struct wf_block_list *list = holder ? &holder->blocks : &cache->evictable;
    TAILQ_REMOVE(list, block, in_holder);
    if (holder)
        holder->count--;
    block->holder = NULL;
}

static void enter_holder(struct wf_block *block, struct wf_holder *holder)
{
    struct wf_block_list *list = holder ? &holder->blocks : &cache->evictable;
    TAILQ_INSERT_TAIL(list, block, in_holder);
    if (holder)
        holder->count++;
    block->holder = holder;
}

void wf_blocks_hold(struct wf_block *block, struct wf_holder *holder)
{
    leave_holder(block);
    enter_holder(block, holder);
}

void wf_blocks_touch(struct wf_block *block)
{
    wf_blocks_hold(block, NULL);
}

/* From now on it is not found, so the next read fetches it anew. Its last reader frees it. */
static void drop(struct wf_block *block)
{
    set_state(block, WF_BLOCK_LOST);
    leave_holder(block);
    LIST_REMOVE(block, in_bucket);
    if (block->readers == 0)
        TAILQ_INSERT_HEAD(&cache->free, block, in_holder);
}

static struct wf_block *take_slot(void)
{
    if (TAILQ_EMPTY(&cache->free) && cache->used < cache->capacity)
        return &cache->slots[cache->used++];
    if (TAILQ_EMPTY(&cache->free)) {
        struct wf_block *oldest = TAILQ_FIRST(&cache->evictable);
        while (oldest && (oldest->readers > 0 || oldest->state != WF_BLOCK_READY))
            oldest = TAILQ_NEXT(oldest, in_holder);
        if (!oldest)
            return NULL;
        drop(oldest);
    }
    struct wf_block *block = TAILQ_FIRST(&cache->free);
    TAILQ_REMOVE(&cache->free, block, in_holder);
    return block;
}

static struct wf_block *add(struct wf_remote_file *file, uint64_t number)
{
    struct wf_block *block = take_slot();
    if (!block)
        return NULL;
    *block = (struct wf_block){.file = file, .number = number, .state = WF_BLOCK_READY};
    LIST_INSERT_HEAD(&cache->buckets[bucket_of(file, number)], block, in_bucket);
    enter_holder(block, NULL);
    return block;
}

struct wf_block *wf_blocks_queue(struct wf_remote_file *file, uint64_t number, unsigned run_blocks)
{
    struct wf_block *block = add(file, number);
    if (block) {
        block->run_blocks = run_blocks;
        set_state(block, WF_BLOCK_QUEUED);
    }
    return block;
}

void wf_blocks_let_go(struct wf_holder *holder)
{
    while (holder->count > 0) {
        struct wf_block *block = TAILQ_FIRST(&holder->blocks);
        (block->state == WF_BLOCK_QUEUED ? drop : wf_blocks_touch)(block);
    }
}

/* The blocks of one request. Those before `done` have come, and are no longer its own. */
struct run {
    struct wf_remote_file *file;
    uint64_t first; /* the number of its first block */
    struct wf_block *blocks[WF_MAX_RUN_BLOCKS];
    size_t count;
    size_t done;
};

/* Some connections are kept from fetching ahead, so that stalls there hold up no reader. */
static struct wf_block *next_block(void)
{
    if (!TAILQ_EMPTY(&cache->awaited))
        return TAILQ_FIRST(&cache->awaited);
    unsigned most = cache->connections - (unsigned)wf_divide_up(cache->connections, 8);
    return cache->fetching < most ? TAILQ_FIRST(&cache->queued) : NULL;
}

static struct wf_block *find_queued(const struct wf_remote_file *file, uint64_t number)
{
    struct wf_block *block = wf_blocks_find(file, number);
    return block && block->state < WF_BLOCK_COMING ? block : NULL;
}

static struct run take_run(const struct wf_block *wanted)
{
    uint64_t first = wanted->number;
    while (wanted->state == WF_BLOCK_QUEUED && wanted->number - first < wanted->run_blocks / 2 &&
           find_queued(wanted->file, first - 1))
        first--;
    struct run run = {wanted->file, .first = first};
    for (struct wf_block *block; run.count < wanted->run_blocks &&
                                 (block = find_queued(wanted->file, first + run.count));) {
        set_state(block, WF_BLOCK_COMING);
        run.blocks[run.count++] = block;
    }
    return run;
}

static void fill_run(void *context, uint64_t offset, struct wf_str piece)
{
    struct run *run = context;
    for (size_t taken; piece.bytes > 0; piece.data += taken, piece.bytes -= taken) {
        struct wf_block *block = run->blocks[run->done];
        size_t skip = (size_t)(offset % WF_BLOCK_BYTES);
        taken = (size_t)wf_min(piece.bytes, WF_BLOCK_BYTES - skip);
        memcpy(data_of(block) + skip, piece.data, taken);
        offset += taken;
        if (offset % WF_BLOCK_BYTES != 0 && offset != block->file->bytes)
            continue;
        run->done++;
        pthread_mutex_lock(&lock);
        block->state = WF_BLOCK_READY;
        cache->last_arrival = wf_now();
        if (block->readers > 0)
            pthread_cond_broadcast(&has_come);
        pthread_mutex_unlock(&lock);
    }
}

/* What is queued of the same file would most likely fail too, one timeout after another. */
static void lose_run(const struct run *run, const struct wf_error *cause)
{
    for (size_t i = run->done; i < run->count; i++) {
        for (struct waiter *each = LIST_FIRST(&cache->waiters); each;
             each = LIST_NEXT(each, in_list))
            if (each->block == run->blocks[i])
                *each->error = *cause;
        drop(run->blocks[i]);
    }
    for (struct wf_block *block = TAILQ_FIRST(&cache->queued), *next; block; block = next) {
        next = TAILQ_NEXT(block, in_queue);
        if (block->file == run->file)
            drop(block);
    }
    pthread_cond_broadcast(&has_come);
}

static bool is_resting(void *context)
{
    (void)context;
    return cache->is_resting;
}

static void fetch_run(struct run *run)
{
    struct wf_remote_file *file = run->file;
    uint64_t offset = run->first * WF_BLOCK_BYTES;
    uint64_t bytes = wf_min(run->count * WF_BLOCK_BYTES, file->bytes - offset);
    struct wf_error error;
    cache->fetching++;
    wf_blocks_unlock();
    bool ok = wf_remote_file_fetch(file, offset, bytes, (struct wf_sink){fill_run, run},
                                   &(struct wf_cancel){is_resting, NULL}, &error);
    wf_blocks_lock();
    cache->fetching--;
    if (!ok)
        lose_run(run, &error);
}

static void *work(void *argument)
{
    pthread_mutex_lock(&lock);
    while (!cache->is_resting) {
        const struct wf_block *block = next_block();
        if (!block) {
            pthread_cond_wait(&has_work, &lock);
            continue;
        }
        struct run run = take_run(block);
        cache->idle_threads--;
        fetch_run(&run);
        cache->idle_threads++;
    }
    pthread_mutex_unlock(&lock);
    return argument;
}

/* Each thread wakes the next, for as long as there is work. Only having none is a failure. */
static bool wake_thread(struct wf_error *error)
{
    if (cache->is_resting || !next_block())
        return true;
    if (cache->idle_threads > 0) {
        pthread_cond_signal(&has_work);
    } else if (cache->thread_count < cache->connections &&
               wf_thread_start(&cache->threads[cache->thread_count], work, NULL, error)) {
        cache->thread_count++;
        cache->idle_threads++;
    }
    return cache->thread_count > 0;
}

void wf_blocks_lock(void)
{
    pthread_mutex_lock(&lock);
}

void wf_blocks_unlock(void)
{
    struct wf_error left_for_a_reader;
    wake_thread(&left_for_a_reader);
    pthread_mutex_unlock(&lock);
}

/* A fetch has a timeout of its own. This one is for a block that gets no connection. */
static bool await(struct wf_block *block, const struct wf_cancel *cancel, struct wf_error *error)
{
    if (block->state == WF_BLOCK_QUEUED)
        set_state(block, WF_BLOCK_AWAITED);
    struct wf_error cause;
    struct waiter waiter = {.block = block, .error = &cause};
    LIST_INSERT_HEAD(&cache->waiters, &waiter, in_list);
    uint64_t start = wf_now();
    bool ok = wake_thread(error);
    while (ok && block->state < WF_BLOCK_READY) {
        uint64_t quiet = wf_now() - wf_max(start, cache->last_arrival);
        if (block->state == WF_BLOCK_AWAITED && quiet > block->file->client->timeout) {
            ok = wf_fail(error, "all connections have stalled; -o timeout= sets how long they may");
        } else if (cancel) {
            ok = wf_cancel_wait(cancel, &has_come, &lock, error);
        } else {
            wf_wait_until(&has_come, &lock, wf_now() + WF_TICK);
        }
    }
    LIST_REMOVE(&waiter, in_list);
    if (ok && block->state == WF_BLOCK_LOST)
        *error = cause;
    return ok && block->state == WF_BLOCK_READY;
}

bool wf_blocks_copy(struct wf_block *block, size_t skip, size_t bytes, void *out,
                    const struct wf_cancel *cancel, struct wf_error *error)
{
    block->readers++;
    bool ok = block->state == WF_BLOCK_READY || await(block, cancel, error);
    if (ok) {
        wf_blocks_unlock();
        memcpy(out, data_of(block) + skip, bytes);
        wf_blocks_lock();
    }
    if (--block->readers == 0 && block->state == WF_BLOCK_LOST)
        TAILQ_INSERT_HEAD(&cache->free, block, in_holder);
    return ok;
}

static void fill_head(void *context, uint64_t offset, struct wf_str piece)
{
    memcpy((char *)context + offset, piece.data, piece.bytes);
}

bool wf_blocks_pin(struct wf_remote_file *file, const struct wf_cancel *cancel,
                   struct wf_error *error)
{
    char head[WF_FIRST_BYTES];
    if (!wf_remote_file_fetch(file, 0, sizeof head, (struct wf_sink){fill_head, head}, cancel,
                              error))
        return false;
    wf_blocks_lock();
    for (size_t offset = 0; offset < wf_min(file->bytes, sizeof head); offset += WF_BLOCK_BYTES) {
        struct wf_block *block = add(file, offset / WF_BLOCK_BYTES);
        if (block)
            memcpy(data_of(block), head + offset,
                   (size_t)wf_min(file->bytes - offset, WF_BLOCK_BYTES));
    }
    wf_blocks_unlock();
    return true;
}

size_t wf_blocks_capacity(void)
{
    return cache->capacity;
}

void wf_blocks_rest(void)
{
    pthread_mutex_lock(&lock);
    cache->is_resting = true;
    pthread_cond_broadcast(&has_work);
    pthread_mutex_unlock(&lock);
    while (cache->thread_count > 0)
        pthread_join(cache->threads[--cache->thread_count], NULL);
    cache->idle_threads = 0;
    cache->is_resting = false;
    for (struct wf_block *block = cache->slots; block < cache->slots + cache->used; block++)
        if (block->state < WF_BLOCK_READY)
            drop(block);
    wf_transfers_stop();
}

void wf_blocks_forget(const struct wf_client *client)
{
    for (struct wf_block *block = cache->slots; block < cache->slots + cache->used; block++)
        if (block->state == WF_BLOCK_READY && block->file->client == client)
            drop(block);
}

bool wf_blocks_open(const struct wf_store_options *options, struct wf_error *error)
{
    if (cache) {
        cache->users++;
        return true;
    }
    cache = calloc(1, sizeof *cache + options->connections * sizeof cache->threads[0]);
    if (!cache)
        return wf_fail_memory(error);
    cache->users = 1;
    cache->connections = options->connections;
    cache->capacity =
        (size_t)(wf_min(wf_max(options->cache_bytes, LEAST_CACHE_BYTES), MOST_CACHE_BYTES) /
                 WF_BLOCK_BYTES);
    cache->slots = malloc(cache->capacity * sizeof *cache->slots);
    size_t bytes = (size_t)wf_round_up(cache->capacity * WF_BLOCK_BYTES, HUGE_PAGE_BYTES);
    cache->data = aligned_alloc(HUGE_PAGE_BYTES, bytes);
    if (cache->data) /* it fills up within a second, which small pages would spend on faults */
        madvise(cache->data, bytes, MADV_HUGEPAGE);
    TAILQ_INIT(&cache->evictable);
    TAILQ_INIT(&cache->free);
    TAILQ_INIT(&cache->awaited);
    TAILQ_INIT(&cache->queued);
    wf_transfers_set_limit(options->connections);
    if (cache->slots && cache->data)
        return true;
    wf_blocks_close();
    return wf_fail_memory(error);
}

void wf_blocks_close(void)
{
    if (--cache->users > 0)
        return;
    free(cache->data);
    free(cache->slots);
    free(cache);
    cache = NULL;
}

bool wf_blocks_are_open(void)
{
    return cache != NULL;
}
