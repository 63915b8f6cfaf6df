#include "core/ops/bytes.h"

#include "core/dtypes/bf16.h"
#include "core/dtypes/f16.h"

#define STAGE_BYTES (128 * WF_KIB)
#define CHUNK_ELEMENTS (8 * WF_KIB)
#define CHUNK_BYTES (CHUNK_ELEMENTS * sizeof(float))

struct decoding {
    const struct wf_decoder *decoder;
    const struct wf_tensor *tensor;
};

static bool decode_chunk(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    const struct decoding *decoding = request->context;
    return wf_tensor_read_f32(decoding->decoder, decoding->tensor, request->index * CHUNK_ELEMENTS,
                              request->bytes / sizeof(float), data, error);
}

/* The range lies within one chunk. */
static bool copy_from_chunk(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                            uint64_t offset, size_t bytes, char *out, struct wf_error *error)
{
    uint64_t start = offset - offset % CHUNK_BYTES;
    struct wf_chunk_request request = {
        .owner = tensor->cache_owner,
        .index = start / CHUNK_BYTES,
        .bytes = (size_t)wf_min(CHUNK_BYTES, tensor->elements * sizeof(float) - start),
        .fill = decode_chunk,
        .context = &(struct decoding){decoder, tensor},
        .cancel = decoder->cancel,
    };
    const char *chunk = wf_cache_get(decoder->cache, &request, error);
    if (!chunk)
        return false;
    memcpy(out, chunk + (offset - start), bytes);
    wf_cache_put(decoder->cache, chunk);
    return true;
}

bool wf_read_f32_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                       uint64_t offset, size_t bytes, char *out, struct wf_error *error)
{
    bool in_place = (bytes >= CHUNK_BYTES / 2 || wf_cache_budget(decoder->cache) == 0) &&
                    ((uintptr_t)out - offset) % sizeof(float) == 0;

    for (size_t taken; bytes > 0; offset += taken, bytes -= taken, out += taken) {
        bool ok;
        if (in_place && offset % sizeof(float) == 0 && bytes >= sizeof(float)) {
            taken = bytes - bytes % sizeof(float);
            ok = wf_tensor_read_f32(decoder, tensor, offset / sizeof(float), taken / sizeof(float),
                                    (float *)out, error);
        } else {
            taken = (size_t)wf_min(bytes, CHUNK_BYTES - offset % CHUNK_BYTES);
            ok = copy_from_chunk(decoder, tensor, offset, taken, out, error);
        }
        if (!ok)
            return false;
    }
    return true;
}

/* The whole elements that cover the start of a range, and how much of the range that is. */
struct cover {
    uint64_t first;
    size_t count;
    size_t skip;
    size_t bytes;
};

static struct cover cover_of(uint64_t offset, size_t bytes, size_t width, size_t most)
{
    struct cover cover = {.first = offset / width, .skip = (size_t)(offset % width)};
    cover.count = (size_t)wf_min(wf_divide_up(cover.skip + bytes, width), most);
    cover.bytes = (size_t)wf_min(bytes, cover.count * width - cover.skip);
    return cover;
}

static bool read_rounded(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         bool to_f16, uint64_t offset, size_t bytes, char *out,
                         struct wf_error *error)
{
    _Alignas(64) float values[STAGE_BYTES / sizeof(float)];
    _Alignas(64) uint16_t rounded[WF_COUNT(values)];
    for (size_t done = 0; done < bytes;) {
        struct cover cover =
            cover_of(offset + done, bytes - done, sizeof *rounded, WF_COUNT(values));
        if (!wf_tensor_read_f32(decoder, tensor, cover.first, cover.count, values, error))
            return false;
        size_t fitting = cover.count;
        if (to_f16)
            fitting = wf_round_to_f16(decoder->simd, values, rounded, cover.count);
        else
            wf_round_to_bf16(decoder->simd, values, rounded, cover.count);
        if (fitting < cover.count)
            return wf_fail(error,
                           "tensor %s has the value %g, which overflows F16; use bf16 or f32",
                           tensor->name.shown, (double)values[fitting]);
        memcpy(out + done, (char *)rounded + cover.skip, cover.bytes);
        done += cover.bytes;
    }
    return true;
}

bool wf_read_bf16_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        uint64_t offset, size_t bytes, char *out, struct wf_error *error)
{
    return read_rounded(decoder, tensor, false, offset, bytes, out, error);
}

bool wf_read_f16_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                       uint64_t offset, size_t bytes, char *out, struct wf_error *error)
{
    return read_rounded(decoder, tensor, true, offset, bytes, out, error);
}

bool wf_read_plain_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         uint64_t offset, size_t bytes, char *out, struct wf_error *error)
{
    if (!tensor->big_endian)
        return wf_tensor_read_raw(decoder, tensor, offset, bytes, out, error);

    uint8_t stage[STAGE_BYTES];
    size_t width = tensor->dtype->block_bytes;
    for (size_t done = 0; done < bytes;) {
        struct cover cover = cover_of(offset + done, bytes - done, width, sizeof stage / width);
        if (!wf_tensor_read_raw(decoder, tensor, cover.first * width, cover.count * width, stage,
                                error))
            return false;
        wf_dtype_swap(tensor->dtype, stage, cover.count);
        memcpy(out + done, stage + cover.skip, cover.bytes);
        done += cover.bytes;
    }
    return true;
}
