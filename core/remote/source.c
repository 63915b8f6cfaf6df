#include "core/remote/source.h"

#include <stdlib.h>
#include <unistd.h>

struct remote_source {
    struct wf_source source;
    struct wf_prefetcher *prefetcher;
    struct wf_remote_file *file;
    char path[];
};

static struct wf_remote_file *file_of(const struct wf_source *source)
{
    return ((const struct remote_source *)source)->file;
}

static struct wf_prefetcher *prefetcher_of(const struct wf_source *source)
{
    return ((const struct remote_source *)source)->prefetcher;
}

static bool read_range(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error)
{
    if (offset > source->bytes || bytes > source->bytes - offset)
        return wf_fail(error, "the file ends before the bytes that are needed");
    return wf_prefetcher_read(prefetcher_of(source), file_of(source), offset, bytes, out, cancel,
                              error);
}

static void expect_range(const struct wf_source *source, uint64_t offset, uint64_t bytes)
{
    wf_prefetcher_expect(prefetcher_of(source), file_of(source), offset, bytes);
}

static bool find_change(struct wf_source *source, enum wf_check check, bool *changed,
                        struct wf_error *error)
{
    (void)check, (void)error;
    *changed = file_of(source)->has_changed;
    return true;
}

static void close_source(struct wf_source *source)
{
    free(source);
}

static const struct wf_source_ops ops = {
    .read = read_range,
    .expect = expect_range,
    .find_change = find_change,
    .close = close_source,
};

struct wf_source *wf_remote_source_new(struct wf_prefetcher *prefetcher,
                                       struct wf_remote_file *file, const char *path,
                                       struct wf_error *error)
{
    struct remote_source *remote = wf_alloc(sizeof *remote + strlen(path) + 1, error);
    if (!remote)
        return NULL;
    struct wf_access access = {true, geteuid(), getegid(), S_IRUSR | S_IRGRP | S_IROTH,
                               .modified.tv_sec = file->modified ? file->modified : time(NULL)};
    *remote = (struct remote_source){
        {.ops = &ops, .path = remote->path, .bytes = file->bytes, .access = access},
        prefetcher,
        file};
    stpcpy(remote->path, path);
    return &remote->source;
}

static void add_extents(const struct wf_tensor *tensor, uint32_t index,
                        const struct wf_store *store, struct wf_buffer *extents)
{
    for (size_t i = 0; i < tensor->input_count; i++)
        add_extents(wf_input_in_turn(tensor, i), index, store, extents);
    if (tensor->input_count > 0 || tensor->unreadable || tensor->raw_bytes == 0 ||
        tensor->source->store != store)
        return;
    struct wf_extent extent = {file_of(tensor->source), tensor->offset,
                               tensor->offset + tensor->raw_bytes + tensor->wrapping_bytes,
                               .tensor = index};
    wf_buffer_add(extents, &extent, sizeof extent);
}

/* Each store gets a plan of its own, so that it can be closed without regard to the others. */
static bool plan_store(const struct wf_model *model, const struct wf_source *source)
{
    struct wf_buffer extents = {0};
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!model->tensors[i]->part_of)
            add_extents(model->tensors[i], i, source->store, &extents);
    size_t count = extents.bytes / sizeof(struct wf_extent);
    struct wf_plan *plan = extents.failed ? NULL : wf_plan_new((void *)extents.data, count);
    wf_buffer_free(&extents);
    if (plan)
        wf_prefetcher_set_plan(prefetcher_of(source), file_of(source)->client, plan);
    return plan != NULL;
}

bool wf_remote_plan(const struct wf_model *model, struct wf_error *error)
{
    const struct wf_store *planned = NULL; /* The sources of one store are listed together. */
    for (uint32_t i = 0; i < model->source_count; i++) {
        const struct wf_source *source = model->sources[i];
        if (source->ops != &ops || source->store == planned)
            continue;
        planned = source->store;
        if (!plan_store(model, source))
            return wf_fail_memory(error);
    }
    return true;
}
