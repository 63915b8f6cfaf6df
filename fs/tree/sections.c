#include "fs/tree/sections.h"

#include <stdlib.h>

#define SECTIONS_PER_MARK 16U

static size_t count_marks(const struct wf_sections *sections)
{
    return (size_t)wf_divide_up(sections->count, SECTIONS_PER_MARK);
}

bool wf_sections_measure(struct wf_sections *sections, uint64_t *total_bytes,
                         struct wf_error *error)
{
    if (!sections->marks) {
        uint64_t *marks = calloc(1 + count_marks(sections), sizeof *marks);
        if (!marks)
            return wf_fail_memory(error);
        for (uint32_t i = 0; i < sections->count; i++) {
            if (i % SECTIONS_PER_MARK == 0)
                marks[1 + i / SECTIONS_PER_MARK] = marks[0];
            marks[0] += sections->bytes_of(&sections->file, i);
        }
        if (!atomic_compare_exchange_strong(&sections->marks, &(uint64_t *){NULL}, marks))
            free(marks);
    }
    *total_bytes = *atomic_load(&sections->marks);
    return true;
}

uint64_t wf_sections_start(const struct wf_sections *sections, uint32_t index)
{
    const uint64_t *starts = sections->marks + 1;
    uint64_t start = starts[index / SECTIONS_PER_MARK];
    for (uint32_t i = index - index % SECTIONS_PER_MARK; i < index; i++)
        start += sections->bytes_of(&sections->file, i);
    return start;
}

struct wf_read wf_sections_take(const struct wf_sections *sections, struct wf_read *read,
                                uint32_t *index)
{
    const uint64_t *starts = sections->marks + 1;
    size_t low = 0; /* The search finds the last mark at or before the offset. */
    for (size_t high = count_marks(sections); high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (starts[middle] <= read->offset)
            low = middle;
        else
            high = middle;
    }
    uint64_t start = starts[low];
    uint64_t bytes;
    for (*index = (uint32_t)low * SECTIONS_PER_MARK;; ++*index, start += bytes) {
        bytes = sections->bytes_of(&sections->file, *index);
        if (read->offset - start < bytes)
            break;
    }
    read->offset -= start;
    struct wf_read taken = wf_read_take(read, bytes);
    read->offset = start + taken.offset + taken.bytes;
    return taken;
}

void wf_sections_free(struct wf_sections *sections)
{
    free(sections->marks);
}
