#include "fs/mount/read_ahead.h"

#include "core/base/limits.h"

/*
 * The kernel splits a read of 1 MiB into a request of this size (see reply.h) and a short one. With
 * chunks of the same size, the decoding of a chunk always follows the large request.
 */
#define CHUNK_BYTES (1008 * WF_KIB)
#define AHEAD_BYTES (2 * CHUNK_BYTES)
#define MAX_FILLED_CHUNKS 3
#define MIN_CACHE_BYTES (2 * AHEAD_BYTES)
#define MIN_RUN_BYTES (256 * WF_KIB)

/* In polling mode the only worker decodes just as much as it can while its reader wakes up. */
#define POLLING_CHUNK_BYTES (64 * WF_KIB)

/* If a reader's chunks were evicted unread, read-ahead retries only once in this many chunks. */
#define RETRY_INTERVAL 8

/* A chunk's index in the cache has its number in this many bits, and the node's item above them. */
#define CHUNK_NUMBER_BITS 41
_Static_assert(WF_MAX_TENSORS <= UINT64_MAX >> (CHUNK_NUMBER_BITS + 1), "an item fits a key");

/*
 * The daemon's `runs` is a hash table of the places where recent reads ended. A slot has the hash
 * in its high bits, and the run's length in its low ones. Collisions and races only lose a hint.
 */
#define RUN_LENGTH_MASK UINT64_C(0xffffff)

static uint64_t hash_place(struct wf_node file, uint64_t offset)
{
    uint64_t identity = (uintptr_t)file.kind + ((uint64_t)file.item << 32);
    return wf_scramble(wf_scramble(identity) + offset) & ~RUN_LENGTH_MASK;
}

/* Returns the length of the run that ended at `start`. */
static uint64_t extend_run(_Atomic uint64_t *runs, struct wf_node file, uint64_t start,
                           uint64_t end)
{
    uint64_t before = hash_place(file, start);
    uint64_t after = hash_place(file, end);
    uint64_t run = atomic_exchange(&runs[before >> (64 - WF_RUN_SLOT_BITS)], 0) ^ before;
    if (run > RUN_LENGTH_MASK)
        run = 0;
    runs[after >> (64 - WF_RUN_SLOT_BITS)] = after | wf_min(run + (end - start), RUN_LENGTH_MASK);
    return run;
}

bool wf_read_ahead_detect(struct wf_sequential_read *read, struct wf_request *request)
{
    struct wf_daemon *daemon = request->daemon;
    struct wf_node file = request->node;
    uint64_t offset = request->read.offset;
    /* The kernel reads pages ahead itself, and doing it twice makes a mapping a seventh slower. */
    bool is_slow = wf_tree_is_slow(daemon->tree, file);
    if (wf_node_cost(file) != WF_COST_BULK || (wf_request_fills_pages(request) && !is_slow) ||
        daemon->decoder->threads < 2 || wf_cache_budget(daemon->decoder->cache) < MIN_CACHE_BYTES)
        return false;

    struct wf_error ignored; /* After a failure, the ordinary read reports the error. */
    *read = (struct wf_sequential_read){.request = request, .start = offset};
    if (!wf_tree_size(daemon->tree, file, &read->file_bytes, &ignored) ||
        offset >= read->file_bytes)
        return false;
    read->end = wf_min(offset + request->read.bytes, read->file_bytes);
    read->chunk_bytes =
        daemon->listeners.is_polling && !is_slow ? POLLING_CHUNK_BYTES : CHUNK_BYTES;
    read->ahead_bytes = read->chunk_bytes == CHUNK_BYTES ? AHEAD_BYTES : POLLING_CHUNK_BYTES;
    if (is_slow)
        read->ahead_bytes = wf_min(2 * daemon->decoder->threads * (uint64_t)CHUNK_BYTES,
                                   wf_cache_budget(daemon->decoder->cache) / 2);
    if ((read->end + read->ahead_bytes) / read->chunk_bytes >> CHUNK_NUMBER_BITS)
        return false;
    read->run_bytes = extend_run(daemon->runs, file, read->start, read->end);
    /* A reader that begins a file with a large read will most likely continue. */
    return (offset == 0 ? read->end : read->run_bytes) >= MIN_RUN_BYTES;
}

static uint64_t owner_of(const struct wf_sequential_read *read)
{
    return wf_tree_cache_owner(read->request->daemon->tree, read->request->node);
}

static uint64_t chunk_index(const struct wf_sequential_read *read, uint64_t offset)
{
    uint64_t index =
        (uint64_t)read->request->node.item << CHUNK_NUMBER_BITS | offset / read->chunk_bytes;
    return 2 * index + (read->chunk_bytes == CHUNK_BYTES); /* each size has keys of its own */
}

bool wf_read_ahead_reply(const struct wf_sequential_read *read)
{
    struct wf_cache *cache = read->request->decoder.cache;
    const char *chunks[WF_MAX_REPLY_PARTS];
    struct iovec parts[WF_MAX_REPLY_PARTS];
    int count = 0;
    uint64_t offset = read->start;
    for (; offset < read->end && count < WF_MAX_REPLY_PARTS; offset += parts[count++].iov_len) {
        chunks[count] = wf_cache_find(cache, owner_of(read), chunk_index(read, offset),
                                      read->request->decoder.cancel);
        if (!chunks[count])
            break;
        size_t skip = (size_t)(offset % read->chunk_bytes);
        parts[count].iov_base = (char *)chunks[count] + skip;
        parts[count].iov_len = (size_t)wf_min(read->chunk_bytes - skip, read->end - offset);
    }

    struct wf_error ignored; /* After a failure, the ordinary read reports the error. */
    bool is_hit = offset == read->end && wf_tree_check_unchanged(read->request->daemon->tree,
                                                                 read->request->node, &ignored);
    if (is_hit)
        wf_request_reply_data(read->request, parts, count);

    bool ends_chunk = offset % read->chunk_bytes == 0 || offset == read->file_bytes;
    for (int i = 0; i < count; i++)
        (i + 1 < count || ends_chunk ? wf_cache_put_spent : wf_cache_put)(cache, chunks[i]);
    return is_hit;
}

struct chunk_source {
    const struct wf_sequential_read *read;
    uint64_t offset;
};

static bool fill_chunk(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct chunk_source *source = request->context;
    struct wf_decoder decoder = source->read->request->decoder;
    decoder.is_ahead = true;
    struct wf_read range = {source->offset, request->bytes, data, &decoder};
    return wf_tree_read(source->read->request->daemon->tree, source->read->request->node, &range,
                        error);
}

void wf_read_ahead_continue(const struct wf_sequential_read *read, bool was_hit)
{
    uint64_t chunk_number = read->end / read->chunk_bytes;
    bool enters_chunk = read->start == 0 || read->start / read->chunk_bytes != chunk_number;
    bool was_evicted = !was_hit && read->run_bytes > 2 * wf_max(read->ahead_bytes, AHEAD_BYTES);
    if (!enters_chunk || read->end == read->file_bytes ||
        (was_evicted && chunk_number % RETRY_INTERVAL != 0))
        return;

    /* A worker fills only a few chunks. Each reply then adds a worker, until all of them are busy.
     */
    unsigned filled = 0;
    uint64_t stop = wf_min(read->end + read->ahead_bytes, read->file_bytes);
    for (struct chunk_source source = {read, chunk_number * read->chunk_bytes};
         source.offset < stop && filled < MAX_FILLED_CHUNKS; source.offset += read->chunk_bytes) {
        /* The last chunk has the full size too, so that it can reuse the memory of a spent one. */
        struct wf_chunk_request request = {
            .owner = owner_of(read),
            .index = chunk_index(read, source.offset),
            .bytes = read->chunk_bytes,
            .fill = fill_chunk,
            .context = &source,
        };
        filled += wf_cache_prefetch(read->request->decoder.cache, &request);
    }
}
