/* Types whose 4-bit code picks one of 16 unevenly spaced levels. q.h explains "span". */
#ifndef WF_BLOCKS_LEVELS_H
#define WF_BLOCKS_LEVELS_H

#include "core/dtypes/kernel.h"

/* These levels are constants of ggml's format. */
static const int8_t wf_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};

/* ggml doubles the E2M1 values to make them integers, which loses -0, and halves the scales. */
static const int8_t wf_fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

struct wf_iq4_nl {
    uint8_t d[2];
    uint8_t codes[16]; /* 4 bits, span 16 */
};
WF_DECLARE_BLOCK(iq4_nl, 32, 18);

struct wf_iq4_xs {
    uint8_t d[2];
    uint8_t scales_high[2]; /* 2 bits, span 1 */
    uint8_t scales_low[4];  /* 4 bits, span 1 */
    uint8_t codes[128];     /* 4 bits, span 16 */
};
WF_DECLARE_BLOCK(iq4_xs, 256, 136);

/* Returns the factor by which a group of 32 elements multiplies `d`. */
static inline float wf_iq4_xs_factor(const struct wf_iq4_xs *block, size_t group)
{
    int low = block->scales_low[group / 2] >> 4 * (group % 2) & 15;
    int high = wf_load_u16(block->scales_high) >> 2 * group & 3;
    return (float)((low | high << 4) - 32);
}

struct wf_mxfp4 {
    uint8_t exponent;
    uint8_t codes[16]; /* 4 bits, span 16 */
};
WF_DECLARE_BLOCK(mxfp4, 32, 17);

/* Half of an E8M0 number, except that ggml does not read 255 as NaN. */
static inline float wf_mxfp4_scale(uint8_t exponent)
{
    return exponent == 0 ? 0x1p-128F : wf_e8m0_to_f32((uint8_t)(exponent - 1));
}

struct wf_nvfp4 {
    uint8_t scales[4]; /* one for 16 elements */
    uint8_t codes[32]; /* 4 bits, span 8 */
};
WF_DECLARE_BLOCK(nvfp4, 64, 36);

/* Half of an E4M3 number whose sign is ignored. To ggml, 0x7F is zero and 0xFF is finite. */
static inline float wf_nvfp4_scale(uint8_t code)
{
    return code == 0x7F ? 0 : wf_finite_minifloat(code & 0x7FU, 4, 3, 7) * 0.5F;
}

#endif
