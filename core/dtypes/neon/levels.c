/* IQ4_NL, IQ4_XS and MXFP4 in NEON. */
#include "core/dtypes/blocks/levels.h"
#include "core/dtypes/neon/neon.h"

#ifdef __aarch64__

WF_INLINE void look_up(float *out, const uint8_t packed[16], const int8_t levels[16], float scale)
{
    uint8x16_t bytes = vld1q_u8(packed);
    wf_neon_scale(out, vqtbl1q_s8(vld1q_s8(levels), bytes & 15), scale);
    wf_neon_scale(out + 16, vqtbl1q_s8(vld1q_s8(levels), bytes >> 4), scale);
}

WF_INLINE void iq4_nl(const struct wf_iq4_nl *block, float *out)
{
    look_up(out, block->codes, wf_iq4_levels, wf_neon_f16(block->d));
}
WF_NEON_KERNEL(iq4_nl)

WF_INLINE void iq4_xs(const struct wf_iq4_xs *block, float *out)
{
    float d = wf_neon_f16(block->d);
    for (size_t group = 0; group < 8; group++, out += 32)
        look_up(out, block->codes + 16 * group, wf_iq4_levels, d * wf_iq4_xs_factor(block, group));
}
WF_NEON_KERNEL(iq4_xs)

WF_INLINE void mxfp4(const struct wf_mxfp4 *block, float *out)
{
    look_up(out, block->codes, wf_fp4_levels, wf_mxfp4_scale(block->exponent));
}
WF_NEON_KERNEL(mxfp4)

#endif
