/* The IQ1, IQ2 and IQ3 types in AVX2. A run of 8 elements is one vector. */
#include "core/dtypes/blocks/grid.h"
#include "core/dtypes/avx2/avx2.h"

#ifdef __x86_64__

/* This table maps a byte of signs to the sign bits of eight floats, faster than shifts would. */
#define BIT(n, i) (((n) >> (i)&1U) << 31)
#define ROW(n)                                                                                     \
    {                                                                                              \
        BIT(n, 0), BIT(n, 1), BIT(n, 2), BIT(n, 3), BIT(n, 4), BIT(n, 5), BIT(n, 6), BIT(n, 7)     \
    }
#define ROWS_4(n) ROW(n), ROW((n) + 1), ROW((n) + 2), ROW((n) + 3)
#define ROWS_16(n) ROWS_4(n), ROWS_4((n) + 4), ROWS_4((n) + 8), ROWS_4((n) + 12)
#define ROWS_64(n) ROWS_16(n), ROWS_16((n) + 16), ROWS_16((n) + 32), ROWS_16((n) + 48)
static _Alignas(32) const uint32_t sign_bits[256][8] = {ROWS_64(0U), ROWS_64(64U), ROWS_64(128U),
                                                        ROWS_64(192U)};

WF_AVX2_INLINE __m256 pick_of_4(struct wf_grid_run run, __m256 scale)
{
    __m256 levels = _mm256_castsi256_ps(_mm256_broadcastsi128_si256(wf_avx2_load16(run.levels)));
    return _mm256_permutevar_ps(levels * scale, wf_avx2_spread(run.points[0], 2));
}

WF_AVX2_INLINE __m256 pick_of_8(struct wf_grid_run run, __m256 scale)
{
    __m256i points = _mm256_blend_epi32(_mm256_set1_epi32((int)run.points[0]),
                                        _mm256_set1_epi32((int)run.points[1]), 0xF0);
    __m256i numbers = _mm256_srlv_epi32(points, _mm256_setr_epi32(0, 3, 6, 9, 0, 3, 6, 9));
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(run.levels) * scale, numbers);
}

WF_AVX2_INLINE void store_run(float *out, __m256 d, struct wf_grid_run run, int level_bits)
{
    __m256 scale = d * run.factor;
    __m256 sizes = level_bits == 2 ? pick_of_4(run, scale) : pick_of_8(run, scale);
    __m256 signs = _mm256_castsi256_ps(wf_avx2_load32(sign_bits[run.signs]));
    _mm256_storeu_ps(out, _mm256_xor_ps(sizes, signs));
}

#define KERNEL(type, d, level_bits)                                                                \
    WF_AVX2_INLINE WF_GRID_BLOCK(type, d, store_run, level_bits) WF_AVX2_KERNEL(type)

KERNEL(iq1_s, wf_avx2_f16(block->d), 2)
KERNEL(iq1_m, _mm256_set1_ps(wf_iq1_m_d(block)), 2)
KERNEL(iq2_xxs, wf_avx2_f16(block->d), 2)
KERNEL(iq2_xs, wf_avx2_f16(block->d), 2)
KERNEL(iq2_s, wf_avx2_f16(block->d), 2)
KERNEL(iq3_xxs, wf_avx2_f16(block->d), 3)
KERNEL(iq3_s, wf_avx2_f16(block->d), 3)

#endif
