#include "core/base/cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#define BUCKET_BITS 12
#define DATA_ALIGNMENT 64
#define HUGE_PAGE_BYTES (2 * WF_MIB)
#define LEAST_DISCARDED_BYTES (256 * WF_KIB)
#define OWNER_OF_LOANS 0

enum state {
    FILLING,
    READY,
    ORPHAN, /* in no list: its fill failed, or it did not fit the budget */
};

struct chunk {
    uint64_t owner;
    uint64_t index;
    size_t footprint; /* of this struct with its data */
    enum state state;
    unsigned borrowers;
    bool spent;
    LIST_ENTRY(chunk) in_bucket;
    TAILQ_ENTRY(chunk) in_idle;
    _Alignas(DATA_ALIGNMENT) char data[];
};

struct wf_cache {
    size_t budget;
    struct wf_cache *overflow;
    pthread_mutex_t lock; /* guards what follows, and all of a chunk but its data */
    pthread_cond_t filled;
    size_t used;
    size_t idle_bytes;
    uint64_t loans;
    TAILQ_HEAD(, chunk) idle; /* ready chunks that no one borrows, spent and oldest first */
    LIST_HEAD(bucket, chunk) buckets[1 << BUCKET_BITS];
};

uint64_t wf_cache_new_owner(void)
{
    static _Atomic uint64_t last = OWNER_OF_LOANS;
    return ++last;
}

static struct wf_cache *new_cache(size_t budget_bytes, struct wf_error *error)
{
    struct wf_cache *cache = calloc(1, sizeof *cache);
    if (!cache) {
        wf_error_set_memory(error);
        return NULL;
    }
    cache->budget = budget_bytes;
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->filled, NULL);
    TAILQ_INIT(&cache->idle);
    return cache;
}

struct wf_cache *wf_cache_new(size_t budget_bytes, struct wf_error *error)
{
    struct wf_cache *cache = new_cache(budget_bytes, error);
    if (cache && (cache->overflow = new_cache(WF_OVERFLOW_BYTES, error)))
        return cache;
    wf_cache_free(cache);
    return NULL;
}

void wf_cache_free(struct wf_cache *cache)
{
    if (!cache)
        return;
    for (struct chunk *chunk = TAILQ_FIRST(&cache->idle), *next; chunk; chunk = next) {
        next = TAILQ_NEXT(chunk, in_idle);
        free(chunk);
    }
    wf_cache_free(cache->overflow);
    pthread_cond_destroy(&cache->filled);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

size_t wf_cache_budget(const struct wf_cache *cache)
{
    return cache->budget;
}

struct wf_cache *wf_cache_overflow(const struct wf_cache *cache)
{
    return cache->overflow;
}

static struct bucket *bucket_of(struct wf_cache *cache, uint64_t owner, uint64_t index)
{
    uint64_t hash = wf_scramble(wf_scramble(owner) + index);
    return &cache->buckets[hash >> (64 - BUCKET_BITS)];
}

static void leave_idle(struct wf_cache *cache, struct chunk *chunk)
{
    TAILQ_REMOVE(&cache->idle, chunk, in_idle);
    cache->idle_bytes -= chunk->footprint;
}

static void forget(struct wf_cache *cache, struct chunk *chunk)
{
    LIST_REMOVE(chunk, in_bucket);
    cache->used -= chunk->footprint;
    chunk->state = ORPHAN;
}

static void release(struct wf_cache *cache, struct chunk *chunk)
{
    if (--chunk->borrowers > 0)
        return;
    if (chunk->state == ORPHAN) {
        free(chunk);
        return;
    }
    if (chunk->spent)
        TAILQ_INSERT_HEAD(&cache->idle, chunk, in_idle);
    else
        TAILQ_INSERT_TAIL(&cache->idle, chunk, in_idle);
    cache->idle_bytes += chunk->footprint;
}

static struct chunk *look_up(struct wf_cache *cache, uint64_t owner, uint64_t index)
{
    struct chunk *chunk = LIST_FIRST(bucket_of(cache, owner, index));
    while (chunk && (chunk->owner != owner || chunk->index != index))
        chunk = LIST_NEXT(chunk, in_bucket);
    return chunk;
}

/* Waits for a fill that is under way. If that fill fails, this caller tries for itself. */
static struct chunk *borrow(struct wf_cache *cache, uint64_t owner, uint64_t index,
                            const struct wf_cancel *cancel, bool *cancelled, struct wf_error *error)
{
    for (struct chunk *chunk; !*cancelled && (chunk = look_up(cache, owner, index));) {
        if (chunk->borrowers++ == 0)
            leave_idle(cache, chunk);
        while (chunk->state == FILLING && !*cancelled)
            *cancelled = !wf_cancel_wait(cancel, &cache->filled, &cache->lock, error);
        if (chunk->state == READY)
            return chunk;
        release(cache, chunk);
    }
    return NULL;
}

/* Returns the pages too: malloc would keep them in the allocating thread's heap, past the budget.
 */
static void discard(struct chunk *chunk)
{
    size_t page = (size_t)getpagesize();
    size_t head = page - (uintptr_t)chunk % page;
    if (chunk->footprint >= LEAST_DISCARDED_BYTES)
        (void)madvise((char *)chunk + head, (chunk->footprint - head) / page * page, MADV_DONTNEED);
    free(chunk);
}

/* Makes room. Returns an evicted chunk of the wanted size, if any: its pages are already mapped. */
static struct chunk *evict(struct wf_cache *cache, size_t footprint)
{
    struct chunk *reusable = TAILQ_FIRST(&cache->idle);
    while (reusable && reusable->spent && reusable->footprint != footprint)
        reusable = TAILQ_NEXT(reusable, in_idle);
    if (reusable && reusable->spent) {
        leave_idle(cache, reusable);
        forget(cache, reusable);
        return reusable;
    }

    reusable = NULL;
    for (struct chunk *oldest = TAILQ_FIRST(&cache->idle), *next;
         footprint > cache->budget - cache->used; oldest = next) {
        next = TAILQ_NEXT(oldest, in_idle);
        leave_idle(cache, oldest);
        forget(cache, oldest);
        if (!reusable && oldest->footprint == footprint)
            reusable = oldest;
        else
            discard(oldest);
    }
    return reusable;
}

static size_t footprint_of(const struct wf_chunk_request *request)
{
    size_t lines = (size_t)wf_divide_up(wf_min(request->bytes, SIZE_MAX / 2), DATA_ALIGNMENT);
    return sizeof(struct chunk) + lines * DATA_ALIGNMENT;
}

static bool has_room(const struct wf_cache *cache, const struct wf_chunk_request *request)
{
    return footprint_of(request) <= cache->budget - (cache->used - cache->idle_bytes);
}

/* The first touch of a large chunk costs more than filling it, unless its pages are huge. */
static struct chunk *allocate(size_t footprint)
{
    size_t huge_bytes = footprint - footprint % HUGE_PAGE_BYTES;
    void *memory;
    if (posix_memalign(&memory, huge_bytes ? HUGE_PAGE_BYTES : DATA_ALIGNMENT, footprint) != 0)
        return NULL;
    if (huge_bytes)
        (void)madvise(memory, huge_bytes, MADV_HUGEPAGE);
    return memory;
}

static struct chunk *create(struct wf_cache *cache, const struct wf_chunk_request *request)
{
    size_t footprint = footprint_of(request);
    bool fits = has_room(cache, request);
    struct chunk *chunk = fits ? evict(cache, footprint) : NULL;
    if (!chunk)
        chunk = allocate(footprint);
    if (!chunk)
        return NULL;

    *chunk = (struct chunk){.owner = request->owner,
                            .index = request->index,
                            .footprint = footprint,
                            .state = fits ? FILLING : ORPHAN,
                            .borrowers = 1};
    if (fits) {
        LIST_INSERT_HEAD(bucket_of(cache, request->owner, request->index), chunk, in_bucket);
        cache->used += footprint;
    }
    return chunk;
}

static const void *fill(struct wf_cache *cache, struct chunk *chunk,
                        const struct wf_chunk_request *request, struct wf_error *error)
{
    bool ok = request->fill(request, chunk->data, error);

    pthread_mutex_lock(&cache->lock);
    if (chunk->state == FILLING) {
        if (ok)
            chunk->state = READY;
        else
            forget(cache, chunk);
        if (chunk->borrowers > 1)
            pthread_cond_broadcast(&cache->filled);
    }
    if (!ok)
        release(cache, chunk);
    pthread_mutex_unlock(&cache->lock);
    return ok ? chunk->data : NULL;
}

const void *wf_cache_get(struct wf_cache *cache, const struct wf_chunk_request *request,
                         struct wf_error *error)
{
    pthread_mutex_lock(&cache->lock);
    bool cancelled = false;
    struct chunk *found =
        borrow(cache, request->owner, request->index, request->cancel, &cancelled, error);
    struct chunk *created = found || cancelled ? NULL : create(cache, request);
    pthread_mutex_unlock(&cache->lock);

    if (found)
        return found->data;
    if (created)
        return fill(cache, created, request, error);
    if (!cancelled)
        wf_error_set_memory(error);
    return NULL;
}

const void *wf_cache_find(struct wf_cache *cache, uint64_t owner, uint64_t index,
                          const struct wf_cancel *cancel)
{
    struct wf_error ignored;
    pthread_mutex_lock(&cache->lock);
    struct chunk *chunk = borrow(cache, owner, index, cancel, &(bool){false}, &ignored);
    pthread_mutex_unlock(&cache->lock);
    return chunk ? chunk->data : NULL;
}

void *wf_cache_lend(struct wf_cache *cache, size_t bytes)
{
    pthread_mutex_lock(&cache->lock);
    struct chunk *chunk =
        create(cache, &(struct wf_chunk_request){
                          .owner = OWNER_OF_LOANS, .index = cache->loans++, .bytes = bytes});
    if (chunk && chunk->state == FILLING)
        chunk->state = READY;
    pthread_mutex_unlock(&cache->lock);
    return chunk ? chunk->data : NULL;
}

bool wf_cache_is_filling(struct wf_cache *cache, uint64_t owner, uint64_t index)
{
    pthread_mutex_lock(&cache->lock);
    const struct chunk *chunk = look_up(cache, owner, index);
    bool is_filling = chunk && chunk->state == FILLING;
    pthread_mutex_unlock(&cache->lock);
    return is_filling;
}

static void put(struct wf_cache *cache, const void *data, bool spent)
{
    struct chunk *chunk = (struct chunk *)((char *)data - offsetof(struct chunk, data));
    pthread_mutex_lock(&cache->lock);
    chunk->spent = spent;
    release(cache, chunk);
    pthread_mutex_unlock(&cache->lock);
}

void wf_cache_put(struct wf_cache *cache, const void *data)
{
    put(cache, data, false);
}

void wf_cache_put_spent(struct wf_cache *cache, const void *data)
{
    put(cache, data, true);
}

void wf_cache_free_spent(struct wf_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    for (struct chunk *chunk = TAILQ_FIRST(&cache->idle), *next; chunk && chunk->spent;
         chunk = next) {
        next = TAILQ_NEXT(chunk, in_idle);
        leave_idle(cache, chunk);
        forget(cache, chunk);
        discard(chunk);
    }
    pthread_mutex_unlock(&cache->lock);
}

bool wf_cache_prefetch(struct wf_cache *cache, const struct wf_chunk_request *request)
{
    pthread_mutex_lock(&cache->lock);
    bool wanted = !look_up(cache, request->owner, request->index) && has_room(cache, request);
    struct chunk *created = wanted ? create(cache, request) : NULL;
    pthread_mutex_unlock(&cache->lock);

    struct wf_error left_for_the_reader;
    if (created && fill(cache, created, request, &left_for_the_reader))
        put(cache, created->data, false);
    return created != NULL;
}
