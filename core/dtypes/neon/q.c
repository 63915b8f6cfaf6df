/* The common Q types in NEON. */
#include "core/dtypes/blocks/q.h"
#include "core/dtypes/neon/neon.h"

#ifdef __aarch64__

WF_INLINE void q4_0(const struct wf_q4_0 *block, float *out)
{
    float d = wf_neon_f16(block->d);
    wf_neon_scale(out, wf_neon_fields(block->codes, 0, 4, 16) - 8, d);
    wf_neon_scale(out + 16, wf_neon_fields(block->codes, 1, 4, 16) - 8, d);
}
WF_NEON_KERNEL(q4_0)

WF_INLINE int8x16_t unpack_q5(const struct wf_q5_codes *codes, int step)
{
    const uint8x16_t bit = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    const uint8_t *high = codes->high + 2 * step;
    uint8x16_t is_set = vtstq_u8(vcombine_u8(vdup_n_u8(high[0]), vdup_n_u8(high[1])), bit);
    return wf_neon_fields(codes->low, step, 4, 16) | vreinterpretq_s8_u8(is_set & 16);
}

WF_INLINE void q5_0(const struct wf_q5_0 *block, float *out)
{
    float d = wf_neon_f16(block->d);
    wf_neon_scale(out, unpack_q5(&block->codes, 0) - 16, d);
    wf_neon_scale(out + 16, unpack_q5(&block->codes, 1) - 16, d);
}
WF_NEON_KERNEL(q5_0)

WF_INLINE void q8_0(const struct wf_q8_0 *block, float *out)
{
    float d = wf_neon_f16(block->d);
    wf_neon_scale(out, vld1q_s8(block->codes), d);
    wf_neon_scale(out + 16, vld1q_s8(block->codes + 16), d);
}
WF_NEON_KERNEL(q8_0)

#endif
