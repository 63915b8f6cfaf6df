#include "core/remote/prefetch.h"

#include "core/remote/blocks.h"

#include <stdlib.h>

/* All sizes and positions in this file count blocks, unless they are named `offset` or `bytes`. */
#define MIN_FETCH 4        /* a miss fetches this many, and prefetching starts once they are read */
#define MAX_MISS_FETCH 256 /* the most that one miss requests, however large the read */
#define MAX_AHEAD 1536     /* the budget of all cursors together */
#define MAX_BEHIND 8192    /* a held block this far behind its reader was skipped */
#define GROWTH 16          /* within a tensor, the window grows by this for each block read */
#define NEAR 4             /* a miss this close to a cursor continues that cursor */
#define HEADER_WINDOW 128  /* the first window outside tensors */

#define MAX_CURSORS 64
#define MAX_HINTS 4096
#define MAX_SKIPPED_EXTENTS 32

struct cursor {
    struct wf_holder holder; /* first, so that a block's holder can be cast to its cursor */
    uint64_t last_used;
    unsigned readers; /* threads that are waiting for one of its blocks, or copying it */

    /* The next block to request. Outside tensors, `extent` is NULL. */
    struct wf_remote_file *file;
    const struct wf_extent *extent;
    uint64_t next;
    enum wf_order order;

    uint64_t requested;     /* how many blocks; a block's `sequence` is this count at its request */
    uint64_t read;          /* how many of those have been read */
    uint64_t read_sequence; /* the highest sequence that has been read */
    uint32_t tensor;        /* the one that its reader is in */
    unsigned crossings;     /* how often its reader has gone on to another tensor */
    bool was_crowded_out; /* It has lacked room, so the others count it however little it holds. */
};

/* The blocks from `next` to `end` are still to be requested. */
struct hint {
    struct wf_remote_file *file;
    uint64_t next;
    uint64_t end;
};

struct wf_prefetcher {
    struct wf_blocks *blocks;
    struct cursor cursors[1 + MAX_CURSORS]; /* the first follows the hints */
    struct hint hints[MAX_HINTS];           /* a ring */
    size_t first_hint;
    size_t hint_count;
};

static uint64_t blocks_in(uint64_t bytes)
{
    return wf_divide_up(bytes, WF_BLOCK_BYTES);
}

static struct cursor *hint_cursor(struct wf_prefetcher *prefetcher)
{
    return &prefetcher->cursors[0];
}

static struct hint *hint_at(struct wf_prefetcher *prefetcher, size_t index)
{
    return &prefetcher->hints[(prefetcher->first_hint + index) % MAX_HINTS];
}

static void reset(struct wf_prefetcher *prefetcher, struct cursor *cursor)
{
    wf_blocks_release(prefetcher->blocks, &cursor->holder, NULL);
    *cursor = (struct cursor){.readers = cursor->readers};
    TAILQ_INIT(&cursor->holder.blocks);
    if (cursor == hint_cursor(prefetcher))
        prefetcher->hint_count = 0;
}

static void reset_all(struct wf_prefetcher *prefetcher)
{
    for (size_t i = 0; i < WF_COUNT(prefetcher->cursors); i++)
        reset(prefetcher, &prefetcher->cursors[i]);
}

static bool is_abandoned(const struct cursor *cursor, uint64_t now)
{
    return cursor->readers == 0 && now - cursor->last_used > WF_SECOND;
}

/* Returns how many more blocks the cursor may hold, after resetting the abandoned ones. */
static uint64_t find_room(struct wf_prefetcher *prefetcher, const struct cursor *cursor)
{
    uint64_t now = wf_now();
    uint64_t held = cursor->holder.count;
    uint64_t rivals = 0;
    for (size_t i = 0; i < WF_COUNT(prefetcher->cursors); i++) {
        struct cursor *other = &prefetcher->cursors[i];
        if (other == cursor || (other->holder.count == 0 && !other->was_crowded_out))
            continue;
        if (is_abandoned(other, now))
            reset(prefetcher, other);
        held += other->holder.count;
        rivals += other->holder.count > MAX_AHEAD / 16 || other->was_crowded_out;
    }
    uint64_t share = MAX_AHEAD / (1 + rivals);
    uint64_t max_held = MAX_AHEAD * 5 / 4;
    max_held = wf_min(max_held, wf_blocks_capacity(prefetcher->blocks) - MAX_MISS_FETCH);
    return wf_min(share - wf_min(share, cursor->holder.count), max_held - wf_min(max_held, held));
}

/* Returns false if the cache has no room for the block. */
static bool request(struct wf_blocks *blocks, struct cursor *cursor, struct wf_remote_file *file,
                    uint64_t number, unsigned run_blocks)
{
    struct wf_block *block = wf_blocks_find(blocks, file, number);
    if (!block)
        block = wf_blocks_queue(blocks, file, number, run_blocks);
    if (!block)
        return false;
    if (!block->holder) { /* A cached block is held too, or it might be evicted before its read. */
        wf_blocks_hold(blocks, block, &cursor->holder);
        block->sequence = cursor->requested;
    }
    cursor->requested++;
    return true;
}

/* A small window gets short requests, so that it is still spread over many connections. */
static unsigned run_blocks_for(uint64_t window)
{
    return (unsigned)wf_min(wf_max(window / 24, MIN_FETCH), WF_MAX_RUN_BLOCKS);
}

static void advance_hints(struct wf_prefetcher *prefetcher)
{
    struct cursor *cursor = hint_cursor(prefetcher);
    uint64_t room = prefetcher->hint_count > 0 ? find_room(prefetcher, cursor) : 0;
    if (room < wf_min(cursor->holder.count, 2 * (uint64_t)WF_MAX_RUN_BLOCKS))
        return;
    for (uint64_t stop = cursor->requested + room; prefetcher->hint_count > 0;) {
        for (struct hint *hint = hint_at(prefetcher, 0); hint->next < hint->end; hint->next++) {
            unsigned run = run_blocks_for(4 * (cursor->holder.count + hint->end - hint->next));
            if (cursor->requested == stop ||
                !request(prefetcher->blocks, cursor, hint->file, hint->next, run))
                return;
        }
        prefetcher->first_hint++;
        prefetcher->hint_count--;
    }
}

/*
 * Drops the hints that a reader has reached before the hint cursor did; the reader's own cursor
 * takes over. Returns whether there were any.
 */
static bool overtake_hints(struct wf_prefetcher *prefetcher, const struct wf_remote_file *file,
                           uint64_t number)
{
    bool found = false;
    for (size_t i = 0; i < prefetcher->hint_count; i++) {
        struct hint *hint = hint_at(prefetcher, i);
        /* A hint's last block does not count, since the next tensor may begin in it. */
        if (hint->file == file && number >= hint->next && number + 1 < hint->end) {
            hint->next = hint->end;
            found = true;
        }
    }
    return found;
}

static uint64_t end_of(const struct cursor *cursor)
{
    return blocks_in(cursor->extent ? cursor->extent->end : cursor->file->bytes);
}

/* Returns how far the cursor may be ahead of its reader while it requests blocks of that extent. */
static uint64_t window_in(const struct cursor *cursor, const struct wf_extent *extent)
{
    uint64_t window = wf_max(cursor->read, HEADER_WINDOW);
    if (extent) { /* One crossing gives 2 MiB, and each further one four times as much. */
        window = cursor->crossings > 0 ? UINT64_C(8) << 2 * wf_min(cursor->crossings, 4) : 0;
        if (extent->tensor == cursor->tensor)
            window = wf_max(window, cursor->read * GROWTH);
        else if (cursor->crossings > 0)
            window = wf_max(window, cursor->read / 2);
    }
    return wf_min(window, MAX_AHEAD);
}

static void advance(struct wf_prefetcher *prefetcher, struct cursor *cursor)
{
    if (cursor->read < MIN_FETCH)
        return;
    /* The window is refilled in batches, or each block read would cause a request for one block. */
    uint64_t window = window_in(cursor, cursor->extent);
    uint64_t lead = wf_max(cursor->requested - cursor->read_sequence - 1, cursor->holder.count);
    unsigned run = cursor->extent ? run_blocks_for(window) : WF_MAX_RUN_BLOCKS;
    uint64_t batch = cursor->extent ? 2 * run : run;
    if (lead > 0 && lead + batch > window)
        return;
    uint64_t room = find_room(prefetcher, cursor);
    cursor->was_crowded_out |= room < batch;
    if (room < wf_min(batch, lead))
        return;

    for (unsigned extents = 0; room > 0 && extents < MAX_AHEAD;) {
        if (cursor->next < end_of(cursor)) {
            if (lead >= window ||
                !request(prefetcher->blocks, cursor, cursor->file, cursor->next, run))
                return;
            cursor->next++;
            lead++;
            room--;
            continue;
        }
        const struct wf_extent *next = cursor->extent ? cursor->extent->next[cursor->order] : NULL;
        if (!next || lead >= (window = window_in(cursor, next)))
            return;
        uint64_t first = next->start / WF_BLOCK_BYTES;
        bool shares_block = next->file == cursor->file && first + 1 == cursor->next;
        cursor->file = next->file;
        cursor->extent = next;
        cursor->next = first + shares_block;
        extents++;
    }
}

static bool is_near(uint64_t a, uint64_t b)
{
    return wf_max(a, b) - wf_min(a, b) <= NEAR;
}

/* Whether `extent` follows the cursor's. Small extents in between may have been cached already. */
static bool leads_to(const struct cursor *cursor, const struct wf_extent *extent,
                     enum wf_order order)
{
    const struct wf_extent *each = cursor->extent;
    for (unsigned i = 0; each && i < MAX_SKIPPED_EXTENTS; i++) {
        each = each->next[order];
        if (each == extent)
            return true;
        if (each && each->end - each->start > NEAR * WF_BLOCK_BYTES)
            break;
    }
    return false;
}

/* Whether a miss belongs to this cursor's reader. If so, the cursor adopts the reader's order. */
static bool try_to_continue(struct cursor *cursor, const struct wf_remote_file *file,
                            const struct wf_extent *extent, uint64_t number)
{
    if (!cursor->file)
        return false;
    if (cursor->file == file && cursor->extent == extent)
        return is_near(cursor->next, number);
    if (!extent || !is_near(extent->start / WF_BLOCK_BYTES, number) ||
        !is_near(cursor->next, end_of(cursor)))
        return false;
    if (leads_to(cursor, extent, cursor->order))
        return true;
    enum wf_order other = cursor->order == WF_ORDER_TREE ? WF_ORDER_FILE : WF_ORDER_TREE;
    if (!leads_to(cursor, extent, other))
        return false;
    cursor->order = other;
    return true;
}

/* Returns the cursor that a miss continues, or else resets the least recently used one. */
static struct cursor *choose_cursor(struct wf_prefetcher *prefetcher, struct wf_remote_file *file,
                                    const struct wf_extent *extent, uint64_t number)
{
    struct cursor *oldest = &prefetcher->cursors[1];
    for (size_t i = 1; i < WF_COUNT(prefetcher->cursors); i++) {
        struct cursor *cursor = &prefetcher->cursors[i];
        if (try_to_continue(cursor, file, extent, number))
            return cursor;
        if (cursor->last_used < oldest->last_used)
            oldest = cursor;
    }
    reset(prefetcher, oldest);
    oldest->tensor = extent ? extent->tensor : 0;
    return oldest;
}

/* Requests the blocks of a read from `offset` on. Returns the first, or NULL if there is no room.
 */
static struct wf_block *handle_miss(struct wf_prefetcher *prefetcher, struct wf_remote_file *file,
                                    uint64_t offset, uint64_t end)
{
    struct wf_blocks *blocks = prefetcher->blocks;
    uint64_t number = offset / WF_BLOCK_BYTES;
    const struct wf_extent *extent = wf_plan_find(file, offset);
    struct cursor *cursor = choose_cursor(prefetcher, file, extent, number);
    cursor->file = file;
    cursor->extent = extent;
    if (overtake_hints(prefetcher, file, number) && extent) /* It gets the hint's full window. */
        cursor->read = wf_max(cursor->read, MAX_AHEAD / GROWTH);

    end = wf_max(wf_min(end, number + MAX_MISS_FETCH), wf_min(number + MIN_FETCH, end_of(cursor)));
    for (cursor->next = number; cursor->next < end; cursor->next++) {
        /* Going past a cached block would take a second request. */
        if (wf_blocks_find(blocks, file, cursor->next) ||
            !request(blocks, cursor, file, cursor->next, WF_MAX_RUN_BLOCKS))
            break;
    }
    return wf_blocks_find(blocks, file, number);
}

/* Counts the first read of a block that the cursor held, and requests more. */
static void note_progress(struct wf_prefetcher *prefetcher, struct cursor *cursor,
                          const struct wf_block *block, uint64_t offset)
{
    cursor->last_used = wf_now();
    for (struct wf_block *oldest; (oldest = TAILQ_FIRST(&cursor->holder.blocks)) &&
                                  oldest->sequence + MAX_BEHIND < block->sequence;)
        wf_blocks_hold(prefetcher->blocks, oldest, NULL);
    if (cursor == hint_cursor(prefetcher)) {
        advance_hints(prefetcher);
        return;
    }
    overtake_hints(prefetcher, block->file, block->number);
    const struct wf_extent *extent = wf_plan_find(block->file, offset);
    if (extent && extent->tensor != cursor->tensor) {
        cursor->tensor = extent->tensor;
        cursor->crossings++;
    }
    cursor->read++;
    cursor->read_sequence = wf_max(cursor->read_sequence, block->sequence);
    advance(prefetcher, cursor);
}

static bool read_block(struct wf_prefetcher *prefetcher, struct wf_block *block, uint64_t offset,
                       size_t bytes, void *out, const struct wf_cancel *cancel,
                       struct wf_error *error)
{
    struct cursor *cursor = (struct cursor *)block->holder;
    wf_blocks_hold(prefetcher->blocks, block, NULL);
    if (cursor) {
        cursor->readers++;
        block->readers++; /* Requesting more blocks must not evict this one. */
        note_progress(prefetcher, cursor, block, offset);
        block->readers--;
    }
    bool ok = wf_blocks_copy(prefetcher->blocks, block, (size_t)(offset % WF_BLOCK_BYTES), bytes,
                             out, cancel, error);
    if (cursor) {
        cursor->readers--;
        cursor->last_used = wf_now();
    }
    return ok;
}

bool wf_prefetcher_read(struct wf_prefetcher *prefetcher, struct wf_remote_file *file,
                        uint64_t offset, size_t bytes, void *out, const struct wf_cancel *cancel,
                        struct wf_error *error)
{
    struct wf_blocks *blocks = prefetcher->blocks;
    bool ok = true;
    wf_blocks_lock(blocks);
    for (size_t done = 0; ok && done < bytes;) {
        uint64_t position = offset + done;
        struct wf_block *block = wf_blocks_find(blocks, file, position / WF_BLOCK_BYTES);
        if (!block)
            block = handle_miss(prefetcher, file, position, blocks_in(offset + bytes));
        if (block) {
            size_t taken = (size_t)wf_min(bytes - done, WF_BLOCK_BYTES - position % WF_BLOCK_BYTES);
            ok = read_block(prefetcher, block, position, taken, (char *)out + done, cancel, error);
            done += taken;
        } else { /* Every block is held or being fetched. */
            reset_all(prefetcher);
            wf_blocks_unlock(blocks);
            wf_pause();
            ok = wf_cancel_check(cancel, error);
            wf_blocks_lock(blocks);
        }
    }
    wf_blocks_unlock(blocks);
    return ok;
}

void wf_prefetcher_expect(struct wf_prefetcher *prefetcher, struct wf_remote_file *file,
                          uint64_t offset, uint64_t bytes)
{
    struct cursor *cursor = hint_cursor(prefetcher);
    uint64_t end = wf_min(offset + bytes, file->bytes);
    wf_blocks_lock(prefetcher->blocks);
    uint64_t now = wf_now();
    if (cursor->last_used == 0 || is_abandoned(cursor, now)) {
        reset(prefetcher, cursor);
        cursor->last_used = now;
    }
    if (offset < end && prefetcher->hint_count < MAX_HINTS) {
        *hint_at(prefetcher, prefetcher->hint_count++) =
            (struct hint){file, offset / WF_BLOCK_BYTES, blocks_in(end)};
        advance_hints(prefetcher);
    }
    wf_blocks_unlock(prefetcher->blocks);
}

bool wf_prefetcher_pin(struct wf_prefetcher *prefetcher, struct wf_remote_file *file,
                       struct wf_error *error)
{
    return wf_blocks_pin(prefetcher->blocks, file, error);
}

void wf_prefetcher_set_plan(struct wf_prefetcher *prefetcher, struct wf_client *client,
                            struct wf_plan *plan)
{
    wf_blocks_lock(prefetcher->blocks);
    for (size_t i = 1; i < WF_COUNT(prefetcher->cursors); i++) {
        struct cursor *cursor = &prefetcher->cursors[i];
        if (cursor->file && cursor->file->client == client)
            reset(prefetcher, cursor);
    }
    for (size_t i = 0; i < prefetcher->hint_count; i++) {
        struct hint *hint = hint_at(prefetcher, i);
        if (hint->file && hint->file->client == client)
            *hint = (struct hint){0};
    }
    wf_blocks_release(prefetcher->blocks, &hint_cursor(prefetcher)->holder, client);
    advance_hints(prefetcher);
    free(client->plan);
    client->plan = plan;
    wf_blocks_unlock(prefetcher->blocks);
}

void wf_prefetcher_forget(struct wf_prefetcher *prefetcher, struct wf_client *client)
{
    wf_prefetcher_set_plan(prefetcher, client, NULL);
    wf_blocks_forget(prefetcher->blocks, client);
}

struct wf_prefetcher *wf_prefetcher_new(size_t cache_bytes, unsigned connections,
                                        struct wf_error *error)
{
    struct wf_prefetcher *prefetcher = calloc(1, sizeof *prefetcher);
    if (!prefetcher || !(prefetcher->blocks = wf_blocks_new(cache_bytes, connections))) {
        free(prefetcher);
        wf_error_set_memory(error);
        return NULL;
    }
    reset_all(prefetcher);
    return prefetcher;
}

void wf_prefetcher_stop(struct wf_prefetcher *prefetcher)
{
    wf_blocks_stop(prefetcher->blocks);
    reset_all(prefetcher);
}

void wf_prefetcher_free(struct wf_prefetcher *prefetcher)
{
    if (prefetcher)
        wf_blocks_free(prefetcher->blocks);
    free(prefetcher);
}
