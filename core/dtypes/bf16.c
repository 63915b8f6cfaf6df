#include "core/dtypes/bf16.h"

#include <math.h>

#ifdef __x86_64__
#include "core/dtypes/avx2/avx2.h"
#endif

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

/* Rounds as many values as fill whole vectors, and returns that number. */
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

void wf_round_to_bf16(enum wf_simd simd, const float *values, uint16_t *out, size_t count)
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
