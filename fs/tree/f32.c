/* Byte ranges of a tensor's f32 form. Large ones are decoded in place, and the rest in chunks. */
#include "fs/tree/kind.h"

#define CHUNK_ELEMENTS (8 * WF_KIB)
#define CHUNK_BYTES (CHUNK_ELEMENTS * sizeof(float))

static bool decode_chunk(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    return wf_tensor_read_f32(request->context, request->owner, request->index * CHUNK_ELEMENTS,
                              request->bytes / sizeof(float), data, error);
}

/* The range lies within one chunk. */
static bool copy_from_chunk(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                            const struct wf_read *read, struct wf_error *error)
{
    uint64_t start = read->offset - read->offset % CHUNK_BYTES;
    struct wf_chunk_request request = {
        .owner = tensor,
        .index = start / CHUNK_BYTES,
        .bytes = (size_t)wf_min(CHUNK_BYTES, tensor->elements * sizeof(float) - start),
        .fill = decode_chunk,
        .context = decoder,
    };
    const char *chunk = wf_cache_get(decoder->cache, &request, error);
    if (!chunk)
        return false;
    memcpy(read->out, chunk + (read->offset - start), read->bytes);
    wf_cache_put(decoder->cache, chunk);
    return true;
}

bool wf_read_f32_bytes(struct wf_tree *tree, const struct wf_tensor *tensor,
                       const struct wf_read *read, struct wf_error *error)
{
    const struct wf_decoder *decoder = tree->decoder;
    bool in_place = (read->bytes >= CHUNK_BYTES / 2 || wf_cache_budget(decoder->cache) == 0) &&
                    ((uintptr_t)read->out - read->offset) % sizeof(float) == 0;

    for (struct wf_read rest = *read; rest.bytes > 0;) {
        struct wf_read part = rest;
        bool ok;
        if (in_place && rest.offset % sizeof(float) == 0 && rest.bytes >= sizeof(float)) {
            part.bytes -= part.bytes % sizeof(float);
            ok = wf_tensor_read_f32(decoder, tensor, part.offset / sizeof(float),
                                    part.bytes / sizeof(float), (float *)part.out, error);
        } else {
            part.bytes = (size_t)wf_min(part.bytes, CHUNK_BYTES - part.offset % CHUNK_BYTES);
            ok = copy_from_chunk(decoder, tensor, &part, error);
        }
        if (!ok)
            return false;
        rest.offset += part.bytes;
        rest.bytes -= part.bytes;
        rest.out += part.bytes;
    }
    return true;
}
