/* The IQ1, IQ2 and IQ3 types in AVX2. A run of 8 elements is one vector. */
#include "core/decode/blocks/grid.h"
#include "core/decode/avx2/avx2.h"

#ifdef __x86_64__

WF_AVX2_INLINE void store_run(float *out, __m256 d, struct wf_grid_run run, int level_bits)
{
    __m256 scale = d * run.factor;
    __m256i numbers = wf_avx2_spread(run.point, level_bits);
    __m256 values =
        level_bits == 2
            ? _mm256_permutevar_ps(scale * _mm256_loadu2_m128(run.levels, run.levels), numbers)
            : _mm256_permutevar8x32_ps(scale * _mm256_loadu_ps(run.levels), numbers);
    __m256i signs = _mm256_slli_epi32(wf_avx2_spread(run.signs, 1), 31);
    _mm256_storeu_ps(out, _mm256_xor_ps(values, _mm256_castsi256_ps(signs)));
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
