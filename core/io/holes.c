#include "core/io/holes.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define EXTENTS_AT_ONCE 128
#define PAGE_BYTES 4096

struct hole {
    uint64_t start;
    uint64_t end;
    uint64_t bytes_before; /* the total size of the earlier holes */
};

static void add_hole(struct wf_holes *holes, uint64_t start, uint64_t end)
{
    struct hole hole = {start, end, wf_holes_within(holes, 0, start)};
    wf_buffer_add(&holes->list, &hole, sizeof hole);
}

/* FIEMAP also calls an extent unwritten while its data is only in the page cache, so we check. */
static bool ends_in_zeros(int fd, uint64_t end, bool *is_zero, struct wf_error *error)
{
    static const char zeros[PAGE_BYTES];
    char page[PAGE_BYTES];
    size_t bytes = (size_t)wf_min(end, sizeof page);
    ssize_t got = pread(fd, page, bytes, (off_t)(end - bytes));
    *is_zero = got == (ssize_t)bytes && memcmp(page, zeros, bytes) == 0;
    return got >= 0 || wf_fail_errno(error, errno, "cannot be read");
}

/* Adds ranges that fallocate reserved. Once they have been read, lseek stops calling them holes. */
static bool add_unwritten(struct wf_holes *holes, int fd, uint64_t start, uint64_t end,
                          struct wf_error *error)
{
    union {
        struct fiemap map;
        char room[sizeof(struct fiemap) + EXTENTS_AT_ONCE * sizeof(struct fiemap_extent)];
    } reply = {0};
    while (start < end) {
        reply.map = (struct fiemap){start, end - start, .fm_extent_count = EXTENTS_AT_ONCE};
        if (ioctl(fd, FS_IOC_FIEMAP, &reply) != 0 || reply.map.fm_mapped_extents == 0)
            break;
        for (uint32_t i = 0; i < reply.map.fm_mapped_extents; i++) {
            const struct fiemap_extent *extent = &reply.map.fm_extents[i];
            uint64_t first = wf_max(start, extent->fe_logical);
            start = wf_min(extent->fe_logical + extent->fe_length, end);
            bool is_zero = false;
            if ((extent->fe_flags & FIEMAP_EXTENT_UNWRITTEN) && start > first &&
                !ends_in_zeros(fd, start, &is_zero, error))
                return false;
            if (is_zero)
                add_hole(holes, first, start);
        }
    }
    return true;
}

bool wf_holes_find(struct wf_holes *holes, int fd, uint64_t file_bytes, struct wf_error *error)
{
    for (uint64_t data = 0; data < file_bytes;) {
        /* A failure gives -1, which here means the end of the file. */
        uint64_t hole = wf_min((uint64_t)lseek(fd, (off_t)data, SEEK_HOLE), file_bytes);
        if (!add_unwritten(holes, fd, data, hole, error))
            return false;
        data = wf_max(wf_min((uint64_t)lseek(fd, (off_t)hole, SEEK_DATA), file_bytes), hole + 1);
        if (hole < file_bytes)
            add_hole(holes, hole, data);
    }
    holes->is_known = !holes->list.failed;
    return holes->is_known || wf_fail_memory(error);
}

static uint64_t bytes_before(const struct wf_holes *holes, uint64_t offset)
{
    const struct hole *list = (const void *)holes->list.data;
    size_t low = 0; /* It ends as the number of holes that start before the offset. */
    for (size_t high = holes->list.bytes / sizeof *list; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (list[middle].start < offset)
            low = middle + 1;
        else
            high = middle;
    }
    const struct hole *last = low > 0 ? &list[low - 1] : NULL;
    return last ? last->bytes_before + wf_min(offset, last->end) - last->start : 0;
}

uint64_t wf_holes_within(const struct wf_holes *holes, uint64_t offset, uint64_t bytes)
{
    return bytes_before(holes, offset + bytes) - bytes_before(holes, offset);
}
