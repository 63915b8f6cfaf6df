/* The K types in AVX2. Each works out all its scales at once, then takes 32 elements a step. */
#include "core/dtypes/blocks/k.h"
#include "core/dtypes/avx2/avx2.h"

#ifdef __x86_64__

/* The fields of elements 32 x `step` onwards, where the span is 32. */
WF_AVX2_INLINE __m256i span_32(const uint8_t *packed, int step, int bits)
{
    return wf_avx2_fields(wf_avx2_load32(packed + step * bits / 8 * 32), step * bits % 8, bits);
}

WF_AVX2_INLINE void q2_k(const struct wf_q2_k *block, float *out)
{
    float scales[16], offsets[16];
    __m256i groups = wf_avx2_nibbles(block->groups);
    wf_avx2_scale16(scales, _mm256_castsi256_si128(groups), wf_avx2_f16(block->d));
    wf_avx2_scale16(offsets, _mm256_extracti128_si256(groups, 1), -wf_avx2_f16(block->dmin));

#pragma GCC unroll 8
    for (int step = 0; step < 8; step++, out += 32) {
        __m256i codes = span_32(block->codes, step, 2);
        wf_avx2_scale_offset16(out, _mm256_castsi256_si128(codes),
                               _mm256_broadcast_ss(&scales[2 * step]),
                               _mm256_broadcast_ss(&offsets[2 * step]));
        wf_avx2_scale_offset16(out + 16, _mm256_extracti128_si256(codes, 1),
                               _mm256_broadcast_ss(&scales[2 * step + 1]),
                               _mm256_broadcast_ss(&offsets[2 * step + 1]));
    }
}
WF_AVX2_KERNEL(q2_k)

WF_AVX2_INLINE __m128i q3_k_factors(const struct wf_q3_k *block)
{
    __m128i low = _mm_set1_epi64x((long long)wf_load_u64(block->scales_low));
    __m128i high = _mm_set1_epi32((int)wf_load_u32(block->scales_high));
    low = _mm_srlv_epi32(low, _mm_setr_epi32(0, 0, 4, 4)) & _mm_set1_epi8(15);
    high = _mm_srlv_epi32(high, _mm_setr_epi32(0, 2, 4, 6)) & _mm_set1_epi8(3);
    return _mm_sub_epi8(low | high << 4, _mm_set1_epi8(32));
}

WF_AVX2_INLINE void q3_k(const struct wf_q3_k *block, float *out)
{
    float scales[16];
    wf_avx2_scale16(scales, q3_k_factors(block), wf_avx2_f16(block->d));

#pragma GCC unroll 8
    for (int step = 0; step < 8; step++, out += 32) {
        __m256i codes = span_32(block->low, step, 2) | span_32(block->high, step, 1) << 2;
        wf_avx2_scale_halves(out, wf_avx2_center(codes, 4), &scales[2 * step]);
    }
}
WF_AVX2_KERNEL(q3_k)

/* Q4_K has no `high`. */
WF_AVX2_INLINE void scale_by_head(float *out, const struct wf_k_head *head, const uint8_t *low,
                                  const uint8_t *high)
{
    float scales[8], offsets[8];
    __m256 factors = wf_avx2_widen8(_mm_cvtsi64_si128((long long)wf_k_factors(head, 0)));
    __m256 minimums = wf_avx2_widen8(_mm_cvtsi64_si128((long long)wf_k_factors(head, 1)));
    _mm256_storeu_ps(scales, wf_avx2_f16(head->d) * factors);
    _mm256_storeu_ps(offsets, -wf_avx2_f16(head->dmin) * minimums);

#pragma GCC unroll 8
    for (int step = 0; step < 8; step++, out += 32) {
        __m256i codes = span_32(low, step, 4);
        if (high)
            codes |= span_32(high, step, 1) << 4;
        wf_avx2_scale_offset32(out, codes, _mm256_broadcast_ss(&scales[step]),
                               _mm256_broadcast_ss(&offsets[step]));
    }
}

WF_AVX2_INLINE void q4_k(const struct wf_q4_k *block, float *out)
{
    scale_by_head(out, &block->head, block->codes, NULL);
}
WF_AVX2_KERNEL(q4_k)

WF_AVX2_INLINE void q5_k(const struct wf_q5_k *block, float *out)
{
    scale_by_head(out, &block->head, block->low, block->high);
}
WF_AVX2_KERNEL(q5_k)

WF_AVX2_INLINE void q6_k(const struct wf_q6_k *block, float *out)
{
    float scales[16];
    wf_avx2_scale_stored(scales, block->scales, 16, wf_avx2_f16(block->d));

#pragma GCC unroll 8
    for (int step = 0; step < 8; step++, out += 32) {
        __m256i low = wf_avx2_load32(block->low + step / 4 * 64 + step % 2 * 32);
        __m256i codes = wf_avx2_fields(low, step / 2 % 2 * 4, 4) | span_32(block->high, step, 2)
                                                                       << 4;
        wf_avx2_scale_halves(out, wf_avx2_center(codes, 32), &scales[2 * step]);
    }
}
WF_AVX2_KERNEL(q6_k)

WF_AVX2_INLINE void q8_k(const struct wf_q8_k *block, float *out)
{
    wf_avx2_scale_stored(out, block->codes, 256, _mm256_set1_ps(wf_load_f32(block->d)));
}
WF_AVX2_KERNEL(q8_k)

#endif
