#include "core/dtypes/f16.h"

#include "core/dtypes/minifloat.h"

#ifdef __x86_64__
#include "core/dtypes/avx2/avx2.h"
#endif

#define OVERFLOW_FROM 65520.0F /* half a step above the largest float16 */

/* Rounds at most `count`, and stops before a value that overflows. Returns how many it rounded. */
static size_t round_scalar(const float *values, uint16_t *out, size_t count)
{
    size_t done = 0;
    for (; done < count && !(isfinite(values[done]) && fabsf(values[done]) >= OVERFLOW_FROM);
         done++)
        out[done] = wf_f32_to_f16(values[done]);
    return done;
}

#ifdef __x86_64__
/* The same, but it leaves the last few. Eight with a large value or a NaN go to the scalar code. */
WF_AVX2 static size_t round_most_avx2(const float *values, uint16_t *out, size_t count)
{
    size_t done = 0;
    for (; done + 8 <= count; done += 8) {
        __m256 value = _mm256_loadu_ps(values + done);
        __m256 size = _mm256_andnot_ps(_mm256_set1_ps(-0.0F), value);
        if (!_mm256_movemask_ps(_mm256_cmp_ps(size, _mm256_set1_ps(OVERFLOW_FROM), _CMP_NLT_UQ)))
            _mm_storeu_si128((void *)(out + done),
                             _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
        else if (round_scalar(values + done, out + done, 8) < 8)
            break;
    }
    return done;
}
#endif

size_t wf_round_to_f16(enum wf_simd simd, const float *values, uint16_t *out, size_t count)
{
    size_t done = 0;
#ifdef __x86_64__
    if (simd == WF_SIMD_AVX2)
        done = round_most_avx2(values, out, count);
#else
    (void)simd;
#endif
    return done + round_scalar(values + done, out + done, count - done);
}
