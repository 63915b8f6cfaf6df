/*
 * Helpers for the AVX2 kernels; empty on other processors. The program is built for the baseline,
 * so each function enables the instructions itself. FMA is left out: it would round differently.
 */
#ifndef WF_AVX2_H
#define WF_AVX2_H

#include "core/dtypes/kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WF_AVX2 __attribute__((target("avx2,f16c")))
#define WF_AVX2_INLINE WF_INLINE WF_AVX2
#define WF_AVX2_KERNEL(type) WF_AVX2 WF_BLOCK_KERNEL(type, avx2)

WF_AVX2_INLINE __m128i wf_avx2_load8(const void *bytes)
{
    return _mm_loadl_epi64((const __m128i_u *)bytes);
}

WF_AVX2_INLINE __m128i wf_avx2_load16(const void *bytes)
{
    return _mm_loadu_si128((const __m128i_u *)bytes);
}

WF_AVX2_INLINE __m256i wf_avx2_load32(const void *bytes)
{
    return _mm256_loadu_si256((const __m256i_u *)bytes);
}

/* The f16 at `bytes`, in every lane. */
WF_AVX2_INLINE __m256 wf_avx2_f16(const void *bytes)
{
    return _mm256_cvtph_ps(_mm_set1_epi16((short)wf_load_u16(bytes)));
}

/* Eight bytes, one in each lane. */
WF_AVX2_INLINE __m256i wf_avx2_load_u8(const void *bytes)
{
    return _mm256_cvtepu8_epi32(wf_avx2_load8(bytes));
}

/* (code - 1) x the f16 at `d`, as a table in which _mm256_permutevar_ps looks up 2-bit codes. */
WF_AVX2_INLINE __m256 wf_avx2_two_bit_levels(const void *d)
{
    return _mm256_setr_ps(-1, 0, 1, 2, -1, 0, 1, 2) * wf_avx2_f16(d);
}

/* Extracts from each byte the field of `bits` bits that starts at bit `shift`. */
WF_AVX2_INLINE __m256i wf_avx2_fields(__m256i bytes, int shift, int bits)
{
    return _mm256_srli_epi16(bytes, shift) & _mm256_set1_epi8((char)((1 << bits) - 1));
}

/* The low nibbles of 16 bytes, then the high ones: 4 bits, span 16. */
WF_AVX2_INLINE __m256i wf_avx2_nibbles(const void *bytes)
{
    __m256i twice = _mm256_broadcastsi128_si256(wf_avx2_load16(bytes));
    return _mm256_srlv_epi64(twice, _mm256_setr_epi64x(0, 0, 4, 4)) & _mm256_set1_epi8(15);
}

WF_AVX2_INLINE __m256i wf_avx2_center(__m256i codes, char center)
{
    return _mm256_sub_epi8(codes, _mm256_set1_epi8(center));
}

/* Lane i holds `word` shifted right by i fields of `bits`. */
WF_AVX2_INLINE __m256i wf_avx2_spread(uint32_t word, int bits)
{
    return _mm256_srlv_epi32(
        _mm256_set1_epi32((int)word),
        _mm256_setr_epi32(0, bits, 2 * bits, 3 * bits, 4 * bits, 5 * bits, 6 * bits, 7 * bits));
}

/* The first eight signed bytes, as floats. */
WF_AVX2_INLINE __m256 wf_avx2_widen8(__m128i codes)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(codes));
}

/* Stores code x scale for 16 signed bytes. */
WF_AVX2_INLINE void wf_avx2_scale16(float *out, __m128i codes, __m256 scale)
{
    _mm256_storeu_ps(out, wf_avx2_widen8(codes) * scale);
    _mm256_storeu_ps(out + 8, wf_avx2_widen8(_mm_srli_si128(codes, 8)) * scale);
}

/* Stores code x scale + offset. An offset of zero is not the same as none: it turns -0 into 0. */
WF_AVX2_INLINE void wf_avx2_scale_offset16(float *out, __m128i codes, __m256 scale, __m256 offset)
{
    _mm256_storeu_ps(out, wf_avx2_widen8(codes) * scale + offset);
    _mm256_storeu_ps(out + 8, wf_avx2_widen8(_mm_srli_si128(codes, 8)) * scale + offset);
}

WF_AVX2_INLINE void wf_avx2_scale32(float *out, __m256i codes, __m256 scale)
{
    wf_avx2_scale16(out, _mm256_castsi256_si128(codes), scale);
    wf_avx2_scale16(out + 16, _mm256_extracti128_si256(codes, 1), scale);
}

WF_AVX2_INLINE void wf_avx2_scale_offset32(float *out, __m256i codes, __m256 scale, __m256 offset)
{
    wf_avx2_scale_offset16(out, _mm256_castsi256_si128(codes), scale, offset);
    wf_avx2_scale_offset16(out + 16, _mm256_extracti128_si256(codes, 1), scale, offset);
}

/* Stores code x scale for 32 signed bytes, with a scale for each half. */
WF_AVX2_INLINE void wf_avx2_scale_halves(float *out, __m256i codes, const float scales[2])
{
    wf_avx2_scale16(out, _mm256_castsi256_si128(codes), _mm256_broadcast_ss(&scales[0]));
    wf_avx2_scale16(out + 16, _mm256_extracti128_si256(codes, 1), _mm256_broadcast_ss(&scales[1]));
}

/* Scales codes that are stored as whole bytes. Widening them on load saves a shuffle. */
WF_AVX2_INLINE void wf_avx2_scale_stored(float *out, const int8_t *codes, size_t count,
                                         __m256 scale)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i += 8)
        _mm256_storeu_ps(out + i, wf_avx2_widen8(wf_avx2_load8(codes + i)) * scale);
}

#endif
#endif
