/* Q2_K to Q6_K in NEON, 16 elements a step. */
#include "core/dtypes/blocks/k.h"
#include "core/dtypes/neon/neon.h"

#ifdef __aarch64__

WF_INLINE void q2_k(const struct wf_q2_k *block, float *out)
{
    float scales[16], minimums[16];
    wf_neon_scale(scales, wf_neon_fields(block->groups, 0, 4, 16), wf_neon_f16(block->d));
    wf_neon_scale(minimums, wf_neon_fields(block->groups, 1, 4, 16), wf_neon_f16(block->dmin));

#pragma GCC unroll 16
    for (int step = 0; step < 16; step++, out += 16)
        wf_neon_scale_less(out, wf_neon_fields(block->codes, step, 2, 32), scales[step],
                           minimums[step]);
}
WF_NEON_KERNEL(q2_k)

WF_INLINE int8x16_t q3_k_factors(const struct wf_q3_k *block)
{
    uint8x8_t low = vld1_u8(block->scales_low);
    uint32x4_t high = vdupq_n_u32(wf_load_u32(block->scales_high)) >> (uint32x4_t){0, 2, 4, 6};
    uint8x16_t factors = vcombine_u8(low & 15, low >> 4) | (vreinterpretq_u8_u32(high) & 3) << 4;
    return vreinterpretq_s8_u8(factors) - 32;
}

WF_INLINE void q3_k(const struct wf_q3_k *block, float *out)
{
    float scales[16];
    wf_neon_scale(scales, q3_k_factors(block), wf_neon_f16(block->d));

#pragma GCC unroll 16
    for (int step = 0; step < 16; step++, out += 16) {
        int8x16_t high = wf_neon_fields(block->high, step, 1, 32);
        wf_neon_scale(out, (wf_neon_fields(block->low, step, 2, 32) | high << 2) - 4, scales[step]);
    }
}
WF_NEON_KERNEL(q3_k)

/* Q4_K has no `high`. */
WF_INLINE void scale_by_head(float *out, const struct wf_k_head *head, const uint8_t *low,
                             const uint8_t *high)
{
    float factors[16];
    wf_neon_scale(factors,
                  vcombine_s8(vcreate_s8(wf_k_factors(head, 0)), vcreate_s8(wf_k_factors(head, 1))),
                  1);
    float d = wf_neon_f16(head->d);
    float dmin = wf_neon_f16(head->dmin);

#pragma GCC unroll 16
    for (int step = 0; step < 16; step++, out += 16) {
        int8x16_t codes = wf_neon_fields(low, step, 4, 32);
        if (high)
            codes |= wf_neon_fields(high, step, 1, 32) << 4;
        wf_neon_scale_less(out, codes, d * factors[step / 2], dmin * factors[8 + step / 2]);
    }
}

WF_INLINE void q4_k(const struct wf_q4_k *block, float *out)
{
    scale_by_head(out, &block->head, block->codes, NULL);
}
WF_NEON_KERNEL(q4_k)

WF_INLINE void q5_k(const struct wf_q5_k *block, float *out)
{
    scale_by_head(out, &block->head, block->low, block->high);
}
WF_NEON_KERNEL(q5_k)

WF_INLINE void q6_k(const struct wf_q6_k *block, float *out)
{
    float scales[16];
    wf_neon_scale(scales, vld1q_s8(block->scales), wf_neon_f16(block->d));

#pragma GCC unroll 16
    for (int step = 0; step < 16; step++, out += 16) {
        int8x16_t high = wf_neon_fields(block->high, step, 2, 32);
        wf_neon_scale(out, (wf_neon_fields(block->low, step, 4, 64) | high << 4) - 32,
                      scales[step]);
    }
}
WF_NEON_KERNEL(q6_k)

#endif
