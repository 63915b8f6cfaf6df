/*
 * The K types: 256 elements in groups of 16 or 32. Each group has a small integer scale, which the
 * block's f16 `d` multiplies, and some have an integer minimum, which `dmin` multiplies.
 * q.h explains "span".
 */
#ifndef WF_BLOCKS_K_H
#define WF_BLOCKS_K_H

#include "core/dtypes/kernel.h"

struct wf_q2_k {
    uint8_t groups[16]; /* the scale in the low nibble, the minimum in the high one */
    uint8_t codes[64];  /* 2 bits, span 32 */
    uint8_t d[2], dmin[2];
};
WF_DECLARE_BLOCK(q2_k, 256, 84);

struct wf_q3_k {
    uint8_t high[32];       /* 1 bit, span 32 */
    uint8_t low[64];        /* 2 bits, span 32 */
    uint8_t scales_low[8];  /* 4 bits, span 8 */
    uint8_t scales_high[4]; /* 2 bits, span 4 */
    uint8_t d[2];
};
WF_DECLARE_BLOCK(q3_k, 256, 110);

/*
 * The header of Q4_K and Q5_K. Eight groups have a scale and a minimum of 6 bits each. For g below
 * 4:
 *
 *                      7   6   5   4   3   2   1   0
 *     groups[g]      | scale |       scale g         |    top bits: those of scale g + 4
 *     groups[g + 4]  |  min  |      minimum g        |    top bits: those of minimum g + 4
 *     groups[g + 8]  | minimum g + 4 |  scale g + 4  |    the low four bits of each
 */
struct wf_k_head {
    uint8_t d[2], dmin[2];
    uint8_t groups[12];
};

/* Unpacks the eight scales if `which` is 0, or else the minimums. Group g is in byte g. */
static inline uint64_t wf_k_factors(const struct wf_k_head *head, unsigned which)
{
    uint32_t own = wf_load_u32(head->groups + 4 * which);
    uint32_t shared = wf_load_u32(head->groups + 8) >> 4 * which;
    uint64_t last_four = (shared & 0x0F0F0F0F) | (own >> 2 & 0x30303030);
    return (own & 0x3F3F3F3F) | last_four << 32;
}

struct wf_q4_k {
    struct wf_k_head head;
    uint8_t codes[128]; /* 4 bits, span 32 */
};
WF_DECLARE_BLOCK(q4_k, 256, 144);

struct wf_q5_k {
    struct wf_k_head head;
    uint8_t high[32]; /* 1 bit, span 32 */
    uint8_t low[128]; /* 4 bits, span 32 */
};
WF_DECLARE_BLOCK(q5_k, 256, 176);

struct wf_q6_k {
    uint8_t low[128]; /* 4 bits, span 64 */
    uint8_t high[64]; /* 2 bits, span 32 */
    int8_t scales[16];
    uint8_t d[2];
};
WF_DECLARE_BLOCK(q6_k, 256, 210);

struct wf_q8_k {
    uint8_t d[4]; /* f32 */
    int8_t codes[256];
    uint8_t sums[32]; /* used only by ggml's dot products */
};
WF_DECLARE_BLOCK(q8_k, 256, 292);

#endif
