#include "core/remote/source.h"

#include "core/remote/ahead.h"
#include "core/remote/blocks.h"
#include "core/remote/plan.h"

#include <stdlib.h>
#include <unistd.h>

struct remote_source {
    struct wf_source source;
    struct wf_remote_file *file;
    char path[];
};

static struct wf_remote_file *file_of(const struct wf_source *source)
{
    return ((const struct remote_source *)source)->file;
}

static bool read_range(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error)
{
    if (offset > source->bytes || bytes > source->bytes - offset)
        return wf_fail(error, "the file ends before the bytes that are needed");
    return wf_ahead_read(file_of(source), offset, bytes, out, cancel, error);
}

static void expect_range(const struct wf_source *source, uint64_t offset, uint64_t bytes)
{
    wf_ahead_expect(file_of(source), offset, bytes);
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

struct wf_source *wf_remote_source_new(struct wf_remote_file *file, const char *path,
                                       struct wf_error *error)
{
    struct remote_source *remote = malloc(sizeof *remote + strlen(path) + 1);
    if (!remote) {
        wf_error_set_memory(error);
        return NULL;
    }
    struct wf_access access = {true, geteuid(), getegid(), S_IRUSR | S_IRGRP | S_IROTH,
                               .modified.tv_sec = file->modified ? file->modified : time(NULL)};
    *remote = (struct remote_source){
        {.ops = &ops, .path = remote->path, .bytes = file->bytes, .access = access}, file};
    stpcpy(remote->path, path);
    return &remote->source;
}

static void add_extents(const struct wf_tensor *tensor, uint32_t index, struct wf_buffer *extents)
{
    for (size_t i = tensor->input_count; i-- > 0;)
        add_extents(tensor->inputs[i], index, extents);
    if (tensor->input_count > 0 || tensor->unreadable || tensor->raw_bytes == 0 ||
        tensor->source->ops != &ops)
        return;
    struct wf_extent extent = {file_of(tensor->source), tensor->offset,
                               tensor->offset + tensor->raw_bytes, .tensor = index};
    wf_buffer_add(extents, &extent, sizeof extent);
}

static bool has_remote_file(const struct wf_model *model)
{
    for (uint32_t i = 0; i < model->source_count; i++)
        if (model->sources[i]->ops == &ops)
            return true;
    return false;
}

bool wf_remote_plan(struct wf_model *model, struct wf_error *error)
{
    if (!has_remote_file(model))
        return true;
    wf_ahead_reset();
    struct wf_buffer list = {0};
    for (uint32_t i = 0; i < model->tensor_count; i++)
        if (!model->tensors[i]->part_of)
            add_extents(model->tensors[i], i, &list);
    struct wf_extent *extents = wf_arena_copy(&model->arena, list.data, list.bytes);
    bool ok = !list.failed && extents && wf_plan_link(extents, list.bytes / sizeof *extents);
    wf_buffer_free(&list);
    return ok || wf_fail_memory(error);
}

void wf_remote_rest(void)
{
    if (!wf_blocks_are_open())
        return;
    wf_ahead_reset();
    wf_blocks_rest();
}
