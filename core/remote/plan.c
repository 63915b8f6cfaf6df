#include "core/remote/plan.h"

#include <stdlib.h>

struct wf_plan {
    size_t count;
    struct wf_extent extents[]; /* sorted by file, and then by offset */
};

/* Of tensors that share their bytes, wf_plan_find gives the first in the tree's order. */
static int compare_extents(const void *first, const void *second)
{
    const struct wf_extent *a = first;
    const struct wf_extent *b = second;
    const uint64_t keys[][2] = {{(uintptr_t)a->file, (uintptr_t)b->file},
                                {a->start, b->start},
                                {a->end, b->end},
                                {b->position, a->position}};
    for (size_t i = 0; i < WF_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

struct wf_plan *wf_plan_new(const struct wf_extent *extents, size_t count)
{
    struct wf_plan *plan = malloc(sizeof *plan + count * sizeof *extents);
    const struct wf_extent **by_position = calloc(count + 1, sizeof(const struct wf_extent *));
    if (!plan || !by_position) {
        free(by_position);
        free(plan);
        return NULL;
    }
    plan->count = count;
    struct wf_extent *sorted = plan->extents;
    for (size_t i = 0; i < count; i++) {
        sorted[i] = extents[i];
        sorted[i].position = (uint32_t)i;
    }
    qsort(sorted, count, sizeof *sorted, compare_extents);
    for (size_t i = 0; i < count; i++)
        by_position[sorted[i].position] = &sorted[i];
    for (size_t i = 0; i < count; i++) {
        bool is_last_in_file = i + 1 == count || sorted[i + 1].file != sorted[i].file;
        sorted[i].next[WF_ORDER_FILE] = is_last_in_file ? NULL : &sorted[i + 1];
        sorted[i].next[WF_ORDER_TREE] = by_position[sorted[i].position + 1];
    }
    free(by_position);
    return plan;
}

const struct wf_extent *wf_plan_find(const struct wf_remote_file *file, uint64_t offset)
{
    const struct wf_plan *plan = file->client->plan;
    const struct wf_extent key = {(struct wf_remote_file *)file, offset, .end = UINT64_MAX};
    size_t low = 0;
    for (size_t high = plan ? plan->count : 0; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_extents(&plan->extents[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const struct wf_extent *extent = low > 0 ? &plan->extents[low - 1] : NULL;
    return extent && extent->file == file && offset < extent->end ? extent : NULL;
}
