/*
 * The encoders of the K types. Each searches a scale for every group, rounds those to small integer
 * factors of one F16, and then makes the codes anew with the scales that a reader will see.
 */
#ifndef WF_ENCODE_K_H
#define WF_ENCODE_K_H

#include "core/dtypes/blocks/k.h"
#include "core/dtypes/encode/block.h"

/* What the searches found for the groups of a block. */
struct wf_k_groups {
    size_t count;
    size_t size;
    float low, high; /* the range of the levels */
    struct wf_fit_of_group fits[16];
    wf_floats scales[16];
    wf_floats minimums[16]; /* the negated offsets */
    wf_floats weights[16];  /* the sum of each group's */
};

WF_LANE_INLINE void wf_k_note(struct wf_k_groups *groups, size_t index, struct wf_group group,
                              struct wf_fit_of_group fit)
{
    groups->fits[index] = fit;
    groups->scales[index] = fit.scale;
    groups->minimums[index] = -fit.offset;
    groups->weights[index] = wf_all(0);
    for (size_t i = 0; i < group.size; i++)
        groups->weights[index] += group.weights[i];
}

/* Makes the codes of a group. Where its scale has rounded to 0, the search's own codes stay. */
WF_LANE_INLINE void wf_k_requantize(struct wf_lane_block *block, const struct wf_k_groups *groups,
                                    size_t index, wf_floats scale, wf_floats minimum,
                                    const wf_floats *searched_levels)
{
    const wf_floats *x = block->x + index * groups->size;
    wf_ints *codes = block->codes + index * groups->size;
    float low = groups->low;
    for (size_t i = 0; i < groups->size; i++)
        codes[i] =
            wf_truncate(wf_clamp(wf_nearest((x[i] + minimum) / scale), low, groups->high) - low);
    wf_ints is_zero = scale == 0;
    for (size_t i = 0; wf_any(is_zero) && i < groups->size; i++) {
        wf_ints searched = searched_levels
                               ? wf_truncate(searched_levels[i] - low)
                               : wf_code_of(&groups->fits[index], x[i], low, groups->high);
        codes[i] = (searched & is_zero) | (codes[i] & ~is_zero);
    }
}

/* Rounds the scales or minimums to factors from 0 to `top`, and returns what they multiply. */
WF_LANE_FUNCTION wf_floats wf_k_factorize(const struct wf_lane_block *block,
                                          const struct wf_k_groups *groups, const wf_floats *values,
                                          float top, wf_ints *factors)
{
    if (block->has_importance)
        return wf_search_unsigned((struct wf_group){groups->count, values, groups->weights}, top,
                                  factors);
    wf_floats high = {0};
    for (size_t i = 0; i < groups->count; i++)
        high = wf_greater(values[i], high);
    wf_floats multiplier = wf_or_zero(high > 0, top / high);
    for (size_t i = 0; i < groups->count; i++)
        factors[i] = wf_truncate(wf_nearest(multiplier * values[i])) & 0xFF;
    return high / top;
}

/* Searches each group of Q2_K, Q4_K or Q5_K. With an imatrix, all three have the same tries. */
WF_LANE_INLINE void wf_k_search_affine(struct wf_lane_block *block, struct wf_k_groups *groups,
                                       struct wf_affine_tries tries, float variance_factor)
{
    if (block->has_importance) {
        wf_weigh_by_importance(block, 256,
                               variance_factor * wf_sum_of_squares(block->x, 256) / 256);
        tries = (struct wf_affine_tries){tries.top, -0.9F, 0.05F, 37, false};
    }
    for (size_t index = 0; index < groups->count; index++) {
        struct wf_group group = wf_group_at(block, index * groups->size, groups->size);
        if (!block->has_importance) {
            wf_floats rms =
                tries.by_magnitude
                    ? wf_all(0)
                    : wf_sqrt(wf_sum_of_squares(group.x, group.size) / (float)group.size);
            for (size_t i = 0; i < group.size; i++)
                block->weights[index * group.size + i] = rms + wf_abs(group.x[i]);
        }
        wf_k_note(groups, index, group, wf_search_affine(group, tries));
    }
}

WF_LANE_FUNCTION void wf_encode_q2_k(struct wf_lane_block *block)
{
    struct wf_k_groups groups;
    groups.count = groups.size = 16, groups.low = 0, groups.high = 3;
    wf_k_search_affine(block, &groups, (struct wf_affine_tries){3, -0.5F, 0.1F, 16, true}, 1);
    wf_ints scales[16];
    wf_ints minimums[16];
    wf_floats d = wf_put_f16(block, WF_BLOCK_PART(block, q2_k, d),
                             wf_k_factorize(block, &groups, groups.scales, 15, scales));
    wf_floats dmin = wf_put_f16(block, WF_BLOCK_PART(block, q2_k, dmin),
                                wf_k_factorize(block, &groups, groups.minimums, 15, minimums));
    for (size_t i = 0; i < 16; i++) {
        wf_ints byte = WF_BLOCK_PART(block, q2_k, groups)[i] = scales[i] | minimums[i] << 4;
        wf_k_requantize(block, &groups, i, d * wf_to_floats(byte & 15),
                        dmin * wf_to_floats(byte >> 4 & 15), NULL);
    }
    wf_pack(WF_BLOCK_PART(block, q2_k, codes), block->codes, 256, 0, 2, 32);
}

/* All of Q4_K or Q5_K but the packing of the codes. blocks/k.h draws the factors. */
WF_LANE_FUNCTION void wf_encode_k_head(struct wf_lane_block *block, struct wf_affine_tries tries)
{
    struct wf_k_groups groups;
    groups.count = 8, groups.size = 32, groups.low = 0, groups.high = tries.top;
    tries.by_magnitude = false;
    wf_k_search_affine(block, &groups, tries, 2);
    wf_ints factors[2][8];
    wf_floats d = wf_put_f16(block, WF_BLOCK_PART(block, k_head, d),
                             wf_k_factorize(block, &groups, groups.scales, 63, factors[0]));
    wf_floats dmin = wf_put_f16(block, WF_BLOCK_PART(block, k_head, dmin),
                                wf_k_factorize(block, &groups, groups.minimums, 63, factors[1]));

    /* A negative scale wraps around. ggml caps it, except in Q4_K with an imatrix. */
    bool is_capped = !block->has_importance || tries.top > 15;
    wf_ints *bytes = WF_BLOCK_PART(block, k_head, groups);
    for (size_t which = 0; which < 2; which++) {
        wf_ints *own = factors[which];
        for (size_t i = 0; is_capped && i < 8; i++)
            own[i] = (own[i] | (own[i] > 63)) & 63;
        for (size_t i = 0; i < 4; i++) {
            wf_ints byte = bytes[4 * which + i] = own[i] | own[i + 4] >> 4 << 6;
            own[i] = byte & 63;
            own[i + 4] = (own[i + 4] & 15) | (byte >> 2 & 0x30);
        }
    }
    for (size_t i = 0; i < 4; i++)
        bytes[8 + i] = (factors[0][i + 4] & 15) | factors[1][i + 4] << 4;
    for (size_t i = 0; i < 8; i++)
        wf_k_requantize(block, &groups, i, d * wf_to_floats(factors[0][i]),
                        dmin * wf_to_floats(factors[1][i]), NULL);
}

WF_LANE_FUNCTION void wf_encode_q4_k(struct wf_lane_block *block)
{
    wf_encode_k_head(block, (struct wf_affine_tries){15, -1, 0.1F, 21, false});
    wf_pack(WF_BLOCK_PART(block, q4_k, codes), block->codes, 256, 0, 4, 32);
}

WF_LANE_FUNCTION void wf_encode_q5_k(struct wf_lane_block *block)
{
    wf_encode_k_head(block, (struct wf_affine_tries){31, -0.5F, 0.1F, 16, false});
    wf_pack(WF_BLOCK_PART(block, q5_k, low), block->codes, 256, 0, 4, 32);
    wf_pack(WF_BLOCK_PART(block, q5_k, high), block->codes, 256, 4, 1, 32);
}

WF_LANE_INLINE void wf_k_search_symmetric(struct wf_lane_block *block, struct wf_k_groups *groups)
{
    for (size_t index = 0; index < 16; index++) {
        struct wf_group group = wf_group_at(block, 16 * index, 16);
        wf_k_note(groups, index, group, wf_search_symmetric(group, -groups->low));
    }
}

/* Without an imatrix, Q3_K sends the peak to -4 and then refines the levels. Returns `d`. */
WF_LANE_INLINE wf_floats wf_q3_k_refine(struct wf_lane_block *block, wf_floats *levels,
                                        wf_ints *factors)
{
    wf_floats scales[16];
    wf_ints is_flat[16];
    wf_weigh_by_squares(block, 256);
    for (size_t first = 0; first < 256; first += 16) {
        wf_floats peak = wf_peak(block->x + first, 16);
        is_flat[first / 16] = wf_abs(peak) < WF_TINY;
        wf_floats multiplier = wf_or_zero(~is_flat[first / 16], -4 / peak);
        for (size_t i = first; i < first + 16; i++)
            levels[i] = wf_clamp(wf_round(multiplier * block->x[i]), -4, 3);
    }
    wf_refine(wf_group_at(block, 0, 16), 16, levels, -4, 3, scales);
    for (size_t index = 0; index < 16; index++) {
        scales[index] = wf_or_zero(~is_flat[index], scales[index]);
        for (size_t i = 16 * index; wf_any(is_flat[index]) && i < 16 * (index + 1); i++)
            levels[i] = wf_choose(is_flat[index], wf_all(-4), levels[i]);
    }
    wf_floats peak = wf_peak(scales, 16);
    struct wf_fit_of_group fit = {.multiplier = -32 / peak, .is_flat = peak == 0};
    for (size_t i = 0; i < 16; i++)
        factors[i] = wf_code_of(&fit, scales[i], -32, 31);
    return wf_or_zero(~fit.is_flat, 1 / fit.multiplier);
}

WF_LANE_FUNCTION void wf_encode_q3_k(struct wf_lane_block *block)
{
    struct wf_k_groups groups;
    groups.count = groups.size = 16, groups.low = -4, groups.high = 3;
    wf_floats levels[256];
    wf_ints factors[16];
    wf_floats d;
    if (block->has_importance) {
        wf_weigh_by_importance(block, 256, 2 * wf_sum_of_squares(block->x, 256) / 256);
        wf_k_search_symmetric(block, &groups);
        struct wf_fit_of_group fit =
            wf_search_symmetric((struct wf_group){16, groups.scales, groups.weights}, 32);
        for (size_t i = 0; i < 16; i++)
            factors[i] = wf_code_of(&fit, groups.scales[i], -32, 31);
        d = fit.scale;
    } else {
        d = wf_q3_k_refine(block, levels, factors);
    }
    d = wf_put_f16(block, WF_BLOCK_PART(block, q3_k, d), d);
    for (size_t i = 0; i < 16; i++)
        wf_k_requantize(block, &groups, i, d * wf_to_floats(factors[i] - 32), wf_all(0),
                        block->has_importance ? NULL : levels + 16 * i);
    wf_pack(WF_BLOCK_PART(block, q3_k, scales_low), factors, 16, 0, 4, 8);
    wf_pack(WF_BLOCK_PART(block, q3_k, scales_high), factors, 16, 4, 2, 4);
    wf_pack(WF_BLOCK_PART(block, q3_k, low), block->codes, 256, 0, 2, 32);
    wf_pack(WF_BLOCK_PART(block, q3_k, high), block->codes, 256, 2, 1, 32);
}

/* Unlike the other types, Q6_K weighs by the importances alone. */
WF_LANE_FUNCTION void wf_encode_q6_k(struct wf_lane_block *block)
{
    struct wf_k_groups groups;
    groups.count = groups.size = 16, groups.low = -32, groups.high = 31;
    if (!block->has_importance)
        wf_weigh_by_squares(block, 256);
    wf_k_search_symmetric(block, &groups);
    wf_floats peak = wf_peak(groups.scales, 16);
    wf_ints is_zero = wf_abs(peak) < WF_TINY;
    wf_floats multiplier = wf_or_zero(~is_zero, -128 / peak);
    wf_floats d = wf_put_f16(block, WF_BLOCK_PART(block, q6_k, d), wf_reciprocal(multiplier));
    for (size_t i = 0; i < 16; i++) {
        wf_floats factor = wf_lesser(wf_nearest(multiplier * groups.scales[i]), wf_all(127));
        WF_BLOCK_PART(block, q6_k, scales)[i] = wf_truncate(factor);
        groups.fits[i].is_flat |= is_zero;
        wf_k_requantize(block, &groups, i, d * factor, wf_all(0), NULL);
    }
    wf_pack(WF_BLOCK_PART(block, q6_k, low), block->codes, 256, 0, 4, 64);
    wf_pack(WF_BLOCK_PART(block, q6_k, high), block->codes, 256, 4, 2, 32);
}

#endif
