#include "core/model/memory.h"

struct memory {
    struct wf_source source;
    const char *data;
};

static bool read_range(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                       const struct wf_cancel *cancel, struct wf_error *error)
{
    (void)cancel, (void)error;
    memcpy(out, ((const struct memory *)source)->data + offset, bytes);
    return true;
}

struct wf_source *wf_model_memory_source(struct wf_model *model, const struct wf_source *like,
                                         struct wf_str bytes, struct wf_error *error)
{
    static const struct wf_source_ops ops = {.read = read_range};
    struct memory memory = {{.ops = &ops,
                             .store = like->store,
                             .path = like->path,
                             .bytes = bytes.bytes,
                             .access = like->access},
                            wf_model_copy(model, bytes.data, bytes.bytes, error)};
    return memory.data ? wf_model_copy(model, &memory, sizeof memory, error) : NULL;
}
