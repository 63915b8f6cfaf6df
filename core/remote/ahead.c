#include "core/remote/ahead.h"

#include "core/remote/blocks.h"
#include "core/remote/plan.h"

/* All sizes and places here are in blocks. */
#define LEAST_FETCH 4 /* a miss fetches so much, and a cursor that has read it goes ahead */
#define MOST_AT_A_MISS 256
#define MOST_AHEAD 1536  /* for all cursors together */
#define MOST_BEHIND 8192 /* a block that its reader has passed by so far will not be read */
#define GROWTH 16        /* within a tensor: blocks ahead for each that was read */
#define NEAR 4           /* a miss so close to a cursor continues it */

/* Outside tensors: a header of unknown length, mostly. */
#define HEADER_AHEAD 128
#define HEADER_RUN WF_MAX_RUN_BLOCKS

#define CURSORS 64
#define MOST_EXPECTED 4096
#define MOST_SKIPPED_EXTENTS 32

struct cursor {
    struct wf_holder holder;
    uint64_t last_used;
    unsigned readers;

    /* The next block to ask for. Outside tensors, `extent` is NULL. */
    struct wf_remote_file *file;
    const struct wf_extent *extent;
    uint64_t next;
    enum wf_order order;

    /* `walked` counts the blocks that it has passed, and a block's mark is that count. */
    uint64_t walked;
    uint64_t read_mark; /* the highest so far */
    uint64_t read;
    uint32_t tensor; /* that its reader is in */
    unsigned crossings;
};

struct range {
    struct wf_remote_file *file;
    uint64_t next;
    uint64_t end;
};

/* Under the blocks' lock. */
static struct cursor cursors[1 + CURSORS];
static struct cursor *const announcer = cursors;
static struct range expected[MOST_EXPECTED]; /* a ring */
static size_t first_expected, expected_count;

static uint64_t blocks_in(uint64_t bytes)
{
    return wf_divide_up(bytes, WF_BLOCK_BYTES);
}

static void restart(struct cursor *cursor)
{
    wf_blocks_let_go(&cursor->holder);
    *cursor = (struct cursor){.readers = cursor->readers};
    TAILQ_INIT(&cursor->holder.blocks);
    if (cursor == announcer)
        expected_count = 0;
}

static bool is_abandoned(const struct cursor *cursor, uint64_t now)
{
    return cursor->readers == 0 && now - cursor->last_used > WF_SECOND;
}

/* How many more blocks a cursor may hold. Those whose readers have left give theirs up. */
static uint64_t room_of(const struct cursor *cursor)
{
    uint64_t now = wf_now();
    uint64_t held = cursor->holder.count;
    uint64_t rivals = 0;
    for (struct cursor *other = cursors; other < cursors + WF_COUNT(cursors); other++) {
        if (other == cursor || other->holder.count == 0)
            continue;
        if (is_abandoned(other, now))
            restart(other);
        held += other->holder.count;
        rivals += other->holder.count > MOST_AHEAD / 16;
    }
    uint64_t share = MOST_AHEAD / (1 + rivals);
    uint64_t most_held = wf_min(wf_blocks_capacity() - MOST_AT_A_MISS, MOST_AHEAD * 5 / 4);
    return wf_min(share - wf_min(share, cursor->holder.count), most_held - wf_min(most_held, held));
}

static bool ask_for(struct cursor *cursor, struct wf_remote_file *file, uint64_t number,
                    uint64_t run_blocks)
{
    struct wf_block *block = wf_blocks_find(file, number);
    if (!block)
        block = wf_blocks_queue(file, number, (unsigned)run_blocks);
    if (!block)
        return false;
    if (!block->holder) { /* also one that is there, or it might be gone by its turn */
        wf_blocks_hold(block, &cursor->holder);
        block->mark = cursor->walked;
    }
    cursor->walked++;
    return true;
}

/* Short requests while the window is small, so that it still takes many connections. */
static uint64_t run_for(uint64_t window)
{
    return wf_min(wf_max(window / 24, LEAST_FETCH), WF_MAX_RUN_BLOCKS);
}

static struct range *expected_at(size_t index)
{
    return &expected[(first_expected + index) % MOST_EXPECTED];
}

static void advance_announcer(void)
{
    uint64_t room = expected_count > 0 ? room_of(announcer) : 0;
    if (room < wf_min(announcer->holder.count, 2 * (uint64_t)WF_MAX_RUN_BLOCKS))
        return;
    for (uint64_t stop = announcer->walked + room; expected_count > 0;) {
        struct range *range = expected_at(0);
        for (; range->next < range->end; range->next++) {
            uint64_t run = run_for(4 * (announcer->holder.count + range->end - range->next));
            if (announcer->walked == stop || !ask_for(announcer, range->file, range->next, run))
                return;
        }
        first_expected++;
        expected_count--;
    }
}

/* A reader that is ahead of the announcer takes the range over. True if there was one. */
static bool overtake(const struct wf_remote_file *file, uint64_t number)
{
    bool found = false;
    for (size_t i = 0; i < expected_count; i++) {
        struct range *range = expected_at(i);
        /* Its last block may have been read for the next tensor. */
        if (range->file == file && number >= range->next && number + 1 < range->end) {
            range->next = range->end;
            found = true;
        }
    }
    return found;
}

static void enter(struct cursor *cursor, const struct wf_extent *extent)
{
    cursor->file = extent->file;
    cursor->extent = extent;
    cursor->next = extent->start / WF_BLOCK_BYTES;
}

static uint64_t end_of(const struct cursor *cursor)
{
    return blocks_in(cursor->extent ? cursor->extent->end : cursor->file->bytes);
}

/* How far the cursor may be ahead of its reader, in that extent. */
static uint64_t window_in(const struct cursor *cursor, const struct wf_extent *extent)
{
    uint64_t window = wf_max(cursor->read, HEADER_AHEAD);
    if (extent) { /* 2 MiB after one crossing, and four times as much after each further one */
        window = cursor->crossings > 0 ? UINT64_C(8) << 2 * wf_min(cursor->crossings, 4) : 0;
        if (extent->tensor == cursor->tensor)
            window = wf_max(window, cursor->read * GROWTH);
        else if (cursor->crossings > 0)
            window = wf_max(window, cursor->read / 2);
    }
    return wf_min(window, MOST_AHEAD);
}

static void advance(struct cursor *cursor)
{
    if (cursor->read < LEAST_FETCH)
        return;
    /* In batches, or each block that is read would make a request for one more. */
    uint64_t window = window_in(cursor, cursor->extent);
    uint64_t lead = wf_max(cursor->walked - cursor->read_mark - 1, cursor->holder.count);
    uint64_t run = cursor->extent ? run_for(window) : HEADER_RUN;
    uint64_t batch = cursor->extent ? 2 * run : run;
    if (lead > 0 && lead + batch > window)
        return;
    uint64_t room = room_of(cursor);
    if (room < wf_min(batch, lead))
        return;

    for (unsigned skipped = 0; room > 0 && skipped < MOST_AHEAD;) {
        if (cursor->next < end_of(cursor)) {
            if (lead >= window || !ask_for(cursor, cursor->file, cursor->next, run))
                return;
            cursor->next++;
            lead++;
            room--;
            continue;
        }
        const struct wf_extent *next =
            cursor->extent ? wf_plan_next(cursor->extent, cursor->order) : NULL;
        if (!next || lead >= (window = window_in(cursor, next)))
            return;
        /* Small tensors share a block, which counts once. */
        uint64_t last = cursor->next - 1;
        bool is_same_file = next->file == cursor->file;
        enter(cursor, next);
        cursor->next += is_same_file && cursor->next == last;
        skipped++;
    }
}

static bool is_near(uint64_t a, uint64_t b)
{
    return wf_max(a, b) - wf_min(a, b) <= NEAR;
}

/* Whether the extent comes next for a cursor, but for small ones that need no fetch. */
static bool leads_to(const struct cursor *cursor, const struct wf_extent *extent,
                     enum wf_order order)
{
    const struct wf_extent *each = cursor->extent;
    for (unsigned i = 0; each && i < MOST_SKIPPED_EXTENTS; i++) {
        each = wf_plan_next(each, order);
        if (each == extent)
            return true;
        if (each && each->end - each->start > NEAR * WF_BLOCK_BYTES)
            break;
    }
    return false;
}

static bool continues(struct cursor *cursor, const struct wf_remote_file *file,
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

/* The cursor that a miss continues, or else the one that was unused for longest. */
static struct cursor *cursor_for(struct wf_remote_file *file, const struct wf_extent *extent,
                                 uint64_t number)
{
    struct cursor *oldest = &cursors[1];
    for (struct cursor *cursor = oldest; cursor < cursors + WF_COUNT(cursors); cursor++) {
        if (continues(cursor, file, extent, number))
            return cursor;
        if (cursor->last_used < oldest->last_used)
            oldest = cursor;
    }
    restart(oldest);
    oldest->tensor = extent ? extent->tensor : 0;
    return oldest;
}

/* Asks for the block at `offset`, and for the rest of the read, which ends before block `end`. */
static struct wf_block *miss(struct wf_remote_file *file, uint64_t offset, uint64_t end)
{
    uint64_t number = offset / WF_BLOCK_BYTES;
    const struct wf_extent *extent = wf_plan_find(file, offset);
    struct cursor *cursor = cursor_for(file, extent, number);
    cursor->file = file;
    cursor->extent = extent;
    if (overtake(file, number) && extent)
        cursor->read = wf_max(cursor->read, MOST_AHEAD / GROWTH);

    end =
        wf_max(wf_min(end, number + MOST_AT_A_MISS), wf_min(number + LEAST_FETCH, end_of(cursor)));
    for (cursor->next = number; cursor->next < end; cursor->next++) {
        /* What lies beyond a block that is there would take a second request. */
        if (wf_blocks_find(file, cursor->next) ||
            !ask_for(cursor, file, cursor->next, WF_MAX_RUN_BLOCKS))
            break;
    }
    return wf_blocks_find(file, number);
}

/* For the first read of a block. */
static void follow(struct cursor *cursor, const struct wf_block *block, uint64_t offset)
{
    cursor->last_used = wf_now();
    for (struct wf_block *oldest; (oldest = TAILQ_FIRST(&cursor->holder.blocks)) &&
                                  oldest->mark + MOST_BEHIND < block->mark;)
        wf_blocks_touch(oldest);
    if (cursor == announcer) {
        advance_announcer();
        return;
    }
    overtake(block->file, block->number);
    const struct wf_extent *extent = wf_plan_find(block->file, offset);
    if (extent && extent->tensor != cursor->tensor) {
        cursor->tensor = extent->tensor;
        cursor->crossings++;
    }
    cursor->read++;
    cursor->read_mark = wf_max(cursor->read_mark, block->mark);
    advance(cursor);
}

static bool read_block(struct wf_block *block, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error)
{
    struct cursor *cursor = (struct cursor *)block->holder;
    wf_blocks_touch(block);
    block->readers++; /* so that asking for more does not evict it */
    if (cursor) {
        cursor->readers++;
        follow(cursor, block, offset);
    }
    block->readers--;
    bool ok = wf_blocks_copy(block, (size_t)(offset % WF_BLOCK_BYTES), bytes, out, cancel, error);
    if (cursor) {
        cursor->readers--;
        cursor->last_used = wf_now();
    }
    return ok;
}

bool wf_ahead_read(struct wf_remote_file *file, uint64_t offset, size_t bytes, void *out,
                   const struct wf_cancel *cancel, struct wf_error *error)
{
    uint64_t end = blocks_in(offset + bytes);
    bool ok = true;
    wf_blocks_lock();
    for (size_t done = 0; ok && done < bytes;) {
        uint64_t position = offset + done;
        struct wf_block *block = wf_blocks_find(file, position / WF_BLOCK_BYTES);
        if (!block)
            block = miss(file, position, end);
        if (block) {
            size_t taken = (size_t)wf_min(bytes - done, WF_BLOCK_BYTES - position % WF_BLOCK_BYTES);
            ok = read_block(block, position, taken, (char *)out + done, cancel, error);
            done += taken;
        } else { /* all memory is held or being filled */
            for (size_t i = 0; i < WF_COUNT(cursors); i++)
                restart(&cursors[i]);
            wf_blocks_unlock();
            wf_pause();
            ok = wf_cancel_check(cancel, error);
            wf_blocks_lock();
        }
    }
    wf_blocks_unlock();
    return ok;
}

void wf_ahead_expect(struct wf_remote_file *file, uint64_t offset, uint64_t bytes)
{
    uint64_t end = wf_min(offset + bytes, file->bytes);
    wf_blocks_lock();
    uint64_t now = wf_now();
    if (announcer->last_used == 0 || is_abandoned(announcer, now)) {
        restart(announcer);
        announcer->last_used = now;
    }
    if (offset < end && expected_count < MOST_EXPECTED) {
        *expected_at(expected_count++) =
            (struct range){file, offset / WF_BLOCK_BYTES, blocks_in(end)};
        advance_announcer();
    }
    wf_blocks_unlock();
}

void wf_ahead_reset(void)
{
    wf_blocks_lock();
    for (size_t i = 0; i < WF_COUNT(cursors); i++)
        restart(&cursors[i]);
    wf_blocks_unlock();
}
