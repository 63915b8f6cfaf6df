/*
 * The vector type that the encoders are written in. Each lane holds a block of its own, so every
 * sum is added in ggml's order, and any number of lanes gives the same bits. The file that includes
 * this chooses the instruction set, with WF_LANES_AVX2 or WF_LANES_NEON, or else gets one lane.
 *
 * C's operators work on these types. A comparison gives -1 in the lanes where it is true.
 */
#ifndef WF_ENCODE_LANES_H
#define WF_ENCODE_LANES_H

#include "core/dtypes/kernel.h"

#include <math.h>

#if defined(WF_LANES_AVX2)
#include <immintrin.h>
#define WF_LANE_COUNT 8
#define WF_LANE_TARGET __attribute__((target("avx2,f16c")))
#elif defined(WF_LANES_NEON)
#include <arm_neon.h>
#define WF_LANE_COUNT 4
#define WF_LANE_TARGET
#else
#define WF_LANE_COUNT 1
#define WF_LANE_TARGET
#endif

#define WF_LANE_INLINE WF_INLINE WF_LANE_TARGET
#define WF_LANE_FUNCTION static inline WF_LANE_TARGET

typedef float wf_floats __attribute__((vector_size(4 * WF_LANE_COUNT)));
typedef int32_t wf_ints __attribute__((vector_size(4 * WF_LANE_COUNT)));
typedef uint32_t wf_words __attribute__((vector_size(4 * WF_LANE_COUNT)));

/*
 * Each instruction set defines these:
 *
 *   wf_choose(mask, a, b)    a where the mask is true, and else b
 *   wf_lesser, wf_greater    a < b ? a : b and a > b ? a : b, also for NaNs and signed zeros
 *   wf_round, wf_sqrt        the first to the nearest integer, and of two to the even one
 *   wf_any(mask)             whether it is true in any lane
 *   wf_look_up(table, i)     table[i], of a table of eight
 *   wf_to_f16, wf_from_f16   between floats and the bits of the nearest F16
 *   wf_load_lanes            out[i] gets element i of each lane's row; the count is a multiple of 8
 */
#if defined(WF_LANES_AVX2)

#define wf_choose(mask, a, b) _mm256_blendv_ps(b, a, (__m256)(mask))
#define wf_lesser (wf_floats) _mm256_min_ps
#define wf_greater (wf_floats) _mm256_max_ps
#define wf_round(x) (wf_floats) _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define wf_sqrt (wf_floats) _mm256_sqrt_ps
#define wf_any(mask) (_mm256_movemask_ps((__m256)(mask)) != 0)
#define wf_look_up(table, i) _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)(i))
#define wf_to_f16(x) (wf_ints) _mm256_cvtepu16_epi32(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))

WF_LANE_INLINE wf_floats wf_from_f16(wf_ints bits)
{
    __m256i words = (__m256i)bits;
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}

WF_LANE_INLINE void wf_load_lanes(wf_floats *out, const float *const *rows, size_t count)
{
    for (size_t i = 0; i < count; i += 4) {
        __m256 a = _mm256_loadu2_m128(rows[4] + i, rows[0] + i);
        __m256 b = _mm256_loadu2_m128(rows[5] + i, rows[1] + i);
        __m256 c = _mm256_loadu2_m128(rows[6] + i, rows[2] + i);
        __m256 d = _mm256_loadu2_m128(rows[7] + i, rows[3] + i);
        out[i] = _mm256_shuffle_ps(_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d), 0x44);
        out[i + 1] = _mm256_shuffle_ps(_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d), 0xEE);
        out[i + 2] = _mm256_shuffle_ps(_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d), 0x44);
        out[i + 3] = _mm256_shuffle_ps(_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d), 0xEE);
    }
}

#else

WF_LANE_INLINE wf_floats wf_choose(wf_ints mask, wf_floats a, wf_floats b)
{
    return (wf_floats)((mask & (wf_ints)a) | (~mask & (wf_ints)b));
}

WF_LANE_INLINE wf_floats wf_lesser(wf_floats a, wf_floats b)
{
    return wf_choose(a < b, a, b);
}

WF_LANE_INLINE wf_floats wf_greater(wf_floats a, wf_floats b)
{
    return wf_choose(a > b, a, b);
}

WF_LANE_INLINE void wf_load_lanes(wf_floats *out, const float *const *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
#pragma GCC unroll 4
        for (size_t lane = 0; lane < WF_LANE_COUNT; lane++)
            out[i][lane] = rows[lane][i];
}

#if defined(WF_LANES_NEON)

#define wf_round (wf_floats) vrndnq_f32
#define wf_sqrt (wf_floats) vsqrtq_f32
#define wf_any(mask) (vmaxvq_u32((uint32x4_t)(mask)) != 0)
#define wf_to_f16(x) (wf_ints) vmovl_u16((uint16x4_t)vcvt_f16_f32(x))
#define wf_from_f16(bits) vcvt_f32_f16((float16x4_t)vmovn_u32((uint32x4_t)(bits)))

WF_LANE_INLINE wf_floats wf_look_up(const float *table, wf_ints i)
{
    uint8x16x2_t bytes = {{(uint8x16_t)vld1q_f32(table), (uint8x16_t)vld1q_f32(table + 4)}};
    return (wf_floats)vqtbl2q_u8(bytes, (uint8x16_t)(i * 0x04040404 + 0x03020100));
}

#else

#define wf_round(x) ((wf_floats){rintf((x)[0])})
#define wf_sqrt(x) ((wf_floats){sqrtf((x)[0])})
#define wf_any(mask) ((mask)[0] != 0)
#define wf_look_up(table, i) ((wf_floats){(table)[(i)[0]]})
#define wf_to_f16(x) ((wf_ints){wf_f32_to_f16((x)[0])})
#define wf_from_f16(bits) ((wf_floats){wf_f16_to_f32((uint16_t)(bits)[0])})

#endif
#endif

/* The number in every lane. Subtracting 0 keeps the sign of a zero, as adding it would not. */
WF_LANE_INLINE wf_floats wf_all(float number)
{
    return number - (wf_floats){0};
}

WF_LANE_INLINE wf_floats wf_abs(wf_floats x)
{
    return (wf_floats)((wf_ints)x & INT32_MAX);
}

WF_LANE_INLINE wf_floats wf_or_zero(wf_ints mask, wf_floats x)
{
    return (wf_floats)(mask & (wf_ints)x);
}

WF_LANE_INLINE wf_floats wf_to_floats(wf_ints i)
{
    return __builtin_convertvector(i, wf_floats);
}

/* Towards zero. The numbers are within the range of an int. */
WF_LANE_INLINE wf_ints wf_truncate(wf_floats x)
{
    return __builtin_convertvector(x, wf_ints);
}

WF_LANE_INLINE wf_floats wf_clamp(wf_floats x, float low, float high)
{
    return wf_lesser(wf_greater(x, wf_all(low)), wf_all(high));
}

/* 1 / x, or 0 for 0. */
WF_LANE_INLINE wf_floats wf_reciprocal(wf_floats x)
{
    return wf_or_zero(x != 0, 1 / x);
}

/* Up to this magnitude, wf_nearest and wf_round agree. */
#define WF_NEAREST_RANGE 4194303.0F

/*
 * ggml's rounding, which adds 1.5 * 2^23 and takes the low bits. Beyond its range the result is an
 * arbitrary integer, which degenerate blocks do reach, so it must be the same one here.
 */
WF_LANE_INLINE wf_floats wf_nearest(wf_floats x)
{
    return wf_to_floats(((wf_ints)(x + 12582912.0F) & 0x7FFFFF) - 0x400000);
}

#endif
