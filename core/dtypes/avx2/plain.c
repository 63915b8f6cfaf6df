/* Floats and integers in AVX2. */
#include "core/dtypes/blocks/plain.h"
#include "core/dtypes/avx2/avx2.h"

#ifdef __x86_64__

#define VECTOR_KERNEL(type, bytes, elements) WF_AVX2 WF_VECTOR_KERNEL(type, avx2, bytes, elements)

/* `values` is an expression that converts the eight elements at `bytes` to floats. */
#define KERNEL(type, values)                                                                       \
    WF_AVX2_INLINE void type(const uint8_t *bytes, float *out)                                     \
    {                                                                                              \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < 32;                                         \
                                     i += 8, bytes += (size_t)8 * wf_##type##_bytes)               \
            _mm256_storeu_ps(out + i, (values));                                                   \
    }                                                                                              \
    VECTOR_KERNEL(type, 32 * wf_##type##_bytes, 32)

WF_AVX2_INLINE __m256i load_u16(const uint8_t *bytes)
{
    return _mm256_cvtepu16_epi32(wf_avx2_load16(bytes));
}

/* The instruction converts signed words only. Both halves are exact, so their sum rounds once. */
WF_AVX2_INLINE __m256 convert_u32(__m256i words)
{
    __m256 high = _mm256_cvtepi32_ps(_mm256_srli_epi32(words, 16));
    return high * 65536.0F + _mm256_cvtepi32_ps(words & _mm256_set1_epi32(0xFFFF));
}

WF_AVX2_INLINE __m128 narrow_f64(const uint8_t *bytes)
{
    return _mm256_cvtpd_ps(_mm256_castsi256_pd(wf_avx2_load32(bytes)));
}

/*
 * AVX2 cannot convert 64-bit integers, so they become exact doubles first. If one has too many bits
 * for that, a sticky bit replaces its lowest 11. That bit lies far below where a float rounds.
 */
WF_AVX2_INLINE __m128 narrow_i64(const uint8_t *bytes)
{
    const __m256i low_bits = _mm256_set1_epi64x(0x7FF);
    __m256i exact = wf_avx2_load32(bytes);
    __m256i sticky = (exact | _mm256_add_epi64(exact & low_bits, low_bits)) & ~low_bits;
    __m256i excess = _mm256_srli_epi64(_mm256_add_epi64(exact, _mm256_set1_epi64x(1LL << 52)), 53);
    __m256i whole =
        _mm256_blendv_epi8(sticky, exact, _mm256_cmpeq_epi64(excess, _mm256_setzero_si256()));

    /* Each half becomes the mantissa of a power of two, which is then subtracted again. */
    __m256i low = _mm256_blend_epi32(whole, _mm256_castpd_si256(_mm256_set1_pd(0x1p52)), 0xAA);
    __m256i high =
        _mm256_srli_epi64(whole, 32) ^ _mm256_castpd_si256(_mm256_set1_pd(0x1p84 + 0x1p63));
    return _mm256_cvtpd_ps(_mm256_castsi256_pd(high) - (0x1p84 + 0x1p63 + 0x1p52) +
                           _mm256_castsi256_pd(low));
}

WF_AVX2_INLINE __m256 convert_e8m0(__m256i codes)
{
    /* Setting the top bit of the mantissa turns code 0 into 2^-127, and code 255 into NaN. */
    __m256i is_end = _mm256_cmpeq_epi32(codes, _mm256_setzero_si256()) |
                     _mm256_cmpeq_epi32(codes, _mm256_set1_epi32(255));
    return _mm256_castsi256_ps(_mm256_slli_epi32(codes, 23) |
                               (is_end & _mm256_set1_epi32(1 << 22)));
}

KERNEL(f64, _mm256_set_m128(narrow_f64(bytes + 32), narrow_f64(bytes)))
KERNEL(f16, _mm256_cvtph_ps(wf_avx2_load16(bytes)))
KERNEL(bf16, _mm256_castsi256_ps(_mm256_slli_epi32(load_u16(bytes), 16)))
KERNEL(e8m0, convert_e8m0(wf_avx2_load_u8(bytes)))
KERNEL(i64, _mm256_set_m128(narrow_i64(bytes + 32), narrow_i64(bytes)))
KERNEL(i32, _mm256_cvtepi32_ps(wf_avx2_load32(bytes)))
KERNEL(i16, _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(wf_avx2_load16(bytes))))
KERNEL(i8, wf_avx2_widen8(wf_avx2_load8(bytes)))
KERNEL(u32, convert_u32(wf_avx2_load32(bytes)))
KERNEL(u16, _mm256_cvtepi32_ps(load_u16(bytes)))
KERNEL(u8, _mm256_cvtepi32_ps(wf_avx2_load_u8(bytes)))
KERNEL(boolean, _mm256_cvtepi32_ps(_mm256_min_epu32(wf_avx2_load_u8(bytes), _mm256_set1_epi32(1))))

/*
 * The 8-bit floats become f16 first, which has room for their fields and their subnormals. A power
 * of two then corrects for the difference in bias. These work on 16 codes, one in each high byte.
 */

WF_AVX2_INLINE __m256i load_high_bytes(const uint8_t *bytes)
{
    return _mm256_slli_epi16(_mm256_cvtepu8_epi16(wf_avx2_load16(bytes)), 8);
}

/* Returns all ones, which is a NaN, in each lane whose bits under `mask` equal `code`. */
WF_AVX2_INLINE __m256i nan_where(__m256i codes, int mask, int code)
{
    return _mm256_cmpeq_epi16(codes & _mm256_set1_epi16((short)(mask << 8)),
                              _mm256_set1_epi16((short)(code << 8)));
}

WF_AVX2_INLINE __m256i widen_exponent(__m256i e4m3_codes)
{
    return _mm256_andnot_si256(_mm256_set1_epi16(0x4000), _mm256_srai_epi16(e4m3_codes, 1));
}

WF_AVX2_INLINE void store_f16(float *out, __m256i halves, float scale)
{
    _mm256_storeu_ps(out, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * scale);
    _mm256_storeu_ps(out + 8, _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * scale);
}

WF_AVX2_INLINE void e5m2(const uint8_t *bytes, float *out)
{
    store_f16(out, load_high_bytes(bytes), 1);
}
VECTOR_KERNEL(e5m2, 16, 16)

WF_AVX2_INLINE void e4m3(const uint8_t *bytes, float *out)
{
    __m256i codes = load_high_bytes(bytes);
    store_f16(out, widen_exponent(codes) | nan_where(codes, 0x7F, 0x7F), 0x1p8F);
}
VECTOR_KERNEL(e4m3, 16, 16)

WF_AVX2_INLINE void e4m3fnuz(const uint8_t *bytes, float *out)
{
    __m256i codes = load_high_bytes(bytes);
    store_f16(out, widen_exponent(codes) | nan_where(codes, 0xFF, 0x80), 0x1p7F);
}
VECTOR_KERNEL(e4m3fnuz, 16, 16)

/* Unlike f16's, its top exponent is finite, so each value is halved before it becomes an f16. */
WF_AVX2_INLINE void e5m2fnuz(const uint8_t *bytes, float *out)
{
    __m256i codes = load_high_bytes(bytes);
    __m256i half_size = _mm256_srli_epi16(codes & _mm256_set1_epi16(0x7FFF), 1);
    __m256i halved = _mm256_sub_epi16(codes, _mm256_min_epi16(half_size, _mm256_set1_epi16(0x400)));
    store_f16(out, halved | nan_where(codes, 0xFF, 0x80), 1);
}
VECTOR_KERNEL(e5m2fnuz, 16, 16)

WF_AVX2_INLINE void e2m1(const uint8_t *bytes, float *out)
{
    const __m256 sizes = _mm256_setr_ps(0, 0.5F, 1, 1.5F, 2, 3, 4, 6);
    __m256i codes = wf_avx2_spread(wf_load_u32(bytes), 4);
    __m256 signs =
        _mm256_and_ps(_mm256_castsi256_ps(_mm256_slli_epi32(codes, 28)), _mm256_set1_ps(-0.0F));
    _mm256_storeu_ps(out, _mm256_or_ps(_mm256_permutevar8x32_ps(sizes, codes), signs));
}
VECTOR_KERNEL(e2m1, 4, 8)

#endif
