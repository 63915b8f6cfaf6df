/* Helpers for the NEON kernels; empty on other processors. All of it is baseline AArch64. */
#ifndef WF_NEON_H
#define WF_NEON_H

#include "core/dtypes/kernel.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define WF_NEON_KERNEL(type) WF_BLOCK_KERNEL(type, neon)

WF_INLINE float wf_neon_f16(const void *bytes)
{
    return vgetq_lane_f32(vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(wf_load_u16(bytes)))), 0);
}

/* Fields 16 x `step` onwards, a byte each. `span` is a multiple of 16; blocks/q.h explains it. */
WF_INLINE int8x16_t wf_neon_fields(const uint8_t *packed, int step, int bits, int span)
{
    int plane = 16 * step / span;
    uint8x16_t bytes = vld1q_u8(packed + plane * bits / 8 * span + 16 * step % span);
    uint8x16_t shifted = vshlq_u8(bytes, vdupq_n_s8((int8_t) - (plane * bits % 8)));
    return vreinterpretq_s8_u8(shifted) & vdupq_n_s8((int8_t)((1 << bits) - 1));
}

/* Codes 4 x `quarter` onwards, as floats. */
WF_INLINE float32x4_t wf_neon_widen(int8x16_t codes, int quarter)
{
    int16x8_t half = quarter < 2 ? vmovl_s8(vget_low_s8(codes)) : vmovl_high_s8(codes);
    return vcvtq_f32_s32(quarter % 2 ? vmovl_high_s16(half) : vmovl_s16(vget_low_s16(half)));
}

/* Stores code x scale for 16 codes. */
WF_INLINE void wf_neon_scale(float *out, int8x16_t codes, float scale)
{
#pragma GCC unroll 4
    for (int quarter = 0; quarter < 4; quarter++, out += 4)
        vst1q_f32(out, wf_neon_widen(codes, quarter) * scale);
}

/* Stores code x scale - minimum. */
WF_INLINE void wf_neon_scale_less(float *out, int8x16_t codes, float scale, float minimum)
{
#pragma GCC unroll 4
    for (int quarter = 0; quarter < 4; quarter++, out += 4)
        vst1q_f32(out, wf_neon_widen(codes, quarter) * scale - minimum);
}

#endif
#endif
