#include "fs/tree/convert.h"

#include "fs/tree/parts.h"

#include <math.h>

#ifdef __x86_64__
#include "core/decode/avx2/avx2.h"
#endif

#define STAGE_BYTES (128 * WF_KIB)
#define QUIET_BIT 0x400000

static uint16_t round_to_bf16(float value)
{
    uint32_t bits = wf_load_u32(&value);
    return (uint16_t)((isnan(value) ? bits | QUIET_BIT : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#ifdef __x86_64__
WF_AVX2_INLINE __m256i round_eight(const float *values)
{
    __m256 value = _mm256_loadu_ps(values);
    __m256i bits = _mm256_castps_si256(value);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    __m256i nearest = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
    __m256i quiet = _mm256_or_si256(bits, _mm256_set1_epi32(QUIET_BIT));
    __m256i is_nan = _mm256_castps_si256(_mm256_cmp_ps(value, value, _CMP_UNORD_Q));
    return _mm256_srli_epi32(_mm256_blendv_epi8(nearest, quiet, is_nan), 16);
}

/* Returns how many it rounded: all but the last few. */
WF_AVX2 static size_t round_most_avx2(const float *values, uint16_t *out, size_t count)
{
    size_t done = 0;
    for (; done + 16 <= count; done += 16) {
        __m256i packed =
            _mm256_packus_epi32(round_eight(values + done), round_eight(values + done + 8));
        _mm256_storeu_si256((void *)(out + done),
                            _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)));
    }
    return done;
}
#endif

static void round_all(enum wf_simd simd, const float *values, uint16_t *out, size_t count)
{
    size_t done = 0;
#ifdef __x86_64__
    if (simd == WF_SIMD_AVX2)
        done = round_most_avx2(values, out, count);
#else
    (void)simd;
#endif
    for (; done < count; done++)
        out[done] = round_to_bf16(values[done]);
}

/* The whole elements that cover the start of a read. Offsets in it then count from the first. */
static size_t cover(struct wf_read *read, size_t element_bytes, size_t most)
{
    read->offset %= element_bytes;
    return (size_t)wf_min(wf_divide_up(read->offset + read->bytes, element_bytes), most);
}

bool wf_read_bf16_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        struct wf_read read, struct wf_error *error)
{
    _Alignas(64) float values[STAGE_BYTES / sizeof(float)];
    _Alignas(64) uint16_t rounded[WF_COUNT(values)];
    for (uint64_t first = read.offset / sizeof(uint16_t); read.bytes > 0;) {
        size_t count = cover(&read, sizeof(uint16_t), WF_COUNT(values));
        if (!wf_tensor_read_f32(decoder, tensor, first, count, values, error))
            return false;
        round_all(decoder->simd, values, rounded, count);
        wf_read_take_from(&read, rounded, count * sizeof(uint16_t));
        first += count;
    }
    return true;
}

bool wf_read_plain_bytes(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                         struct wf_read read, struct wf_error *error)
{
    if (!tensor->big_endian)
        return wf_tensor_read_raw(decoder, tensor, read.offset, read.bytes, read.out, error);

    uint8_t stage[STAGE_BYTES];
    size_t width = tensor->dtype->block_bytes;
    for (uint64_t first = read.offset / width; read.bytes > 0;) {
        size_t count = cover(&read, width, sizeof stage / width);
        if (!wf_tensor_read_raw(decoder, tensor, first * width, count * width, stage, error))
            return false;
        wf_dtype_swap(tensor->dtype, stage, count);
        wf_read_take_from(&read, stage, count * width);
        first += count;
    }
    return true;
}
