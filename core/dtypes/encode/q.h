/* The encoders of Q4_0 to Q8_0 and of the IQ4 types. */
#ifndef WF_ENCODE_Q_H
#define WF_ENCODE_Q_H

#include "core/dtypes/blocks/q.h"
#include "core/dtypes/encode/block.h"

/*
 * Rounds to codes from 0 to `top`, by truncating after adding `half`. If the scale is so small that
 * its reciprocal overflows, x86 gives 0 for every code.
 */
WF_LANE_INLINE void wf_round_codes(struct wf_lane_block *block, wf_floats origin, wf_floats scale,
                                   float half, float top)
{
    wf_floats multiplier = wf_reciprocal(scale);
    wf_ints is_finite = wf_abs(multiplier) < INFINITY;
    for (size_t i = 0; i < 32; i++)
        block->codes[i] = wf_truncate(wf_or_zero(
            is_finite, wf_lesser((block->x[i] - origin) * multiplier + half, wf_all(top))));
}

/* Q4_0 and Q5_0: levels from -half to half - 1. */
WF_LANE_INLINE void wf_encode_centered(struct wf_lane_block *block, float half)
{
    if (!block->has_importance) {
        wf_floats scale = wf_peak(block->x, 32) / -half;
        wf_put_f16(block, block->bytes, scale);
        wf_round_codes(block, wf_all(0), scale, half + 0.5F, 2 * half - 1);
        return;
    }
    wf_weigh_by_importance(block, 32, block->row_mean_square);
    struct wf_fit_of_group fit = wf_search_symmetric(wf_group_at(block, 0, 32), half);
    wf_put_f16(block, block->bytes, fit.scale);
    for (size_t i = 0; i < 32; i++)
        block->codes[i] = wf_code_of(&fit, block->x[i], -half, half - 1);
}

/* Q4_1 and Q5_1: levels from 0 to `top`, and an offset. */
WF_LANE_FUNCTION void wf_encode_offset(struct wf_lane_block *block, float top)
{
    struct wf_fit_of_group fit = {.offset = block->x[0]};
    if (block->has_importance) {
        wf_weigh_by_importance(block, 32, block->row_mean_square);
        fit = wf_search_affine(wf_group_at(block, 0, 32),
                               (struct wf_affine_tries){top, -0.9F, 0.05F, 37, false});
        for (size_t i = 0; i < 32; i++)
            block->codes[i] = wf_code_of(&fit, block->x[i], 0, top);
    } else {
        wf_floats high = block->x[0];
        for (size_t i = 1; i < 32; i++) {
            fit.offset = wf_lesser(block->x[i], fit.offset);
            high = wf_greater(block->x[i], high);
        }
        fit.scale = (high - fit.offset) / top;
        wf_round_codes(block, fit.offset, fit.scale, 0.5F, top);
    }
    wf_put_f16(block, WF_BLOCK_PART(block, q4_1, d), fit.scale);
    wf_put_f16(block, WF_BLOCK_PART(block, q4_1, m), fit.offset);
}

WF_LANE_INLINE void wf_pack_q5(wf_ints *bytes, const wf_ints *codes)
{
    wf_pack(bytes + offsetof(struct wf_q5_codes, high), codes, 32, 4, 1, 1);
    wf_pack(bytes + offsetof(struct wf_q5_codes, low), codes, 32, 0, 4, 16);
}

WF_LANE_FUNCTION void wf_encode_q4_0(struct wf_lane_block *block)
{
    wf_encode_centered(block, 8);
    wf_pack(WF_BLOCK_PART(block, q4_0, codes), block->codes, 32, 0, 4, 16);
}

WF_LANE_FUNCTION void wf_encode_q5_0(struct wf_lane_block *block)
{
    wf_encode_centered(block, 16);
    wf_pack_q5(WF_BLOCK_PART(block, q5_0, codes), block->codes);
}

WF_LANE_FUNCTION void wf_encode_q4_1(struct wf_lane_block *block)
{
    wf_encode_offset(block, 15);
    wf_pack(WF_BLOCK_PART(block, q4_1, codes), block->codes, 32, 0, 4, 16);
}

WF_LANE_FUNCTION void wf_encode_q5_1(struct wf_lane_block *block)
{
    wf_encode_offset(block, 31);
    wf_pack_q5(WF_BLOCK_PART(block, q5_1, codes), block->codes);
}

/* Halves round away from zero: truncating after adding the float just below 0.5 does that. */
WF_LANE_FUNCTION void wf_encode_q8_0(struct wf_lane_block *block)
{
    wf_floats magnitudes[2] = {{0}};
    for (size_t i = 0; i < 32; i += 2) {
        magnitudes[0] = wf_greater(wf_abs(block->x[i]), magnitudes[0]);
        magnitudes[1] = wf_greater(wf_abs(block->x[i + 1]), magnitudes[1]);
    }
    wf_floats scale = wf_greater(magnitudes[0], magnitudes[1]) / 127;
    wf_floats multiplier = wf_reciprocal(scale);
    multiplier = wf_or_zero(multiplier < INFINITY, multiplier);
    wf_put_f16(block, WF_BLOCK_PART(block, q8_0, d), scale);
    for (size_t i = 0; i < 32; i++) {
        wf_floats level = block->x[i] * multiplier;
        wf_floats half =
            (wf_floats)(((wf_ints)level & INT32_MIN) | (wf_ints)wf_all(0x1.fffffep-2F));
        WF_BLOCK_PART(block, q8_0, codes)[i] = wf_truncate(level + half);
    }
}

WF_LANE_INLINE void wf_weigh_for_iq4(struct wf_lane_block *block, size_t count)
{
    if (block->has_importance)
        wf_weigh_by_importance(block, count,
                               wf_sum_of_squares(block->x, count) * (2 / (float)count));
    else
        wf_weigh_by_squares(block, count);
}

/* These types make their codes with the scale as it was before it became an F16. */
WF_LANE_FUNCTION void wf_pack_iq4(wf_ints *bytes, struct wf_lane_block *block, size_t first,
                                  wf_floats scale)
{
    wf_floats multiplier = wf_reciprocal(scale);
    for (size_t i = 0; i < 32; i++)
        wf_nearest_iq4(multiplier * block->x[first + i], &block->codes[i]);
    wf_pack(bytes + first / 2, block->codes, 32, 0, 4, 16);
}

WF_LANE_FUNCTION void wf_encode_iq4_nl(struct wf_lane_block *block)
{
    wf_weigh_for_iq4(block, 32);
    wf_floats scale = wf_search_iq4(wf_group_at(block, 0, 32));
    wf_put_f16(block, WF_BLOCK_PART(block, iq4_nl, d), scale);
    wf_pack_iq4(WF_BLOCK_PART(block, iq4_nl, codes), block, 0, scale);
}

WF_LANE_FUNCTION void wf_encode_iq4_xs(struct wf_lane_block *block)
{
    wf_floats scales[8];
    wf_ints factors[8];
    wf_weigh_for_iq4(block, 256);
    for (size_t group = 0; group < 8; group++)
        scales[group] = wf_search_iq4(wf_group_at(block, 32 * group, 32));
    wf_floats d = -wf_peak(scales, 8) / 32;
    wf_put_f16(block, WF_BLOCK_PART(block, iq4_xs, d), d);
    for (size_t group = 0; group < 8; group++) {
        wf_floats factor = wf_clamp(wf_nearest(wf_reciprocal(d) * scales[group]), -32, 31);
        factors[group] = wf_truncate(factor) + 32;
        wf_pack_iq4(WF_BLOCK_PART(block, iq4_xs, codes), block, 32 * group, d * factor);
    }
    wf_pack(WF_BLOCK_PART(block, iq4_xs, scales_low), factors, 8, 0, 4, 1);
    wf_pack(WF_BLOCK_PART(block, iq4_xs, scales_high), factors, 8, 4, 2, 1);
}

#endif
