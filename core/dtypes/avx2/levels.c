/* IQ4_NL, IQ4_XS, MXFP4 and NVFP4 in AVX2. One shuffle looks up 32 codes. */
#include "core/dtypes/blocks/levels.h"
#include "core/dtypes/avx2/avx2.h"

#ifdef __x86_64__

WF_AVX2_INLINE __m256i look_up(const uint8_t packed[16], const int8_t levels[16])
{
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(wf_avx2_load16(levels)),
                               wf_avx2_nibbles(packed));
}

WF_AVX2_INLINE void iq4_nl(const struct wf_iq4_nl *block, float *out)
{
    wf_avx2_scale32(out, look_up(block->codes, wf_iq4_levels), wf_avx2_f16(block->d));
}
WF_AVX2_KERNEL(iq4_nl)

WF_AVX2_INLINE void iq4_xs(const struct wf_iq4_xs *block, float *out)
{
    __m256 d = wf_avx2_f16(block->d);
#pragma GCC unroll 8
    for (size_t group = 0; group < 8; group++, out += 32)
        wf_avx2_scale32(out, look_up(block->codes + 16 * group, wf_iq4_levels),
                        d * wf_iq4_xs_factor(block, group));
}
WF_AVX2_KERNEL(iq4_xs)

WF_AVX2_INLINE void mxfp4(const struct wf_mxfp4 *block, float *out)
{
    wf_avx2_scale32(out, look_up(block->codes, wf_fp4_levels),
                    _mm256_set1_ps(wf_mxfp4_scale(block->exponent)));
}
WF_AVX2_KERNEL(mxfp4)

/* Computes wf_nvfp4_scale four times. Shifted left by 7, an E4M3 is an f16 of 1/256 its value. */
WF_AVX2_INLINE __m128 nvfp4_scales(const struct wf_nvfp4 *block)
{
    __m128i codes = _mm_cvtepu8_epi16(_mm_cvtsi32_si128((int)wf_load_u32(block->scales)));
    __m128i seven_bits = _mm_set1_epi16(0x7F);
    __m128i sizes = _mm_andnot_si128(_mm_cmpeq_epi16(codes, seven_bits), codes & seven_bits);
    return _mm_cvtph_ps(_mm_slli_epi16(sizes, 7)) * 128.0F;
}

WF_AVX2_INLINE void nvfp4(const struct wf_nvfp4 *block, float *out)
{
    float scales[4];
    _mm_storeu_ps(scales, nvfp4_scales(block));
#pragma GCC unroll 2
    for (size_t pair = 0; pair < 2; pair++, out += 32) {
        __m256i span_16 = look_up(block->codes + 16 * pair, wf_fp4_levels);
        __m256i span_8 = _mm256_permute4x64_epi64(span_16, _MM_SHUFFLE(3, 1, 2, 0));
        wf_avx2_scale_halves(out, span_8, &scales[2 * pair]);
    }
}
WF_AVX2_KERNEL(nvfp4)

#endif
