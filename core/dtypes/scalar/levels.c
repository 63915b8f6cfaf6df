/* IQ4_NL, IQ4_XS, MXFP4 and NVFP4: levels[code] x scale. */
#include "core/dtypes/blocks/levels.h"
#include "core/dtypes/scalar/scalar.h"

/* Decodes the 2 x `span` elements of one span. */
WF_INLINE void look_up(float *out, const uint8_t *packed, size_t span, const int8_t levels[16],
                       float scale)
{
    for (size_t i = 0; i < span; i++) {
        out[i] = (float)levels[packed[i] & 15] * scale;
        out[span + i] = (float)levels[packed[i] >> 4] * scale;
    }
}

WF_INLINE void iq4_nl(const struct wf_iq4_nl *block, float *out)
{
    look_up(out, block->codes, 16, wf_iq4_levels, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(iq4_nl)

WF_INLINE void iq4_xs(const struct wf_iq4_xs *block, float *out)
{
    float d = wf_load_f16(block->d);
    for (size_t group = 0; group < 8; group++) {
        float scale = d * wf_iq4_xs_factor(block, group);
        look_up(out + 32 * group, block->codes + 16 * group, 16, wf_iq4_levels, scale);
    }
}
WF_SCALAR_KERNEL(iq4_xs)

WF_INLINE void mxfp4(const struct wf_mxfp4 *block, float *out)
{
    look_up(out, block->codes, 16, wf_fp4_levels, wf_mxfp4_scale(block->exponent));
}
WF_SCALAR_KERNEL(mxfp4)

WF_INLINE void nvfp4(const struct wf_nvfp4 *block, float *out)
{
    for (size_t group = 0; group < 4; group++) {
        float scale = wf_nvfp4_scale(block->scales[group]);
        look_up(out + 16 * group, block->codes + 8 * group, 8, wf_fp4_levels, scale);
    }
}
WF_SCALAR_KERNEL(nvfp4)
