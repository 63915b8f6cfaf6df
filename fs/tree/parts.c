#include "fs/tree/parts.h"

#include <stdlib.h>

#define PARTS_PER_MARK 16U

struct wf_part_marks {
    const struct wf_tree *tree;
    wf_part_bytes *bytes_of;
    uint64_t total_bytes;
    size_t count;
    uint64_t starts[];
};

struct part {
    uint32_t index;
    uint64_t start;
    uint64_t bytes;
};

static struct wf_part_marks *make_marks(const struct wf_tree *tree, wf_part_bytes *bytes_of,
                                        uint32_t part_count)
{
    size_t count = (size_t)wf_divide_up(part_count, PARTS_PER_MARK);
    struct wf_part_marks *marks = malloc(sizeof *marks + count * sizeof marks->starts[0]);
    if (!marks)
        return NULL;
    *marks = (struct wf_part_marks){.tree = tree, .bytes_of = bytes_of, .count = count};
    for (uint32_t i = 0; i < part_count; i++) {
        if (i % PARTS_PER_MARK == 0)
            marks->starts[i / PARTS_PER_MARK] = marks->total_bytes;
        marks->total_bytes += bytes_of(tree, i);
    }
    return marks;
}

bool wf_parts_measure(struct wf_parts *parts, const struct wf_tree *tree, wf_part_bytes *bytes_of,
                      uint32_t count, uint64_t *total_bytes, struct wf_error *error)
{
    if (!parts->marks) {
        struct wf_part_marks *none = NULL;
        struct wf_part_marks *marks = make_marks(tree, bytes_of, count);
        if (!marks)
            return wf_fail_memory(error);
        if (!atomic_compare_exchange_strong(&parts->marks, &none, marks))
            free(marks);
    }
    *total_bytes = atomic_load(&parts->marks)->total_bytes;
    return true;
}

uint64_t wf_parts_start(const struct wf_parts *parts, uint32_t index)
{
    const struct wf_part_marks *marks = parts->marks;
    uint64_t start = marks->starts[index / PARTS_PER_MARK];
    for (uint32_t i = index - index % PARTS_PER_MARK; i < index; i++)
        start += marks->bytes_of(marks->tree, i);
    return start;
}

/* The part that holds a byte. */
static struct part find_part(const struct wf_parts *parts, uint64_t offset)
{
    const struct wf_part_marks *marks = parts->marks;
    size_t low = 0; /* ends as the last mark that is not past the offset */
    for (size_t high = marks->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (marks->starts[middle] <= offset)
            low = middle;
        else
            high = middle;
    }
    struct part part = {.index = (uint32_t)low * PARTS_PER_MARK, .start = marks->starts[low]};
    for (;; part.index++, part.start += part.bytes) {
        part.bytes = marks->bytes_of(marks->tree, part.index);
        if (offset - part.start < part.bytes)
            return part;
    }
}

void wf_parts_free(struct wf_parts *parts)
{
    free(atomic_exchange(&parts->marks, NULL));
}

struct wf_read wf_read_take(struct wf_read *read, uint64_t bytes)
{
    struct wf_read taken = *read;
    taken.offset = wf_min(read->offset, bytes);
    taken.bytes = (size_t)wf_min(read->bytes, bytes - taken.offset);
    read->offset -= taken.offset;
    read->bytes -= taken.bytes;
    read->out += taken.bytes;
    return taken;
}

void wf_read_take_from(struct wf_read *read, const void *data, size_t bytes)
{
    struct wf_read taken = wf_read_take(read, bytes);
    if (taken.bytes > 0)
        memcpy(taken.out, (const char *)data + taken.offset, taken.bytes);
}

bool wf_rendered_bytes(struct wf_buffer *text, uint64_t *bytes, struct wf_error *error)
{
    bool ok = !text->failed;
    *bytes = text->bytes;
    wf_buffer_free(text);
    return ok || wf_fail_memory(error);
}

bool wf_read_take_rendered(struct wf_read *read, struct wf_buffer *text, struct wf_error *error)
{
    uint64_t bytes;
    wf_read_take_from(read, text->data, text->bytes);
    return wf_rendered_bytes(text, &bytes, error);
}

void wf_read_take_filler(struct wf_read *read, char filler, uint64_t bytes)
{
    struct wf_read taken = wf_read_take(read, bytes);
    memset(taken.out, filler, taken.bytes);
}

struct wf_read wf_parts_take(const struct wf_parts *parts, struct wf_read *read, uint32_t *index)
{
    struct part part = find_part(parts, read->offset);
    *index = part.index;
    read->offset -= part.start;
    struct wf_read taken = wf_read_take(read, part.bytes);
    read->offset = part.start + taken.offset + taken.bytes;
    return taken;
}
