/*
 * The searches for the scale of a group of values, and for an offset where the type has one. Each
 * tries a fixed list of scales, and keeps the one with the least weighted error.
 *
 * The order of every operation is ggml's, since another rounding would now and then pick another
 * winner. A search returns how to make the codes, and not the codes: most callers round the scale
 * first, and then make them anew.
 */
#ifndef WF_ENCODE_SEARCH_H
#define WF_ENCODE_SEARCH_H

#include "core/dtypes/blocks/levels.h"
#include "core/dtypes/encode/lanes.h"

#define WF_MAX_GROUP 32

/* A group whose values are all smaller than this counts as zeros. */
#define WF_TINY 1e-15F

struct wf_group {
    size_t size;
    const wf_floats *x;
    const wf_floats *weights;
};

/* value = scale * level + offset, where level = round(multiplier * (value - origin)). */
struct wf_fit_of_group {
    wf_floats scale;
    wf_floats offset;
    wf_floats multiplier;
    wf_floats origin;
    wf_ints is_flat; /* there was nothing to search, and every code is 0 */
};

/* The first value of the greatest magnitude, with its sign. */
WF_LANE_INLINE wf_floats wf_peak(const wf_floats *x, size_t count)
{
    wf_floats peak = {0};
    wf_floats magnitude = {0};
    for (size_t i = 0; i < count; i++) {
        peak = wf_choose(wf_abs(x[i]) > magnitude, x[i], peak);
        magnitude = wf_greater(wf_abs(x[i]), magnitude);
    }
    return peak;
}

WF_LANE_INLINE wf_floats wf_sum_of_squares(const wf_floats *x, size_t count)
{
    wf_floats sum = {0};
    for (size_t i = 0; i < count; i++)
        sum += x[i] * x[i];
    return sum;
}

/* The weighted sums of level * value and of level * level, whose ratio is the best scale. */
struct wf_moments {
    wf_floats cross;
    wf_floats square;
};

/* The best of the tries so far. Its merit is what it takes off the weighted squared error. */
struct wf_leader {
    wf_floats scale;
    wf_floats merit;
};

/* Returns the lanes in which the try has taken the lead. */
WF_LANE_INLINE wf_ints wf_challenge(struct wf_leader *leader, struct wf_moments try)
{
    wf_ints wins = (try.square > 0) & (try.cross * try.cross > leader->merit * try.square);
    wf_floats scale = try.cross / try.square;
    leader->scale = wf_choose(wins, scale, leader->scale);
    leader->merit = wf_choose(wins, scale * try.cross, leader->merit);
    return wins;
}

WF_LANE_INLINE struct wf_moments wf_try_symmetric(struct wf_group group, const wf_floats *weighted,
                                                  wf_floats multiplier, float half)
{
    struct wf_moments sums = {{0}, {0}};
#pragma GCC unroll 8
    for (size_t i = 0; i < group.size; i++) {
        wf_floats level = wf_clamp(wf_round(multiplier * group.x[i]), -half, half - 1);
        sums.cross += weighted[i] * level;
        sums.square += group.weights[i] * level * level;
    }
    return sums;
}

/* For levels from -half to half - 1. The tries send the peak to -half, give or take up to 0.9. */
WF_LANE_FUNCTION struct wf_fit_of_group wf_search_symmetric(struct wf_group group, float half)
{
    wf_floats weighted[WF_MAX_GROUP];
    for (size_t i = 0; i < group.size; i++)
        weighted[i] = group.weights[i] * group.x[i];
    wf_floats peak = wf_peak(group.x, group.size);
    struct wf_fit_of_group fit = {.is_flat = wf_abs(peak) < WF_TINY};
    peak = wf_choose(fit.is_flat, wf_all(1), peak);

    fit.multiplier = -half / peak;
    struct wf_moments first = wf_try_symmetric(group, weighted, fit.multiplier, half);
    struct wf_leader leader = {.scale = wf_or_zero(first.square != 0, first.cross / first.square)};
    leader.merit = leader.scale * first.cross;
    for (int step = -9; step <= 9; step += step == -1 ? 2 : 1) {
        wf_floats multiplier = -(half + 0.1F * (float)step) / peak;
        wf_ints wins = wf_challenge(&leader, wf_try_symmetric(group, weighted, multiplier, half));
        fit.multiplier = wf_choose(wins, multiplier, fit.multiplier);
    }
    fit.scale = wf_or_zero(~fit.is_flat, leader.scale);
    return fit;
}

/* The code that a search has chosen for a value. Codes run from 0, and levels from `low`. */
WF_LANE_INLINE wf_ints wf_code_of(const struct wf_fit_of_group *fit, wf_floats x, float low,
                                  float high)
{
    wf_floats level = wf_clamp(wf_nearest(fit->multiplier * (x - fit->origin)), low, high);
    return wf_truncate(level - low) & ~fit->is_flat;
}

/* The tries of an affine search stretch the range of the values to top + first + step * i. */
struct wf_affine_tries {
    float top; /* the highest level */
    float first;
    float step;
    int count;
    bool by_magnitude; /* errors count by their magnitude, and not by their square */
};

WF_LANE_INLINE wf_floats wf_affine_error(struct wf_group group, const wf_floats *levels,
                                         wf_floats scale, wf_floats offset, bool by_magnitude)
{
    wf_floats sum = {0};
#pragma GCC unroll 8
    for (size_t i = 0; i < group.size; i++) {
        wf_floats error = scale * levels[i] + offset - group.x[i];
        sum += group.weights[i] * (by_magnitude ? wf_abs(error) : error * error);
    }
    return sum;
}

/* Fills in the levels, and returns their weighted sum. `is_in_range` allows a faster rounding. */
WF_LANE_INLINE wf_floats wf_try_affine(struct wf_group group, wf_floats multiplier,
                                       wf_floats origin, float top, bool is_in_range,
                                       wf_floats *levels, struct wf_moments *moments)
{
    wf_floats sum = {0};
    struct wf_moments sums = {{0}, {0}};
#pragma GCC unroll 8
    for (size_t i = 0; i < group.size; i++) {
        wf_floats stretched = multiplier * (group.x[i] - origin);
        wf_floats level =
            wf_clamp(is_in_range ? wf_round(stretched) : wf_nearest(stretched), 0, top);
        wf_floats weighted = group.weights[i] * level;
        levels[i] = level;
        sum += weighted;
        sums.square += weighted * level;
        sums.cross += weighted * group.x[i];
    }
    *moments = sums;
    return sum;
}

/*
 * For levels from 0 to `top`, and an offset of at most 0. Each try solves weighted least squares
 * for the scale and the offset. Later tries start from the offset of the best one so far.
 */
WF_LANE_INLINE struct wf_fit_of_group wf_search_affine(struct wf_group group,
                                                       struct wf_affine_tries tries)
{
    wf_floats low = group.x[0];
    wf_floats high = group.x[0];
    wf_floats total = group.weights[0];
    wf_floats weighted = total * group.x[0];
    for (size_t i = 1; i < group.size; i++) {
        low = wf_lesser(group.x[i], low);
        high = wf_greater(group.x[i], high);
        total += group.weights[i];
        weighted += group.weights[i] * group.x[i];
    }
    struct wf_fit_of_group fit = {.offset = wf_lesser(wf_all(0), low)};
    fit.origin = fit.offset;
    fit.is_flat = high <= fit.offset;
    fit.multiplier = tries.top / (high - fit.offset);
    fit.scale = wf_or_zero(~fit.is_flat, 1 / fit.multiplier);

    wf_floats levels[WF_MAX_GROUP];
    struct wf_moments sums;
    wf_try_affine(group, fit.multiplier, fit.origin, tries.top, false, levels, &sums);
    wf_floats least = wf_affine_error(group, levels, fit.scale, fit.offset, tries.by_magnitude);
    for (int i = 0; i < tries.count; i++) {
        wf_floats origin = fit.offset;
        wf_floats multiplier = (tries.first + tries.step * (float)i + tries.top) / (high - origin);
        wf_ints is_in_range = wf_abs(multiplier * (low - origin)) < WF_NEAREST_RANGE;
        wf_floats sum =
            wf_any(~(is_in_range | fit.is_flat))
                ? wf_try_affine(group, multiplier, origin, tries.top, false, levels, &sums)
                : wf_try_affine(group, multiplier, origin, tries.top, true, levels, &sums);

        wf_floats determinant = total * sums.square - sum * sum;
        wf_floats offset = (sums.square * weighted - sum * sums.cross) / determinant;
        wf_floats scale = wf_choose(offset > 0, sums.cross, total * sums.cross - weighted * sum) /
                          wf_choose(offset > 0, sums.square, determinant);
        offset = wf_lesser(wf_all(0), offset);
        wf_floats error = wf_affine_error(group, levels, scale, offset, tries.by_magnitude);
        wf_ints wins = (determinant > 0) & (error < least) & ~fit.is_flat;
        least = wf_choose(wins, error, least);
        fit.scale = wf_choose(wins, scale, fit.scale);
        fit.offset = wf_choose(wins, offset, fit.offset);
        fit.multiplier = wf_choose(wins, multiplier, fit.multiplier);
        fit.origin = wf_choose(wins, origin, fit.origin);
    }
    return fit;
}

/* What a byte keeps of an integer. ggml stores unsigned levels so, even if they are negative. */
WF_LANE_INLINE wf_floats wf_low_byte(wf_floats level)
{
    return wf_to_floats(wf_truncate(level) & 0xFF);
}

/* Moves a level to what the others suggest, if that lowers the error. Returns where it did. */
WF_LANE_INLINE wf_ints wf_refine_level(wf_floats x, wf_floats weight, wf_floats *old,
                                       struct wf_moments *sums, float low, float high)
{
    bool is_signed = low < 0;
    wf_floats cross = sums->cross - weight * x * *old;
    wf_floats square = sums->square - weight * *old * *old;
    wf_floats level = wf_clamp(wf_nearest(x * square / cross), is_signed ? low : -INFINITY, high);
    wf_ints wins = (cross > 0) & (level != *old);
    wins &= is_signed ? wins : square > 0;
    cross += weight * x * level;
    square += weight * level * level;
    wins &= (is_signed ? square > 0 : wins) &
            (cross * cross * sums->square > sums->cross * sums->cross * square);
    *old = wf_choose(wins, is_signed ? level : wf_low_byte(level), *old);
    sums->cross = wf_choose(wins, cross, sums->cross);
    sums->square = wf_choose(wins, square, sums->square);
    return wins;
}

/*
 * Refines each level in turn, for up to five rounds, and gives the scales. It takes up to 16 groups
 * that follow each other, and works on them side by side, since each step waits for the one before.
 */
WF_LANE_INLINE void wf_refine(struct wf_group group, size_t count, wf_floats *levels, float low,
                              float high, wf_floats *scales)
{
    struct wf_moments sums[16];
    size_t unsettled[16];
    for (size_t index = 0, i = 0; index < count; index++) {
        sums[index] = (struct wf_moments){{0}, {0}};
        unsettled[index] = index;
        for (size_t end = i + group.size; i < end; i++) {
            sums[index].cross += group.weights[i] * group.x[i] * levels[i];
            sums[index].square += group.weights[i] * levels[i] * levels[i];
            levels[i] = low < 0 ? levels[i] : wf_low_byte(levels[i]);
        }
    }
    for (size_t round = 0, left = count; round < 5 && left > 0; round++) {
        wf_ints has_changed[16] = {{0}};
        for (size_t place = 0; place < group.size; place++)
            for (size_t k = 0; k < left; k++) {
                size_t i = unsettled[k] * group.size + place;
                has_changed[k] |= wf_refine_level(group.x[i], group.weights[i], &levels[i],
                                                  &sums[unsettled[k]], low, high);
            }
        size_t kept = 0;
        for (size_t k = 0; k < left; k++) {
            unsettled[kept] = unsettled[k];
            kept += wf_any(has_changed[k]);
        }
        left = kept;
    }
    for (size_t index = 0; index < count; index++)
        scales[index] = wf_or_zero(sums[index].square > 0, sums[index].cross / sums[index].square);
}

WF_LANE_INLINE wf_floats wf_unsigned_error(struct wf_group group, wf_floats multiplier, float top,
                                           bool wraps)
{
    wf_floats scale = 1 / multiplier;
    wf_floats sum = {0};
    for (size_t i = 0; i < group.size; i++) {
        wf_floats level = wf_nearest(multiplier * group.x[i]);
        wf_floats error =
            group.x[i] - scale * (wraps ? wf_low_byte(level) : wf_lesser(level, wf_all(top)));
        sum += group.weights[i] * error * error;
    }
    return sum;
}

/* For the scales or minimums of a K type's groups, with codes from 0 to `top`. Returns their scale.
 */
WF_LANE_FUNCTION wf_floats wf_search_unsigned(struct wf_group group, float top, wf_ints *codes)
{
    wf_floats high = {0};
    for (size_t i = 0; i < group.size; i++)
        high = wf_greater(high, group.x[i]);
    wf_floats best = top / high;
    wf_floats least = wf_unsigned_error(group, best, top, true);
    for (int step = -4; step <= 4; step += step == -1 ? 2 : 1) {
        wf_floats multiplier = (0.1F * (float)step + top) / high;
        wf_floats error = wf_unsigned_error(group, multiplier, top, false);
        best = wf_choose(error < least, multiplier, best);
        least = wf_lesser(error, least);
    }
    wf_floats levels[WF_MAX_GROUP];
    for (size_t i = 0; i < group.size; i++)
        levels[i] = wf_lesser(wf_nearest(best * group.x[i]), wf_all(top));
    wf_floats scale;
    wf_refine(group, 1, levels, 0, top, &scale);
    for (size_t i = 0; i < group.size; i++)
        codes[i] = wf_truncate(levels[i]) & ~(high < WF_TINY);
    return wf_or_zero(~(high < WF_TINY), scale);
}

/* The IQ4 level that is nearest to x, and of two the higher, by bisection. */
WF_LANE_INLINE wf_floats wf_nearest_iq4(wf_floats x, wf_ints *code)
{
#define WF_IQ4_MIDPOINT(i) (0.5F * (float)(wf_iq4_levels[i] + wf_iq4_levels[(i) + 1]))
#define WF_IQ4_EACH_PAIR(f, mask, add)                                                             \
    {                                                                                              \
        f((0 & (mask)) + (add)), f((2 & (mask)) + (add)), f((4 & (mask)) + (add)),                 \
            f((6 & (mask)) + (add)), f((8 & (mask)) + (add)), f((10 & (mask)) + (add)),            \
            f((12 & (mask)) + (add)), f((14 & (mask)) + (add))                                     \
    }
#define WF_IQ4_LEVEL(i) ((float)wf_iq4_levels[i])
    const float quarters[] = WF_IQ4_EACH_PAIR(WF_IQ4_MIDPOINT, 8, 3);
    const float eighths[] = WF_IQ4_EACH_PAIR(WF_IQ4_MIDPOINT, 12, 1);
    const float within[] = WF_IQ4_EACH_PAIR(WF_IQ4_MIDPOINT, 14, 0);
    const float lower[] = WF_IQ4_EACH_PAIR(WF_IQ4_LEVEL, 14, 0);
    const float upper[] = WF_IQ4_EACH_PAIR(WF_IQ4_LEVEL, 14, 1);
    wf_ints pair = (x >= WF_IQ4_MIDPOINT(7)) & 4;
    pair |= (x >= wf_look_up(quarters, pair)) & 2;
    pair -= x >= wf_look_up(eighths, pair);
    wf_ints is_upper = x >= wf_look_up(within, pair);
    *code = 2 * pair - is_upper;
    return wf_choose(is_upper, wf_look_up(upper, pair), wf_look_up(lower, pair));
}

WF_LANE_INLINE struct wf_moments wf_try_iq4(struct wf_group group, wf_floats multiplier)
{
    struct wf_moments sums = {{0}, {0}};
    wf_ints unused;
#pragma GCC unroll 4
    for (size_t i = 0; i < group.size; i++) {
        wf_floats level = wf_nearest_iq4(multiplier * group.x[i], &unused);
        sums.cross += group.weights[i] * level * group.x[i];
        sums.square += group.weights[i] * level * level;
    }
    return sums;
}

/* The first try sends the peak to +127, and the others to -127, give or take up to 7. */
WF_LANE_FUNCTION wf_floats wf_search_iq4(struct wf_group group)
{
    wf_floats peak = wf_peak(group.x, group.size);
    struct wf_moments first = wf_try_iq4(group, 1 / (peak / 127));
    struct wf_leader leader = {.scale = wf_or_zero(first.square > 0, first.cross / first.square)};
    leader.merit = leader.scale * first.cross;
    for (int step = -7; step <= 7; step++)
        wf_challenge(&leader, wf_try_iq4(group, (float)(step - 127) / peak));
    return wf_or_zero(~(wf_abs(peak) < WF_TINY), leader.scale);
}

#endif
