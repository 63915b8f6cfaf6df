/* The TQ types in AVX2. The levels are scaled once, and the low two bits of a lane pick one. */
#include "core/dtypes/blocks/ternary.h"
#include "core/dtypes/avx2/avx2.h"

#ifdef __x86_64__

/* Stores the next digit of eight bytes, and returns the fractions that remain. */
WF_AVX2_INLINE __m256i store_digit(float *out, __m256i fractions, __m256 levels)
{
    __m256i tripled = _mm256_mullo_epi16(fractions, _mm256_set1_epi32(3));
    _mm256_storeu_ps(out, _mm256_permutevar_ps(levels, _mm256_srli_epi32(tripled, 8)));
    return tripled & _mm256_set1_epi32(255);
}

WF_AVX2_INLINE void store_five_digits(float *out, const uint8_t *packed, size_t span, __m256 levels)
{
    for (size_t i = 0; i < span; i += 8) {
        __m256i fractions = wf_avx2_load_u8(packed + i);
#pragma GCC unroll 5
        for (size_t digit = 0; digit < 5; digit++)
            fractions = store_digit(out + digit * span + i, fractions, levels);
    }
}

WF_AVX2_INLINE void tq1_0(const struct wf_tq1_0 *block, float *out)
{
    __m256 levels = wf_avx2_two_bit_levels(block->d);
    store_five_digits(out, block->first, 32, levels);
    store_five_digits(out + 160, block->second, 16, levels);

    /* Four bytes fill half a vector, so the other half holds them one digit further on. */
    __m256i twice = _mm256_cvtepu8_epi32(_mm_set1_epi32((int)wf_load_u32(block->third)));
    __m256i early = _mm256_mullo_epi16(twice, _mm256_setr_epi32(1, 1, 1, 1, 3, 3, 3, 3));
    __m256i late = _mm256_mullo_epi16(early, _mm256_set1_epi32(9));
    store_digit(out + 240, early & _mm256_set1_epi32(255), levels);
    store_digit(out + 248, late & _mm256_set1_epi32(255), levels);
}
WF_AVX2_KERNEL(tq1_0)

WF_AVX2_INLINE void tq2_0(const struct wf_tq2_0 *block, float *out)
{
    __m256 levels = wf_avx2_two_bit_levels(block->d);
    for (size_t span = 0; span < 64; span += 32) {
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++, out += 8) {
            __m256i codes = wf_avx2_load_u8(block->codes + span + i % 4 * 8);
            _mm256_storeu_ps(out,
                             _mm256_permutevar_ps(levels, _mm256_srli_epi32(codes, i / 4 * 2)));
        }
    }
}
WF_AVX2_KERNEL(tq2_0)

#endif
