#include "core/io/member.h"

#include <stdlib.h>

static bool read_slice(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error)
{
    const struct wf_slice *slice = (const struct wf_slice *)source;
    return wf_source_read(slice->range.source, slice->range.offset + offset, bytes, out,
                          cancel ? cancel : slice->cancel, error);
}

static void expect_slice(const struct wf_source *source, uint64_t offset, uint64_t bytes)
{
    struct wf_range range = ((const struct wf_slice *)source)->range;
    wf_source_expect(range.source, range.offset + offset, bytes);
}

static const struct wf_source_ops slice_ops = {.read = read_slice, .expect = expect_slice};

struct wf_slice wf_slice_of(struct wf_range range)
{
    return (struct wf_slice){{.ops = &slice_ops, .path = range.source->path, .bytes = range.bytes},
                             .range = range};
}

struct wf_range wf_range_in(struct wf_source *source, uint64_t offset, uint64_t bytes)
{
    if (source->ops != &slice_ops)
        return (struct wf_range){source, offset, bytes};
    struct wf_range outer = ((const struct wf_slice *)source)->range;
    return (struct wf_range){outer.source, outer.offset + offset, bytes};
}

char *wf_range_read(struct wf_range range, struct wf_error *error)
{
    char *data = malloc((size_t)range.bytes + 1);
    if (!data)
        wf_error_set_memory(error);
    else if (wf_source_read(range.source, range.offset, (size_t)range.bytes, data, NULL, error))
        return data;
    free(data);
    return NULL;
}

void wf_member_attach(struct wf_source *member, const struct wf_source_ops *ops,
                      struct wf_source *outer, uint64_t bytes)
{
    struct wf_source *file = wf_source_file(outer);
    *member = (struct wf_source){
        .ops = ops, .path = file->path, .bytes = bytes, .file = file, .next = file->next};
    file->next = member;
}

struct memory {
    struct wf_source source;
    char data[];
};

static bool read_memory(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                        const struct wf_cancel *cancel, struct wf_error *error)
{
    (void)cancel, (void)error;
    memcpy(out, ((const struct memory *)source)->data + offset, bytes);
    return true;
}

static void close_memory(struct wf_source *source)
{
    free(source);
}

void *wf_member_in_memory(struct wf_source *outer, size_t bytes, struct wf_range *range,
                          struct wf_error *error)
{
    static const struct wf_source_ops ops = {.read = read_memory, .close = close_memory};
    struct memory *memory = malloc(sizeof *memory + bytes);
    if (!memory) {
        wf_error_set_memory(error);
        return NULL;
    }
    wf_member_attach(&memory->source, &ops, outer, bytes);
    *range = (struct wf_range){&memory->source, 0, bytes};
    return memory->data;
}
