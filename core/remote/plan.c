#include "core/remote/plan.h"

#include <stdlib.h>

static int compare_places(const void *first, const void *second)
{
    const struct wf_extent *a = first;
    const struct wf_extent *b = second;
    const uint64_t keys[][2] = {{(uintptr_t)a->file, (uintptr_t)b->file},
                                {a->start, b->start},
                                {a->end, b->end},
                                {b->rank, a->rank}};
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

bool wf_plan_link(struct wf_extent *extents, size_t count)
{
    const struct wf_extent **by_rank = calloc(count + 1, sizeof(const struct wf_extent *));
    if (!by_rank)
        return false;
    for (size_t i = 0; i < count; i++)
        extents[i].rank = (uint32_t)i;
    qsort(extents, count, sizeof *extents, compare_places);
    for (size_t i = 0; i < count; i++)
        by_rank[extents[i].rank] = &extents[i];

    for (size_t i = 0; i < count; i++) {
        struct wf_remote_file *file = extents[i].file;
        extents[i].next_in_tree = by_rank[extents[i].rank + 1];
        if (i == 0 || file != extents[i - 1].file)
            file->extents = &extents[i];
        file->extent_count = (size_t)(&extents[i] - file->extents) + 1;
    }
    free(by_rank);
    return true;
}

const struct wf_extent *wf_plan_find(const struct wf_remote_file *file, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = file->extent_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (file->extents[middle].start <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && offset < file->extents[low - 1].end ? &file->extents[low - 1] : NULL;
}

const struct wf_extent *wf_plan_next(const struct wf_extent *extent, enum wf_order order)
{
    if (order == WF_ORDER_TREE)
        return extent->next_in_tree;
    const struct wf_remote_file *file = extent->file;
    return extent + 1 < file->extents + file->extent_count ? extent + 1 : NULL;
}
