#include "fs/mount/read_ahead.h"

#include "core/base/limits.h"
#include "fs/mount/reply.h"
#include "fs/mount/turns.h"

/*
 * The size of a large request (see reply.h), so that each of those, and not the short one that
 * completes a read of 1 MiB, is followed by decoding one chunk.
 */
#define CHUNK_BYTES (1008 * WF_KIB)
#define AHEAD_BYTES (2 * CHUNK_BYTES)
#define LEAST_CACHE_BYTES (2 * AHEAD_BYTES)
#define LEAST_RUN_BYTES (256 * WF_KIB)

/* A worker that is alone (see turns.h) decodes only as much as it can while its reader wakes up. */
#define SOLO_CHUNK_BYTES (64 * WF_KIB)

/* How seldom a reader whose chunks were evicted unread tries again, in chunks. */
#define RETRY_INTERVAL 8

/* A chunk's key is the kind in its tree, and the item above this many bits of chunk number. */
#define CHUNK_NUMBER_BITS 42
_Static_assert(WF_MAX_TENSORS <= UINT64_MAX >> CHUNK_NUMBER_BITS, "an item fits a key");

/*
 * Where recent reads ended. A slot holds the high bits of a hash of that place, and in the low ones
 * the length of the run. It is only a hint, so collisions and races do no harm.
 */
#define RUN_SLOT_BITS 8
#define RUN_LENGTH_MASK UINT64_C(0xffffff)
static _Atomic uint64_t runs[1 << RUN_SLOT_BITS];

static uint64_t hash_place(struct wf_node file, uint64_t offset)
{
    uint64_t identity = (uintptr_t)file.kind + ((uint64_t)file.item << 32);
    return wf_scramble(wf_scramble(identity) + offset) & ~RUN_LENGTH_MASK;
}

/* Returns the length of the run that ended at `start`. */
static uint64_t extend_run(struct wf_node file, uint64_t start, uint64_t end)
{
    uint64_t before = hash_place(file, start);
    uint64_t after = hash_place(file, end);
    uint64_t run = atomic_exchange(&runs[before >> (64 - RUN_SLOT_BITS)], 0) ^ before;
    if (run > RUN_LENGTH_MASK)
        run = 0;
    runs[after >> (64 - RUN_SLOT_BITS)] = after | wf_min(run + (end - start), RUN_LENGTH_MASK);
    return run;
}

bool wf_read_ahead_notice(struct wf_sequential_read *read, struct wf_job *job)
{
    const struct wf_daemon *daemon = job->daemon;
    struct wf_node file = job->node;
    uint64_t offset = job->offset;
    /* For pages the kernel reads ahead itself, and doing it twice costs a mapping a seventh. */
    if (wf_node_cost(file) != WF_COST_BULK || job->fills_pages || daemon->decoder->threads < 2 ||
        wf_cache_budget(daemon->decoder->cache) < LEAST_CACHE_BYTES)
        return false;

    struct wf_error left_for_the_read;
    *read = (struct wf_sequential_read){.job = job, .start = offset};
    if (!wf_tree_size(daemon->tree, file, &read->file_bytes, &left_for_the_read) ||
        offset >= read->file_bytes)
        return false;
    read->end = wf_min(offset + job->bytes, read->file_bytes);
    read->chunk_bytes = wf_turns_is_solo() ? SOLO_CHUNK_BYTES : CHUNK_BYTES;
    if ((read->end + AHEAD_BYTES) / read->chunk_bytes >> CHUNK_NUMBER_BITS)
        return false;
    read->run_bytes = extend_run(file, read->start, read->end);
    /* Whoever begins a file with a large read will most likely go on. */
    return (offset == 0 ? read->end : read->run_bytes) >= LEAST_RUN_BYTES;
}

static const void *owner_of(const struct wf_sequential_read *read)
{
    const char *kind = wf_tree_owner(read->job->daemon->tree, read->job->node);
    return kind + (read->chunk_bytes == SOLO_CHUNK_BYTES); /* another key for the other size */
}

static uint64_t chunk_index(const struct wf_sequential_read *read, uint64_t offset)
{
    return (uint64_t)read->job->node.item << CHUNK_NUMBER_BITS | offset / read->chunk_bytes;
}

bool wf_read_ahead_answer(const struct wf_sequential_read *read)
{
    struct wf_cache *cache = read->job->decoder.cache;
    const char *chunks[WF_MAX_REPLY_PARTS];
    struct iovec parts[WF_MAX_REPLY_PARTS];
    int count = 0;
    uint64_t offset = read->start;
    for (; offset < read->end && count < WF_MAX_REPLY_PARTS; offset += parts[count++].iov_len) {
        chunks[count] = wf_cache_find(cache, owner_of(read), chunk_index(read, offset),
                                      read->job->decoder.cancel);
        if (!chunks[count])
            break;
        size_t skip = (size_t)(offset % read->chunk_bytes);
        parts[count].iov_base = (char *)chunks[count] + skip;
        parts[count].iov_len = (size_t)wf_min(read->chunk_bytes - skip, read->end - offset);
    }

    struct wf_error left_for_the_read;
    bool covered =
        offset == read->end &&
        wf_tree_check_unchanged(read->job->daemon->tree, read->job->node, &left_for_the_read);
    if (covered)
        wf_job_reply_data(read->job, parts, count);

    bool ends_chunk = offset % read->chunk_bytes == 0 || offset == read->file_bytes;
    for (int i = 0; i < count; i++)
        (i + 1 < count || ends_chunk ? wf_cache_put_spent : wf_cache_put)(cache, chunks[i]);
    return covered;
}

struct chunk_source {
    const struct wf_sequential_read *read;
    uint64_t offset;
};

static bool fill_chunk(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct chunk_source *source = request->context;
    struct wf_read range = {source->offset, request->bytes, data, &source->read->job->decoder};
    return wf_tree_read(source->read->job->daemon->tree, source->read->job->node, &range, error);
}

void wf_read_ahead_continue(const struct wf_sequential_read *read, bool was_covered)
{
    uint64_t chunk_number = read->end / read->chunk_bytes;
    bool enters_chunk = read->start == 0 || read->start / read->chunk_bytes != chunk_number;
    bool is_crowded_out = !was_covered && read->run_bytes > 2 * AHEAD_BYTES;
    if (!enters_chunk || read->end == read->file_bytes ||
        (is_crowded_out && chunk_number % RETRY_INTERVAL != 0))
        return;

    uint64_t ahead = read->chunk_bytes == CHUNK_BYTES ? AHEAD_BYTES : SOLO_CHUNK_BYTES;
    uint64_t stop = wf_min(read->end + ahead, read->file_bytes);
    for (struct chunk_source source = {read, chunk_number * read->chunk_bytes};
         source.offset < stop; source.offset += read->chunk_bytes) {
        /* The last chunk too is of the full size, so that it can take a spent one's memory. */
        struct wf_chunk_request request = {
            .owner = owner_of(read),
            .index = chunk_index(read, source.offset),
            .bytes = read->chunk_bytes,
            .fill = fill_chunk,
            .context = &source,
        };
        wf_cache_prefetch(read->job->decoder.cache, &request);
    }
}
