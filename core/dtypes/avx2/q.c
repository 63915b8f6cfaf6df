/* The Q types in AVX2. */
#include "core/dtypes/blocks/q.h"
#include "core/dtypes/avx2/avx2.h"

#ifdef __x86_64__

/* These types have few levels, so the levels are scaled once and each code looks one up. */
WF_AVX2_INLINE void pick_levels(float *out, const uint8_t codes[16], int bits, __m256 levels)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; i += (size_t)bits, out += 8) {
        uint32_t word = bits == 1 ? codes[i] : wf_load_u16(codes + i);
        _mm256_storeu_ps(out, _mm256_permutevar_ps(levels, wf_avx2_spread(word, bits)));
    }
}

WF_AVX2_INLINE void q1_0(const struct wf_q1_0 *block, float *out)
{
    __m256 levels = _mm256_setr_ps(-1, 1, -1, 1, -1, 1, -1, 1);
    pick_levels(out, block->codes, 1, levels * wf_avx2_f16(block->d));
}
WF_AVX2_KERNEL(q1_0)

WF_AVX2_INLINE void q2_0(const struct wf_q2_0 *block, float *out)
{
    pick_levels(out, block->codes, 2, wf_avx2_two_bit_levels(block->d));
}
WF_AVX2_KERNEL(q2_0)

WF_AVX2_INLINE void q4_0(const struct wf_q4_0 *block, float *out)
{
    wf_avx2_scale32(out, wf_avx2_center(wf_avx2_nibbles(block->codes), 8), wf_avx2_f16(block->d));
}
WF_AVX2_KERNEL(q4_0)

WF_AVX2_INLINE void q4_1(const struct wf_q4_1 *block, float *out)
{
    wf_avx2_scale_offset32(out, wf_avx2_nibbles(block->codes), wf_avx2_f16(block->d),
                           wf_avx2_f16(block->m));
}
WF_AVX2_KERNEL(q4_1)

WF_AVX2_INLINE __m256i unpack_q5(const struct wf_q5_codes *codes)
{
    /* Byte i gets byte i / 8 of the high bits, and tests bit i % 8 of it. */
    const __m256i byte =
        _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
    const __m256i bit = _mm256_set1_epi64x((long long)0x8040201008040201);
    __m256i high = _mm256_shuffle_epi8(_mm256_set1_epi32((int)wf_load_u32(codes->high)), byte);
    return wf_avx2_nibbles(codes->low) |
           (_mm256_cmpeq_epi8(high & bit, bit) & _mm256_set1_epi8(16));
}

WF_AVX2_INLINE void q5_0(const struct wf_q5_0 *block, float *out)
{
    wf_avx2_scale32(out, wf_avx2_center(unpack_q5(&block->codes), 16), wf_avx2_f16(block->d));
}
WF_AVX2_KERNEL(q5_0)

WF_AVX2_INLINE void q5_1(const struct wf_q5_1 *block, float *out)
{
    wf_avx2_scale_offset32(out, unpack_q5(&block->codes), wf_avx2_f16(block->d),
                           wf_avx2_f16(block->m));
}
WF_AVX2_KERNEL(q5_1)

WF_AVX2_INLINE void q8_0(const struct wf_q8_0 *block, float *out)
{
    wf_avx2_scale_stored(out, block->codes, 32, wf_avx2_f16(block->d));
}
WF_AVX2_KERNEL(q8_0)

WF_AVX2_INLINE void q8_1(const struct wf_q8_1 *block, float *out)
{
    wf_avx2_scale_stored(out, block->codes, 32, wf_avx2_f16(block->d));
}
WF_AVX2_KERNEL(q8_1)

#endif
