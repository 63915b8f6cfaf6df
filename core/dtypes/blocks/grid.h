/*
 * The IQ1, IQ2 and IQ3 types: 256 elements, stored as points of a fixed grid. A point gives the
 * levels of 8 consecutive elements (IQ3: of 4). q.h explains "span".
 *
 * The layouts differ only in where they keep a point's index, signs and scale. So each has a
 * function that gathers those for the nth run of 8 elements, and the kernels share it.
 */
#ifndef WF_BLOCKS_GRID_H
#define WF_BLOCKS_GRID_H

#include "core/dtypes/kernel.h"

/* A point holds a level's number in 2 bits (IQ3: 3 bits) for each element, the first lowest. */
extern const uint32_t wf_iq1_grid[2048];
extern const uint32_t wf_iq2_xxs_grid[256], wf_iq2_xs_grid[512], wf_iq2_s_grid[1024];
extern const uint32_t wf_iq3_xxs_grid[256], wf_iq3_s_grid[512];

/* An IQ1 element is -1, 0 or 1, moved by an eighth: up in the first row, down in the second. */
static const float wf_iq1_levels[2][4] = {{-0.875F, 0.125F, 1.125F}, {-1.125F, -0.125F, 0.875F}};

/* ggml keeps integer levels and divides the scale by 8. No product rounds, so the values agree. */
static const float wf_iq2_levels[4] = {8 / 8.0F, 25 / 8.0F, 43 / 8.0F};
static const float wf_iq3_xxs_levels[8] = {1, 3, 5, 7, 9, 11, 13, 15.5F};
static const float wf_iq3_s_levels[8] = {1, 3, 5, 7, 9, 11, 13, 15};

/* Element i of the run is (d x factor) x levels[field i of points], negated if bit i of signs. */
struct wf_grid_run {
    float factor;
    const float *levels;
    uint32_t points[2]; /* only IQ3 needs the second */
    uint32_t signs;
};

/* Reads the low seven bits. The eighth sign makes the number of negative elements even. */
static inline uint32_t wf_even_signs(uint32_t stored)
{
    return (stored & 127) | (uint32_t)__builtin_parity(stored & 127) << 7;
}

/* 2n + 1, where n is the low `bits` of `stored`. */
static inline float wf_odd_factor(uint32_t stored, unsigned bits)
{
    static const float odd[16] = {1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
    return odd[stored & ((1U << bits) - 1)];
}

/*
 * Each group of 32 elements has this 16-bit word:
 *
 *     15    | 14 - 12 | 11 - 9 | 8 - 6 | 5 - 3 | 2 - 0
 *     down  | scale   | the high bits of its four indexes
 */
struct wf_iq1_s {
    uint8_t d[2];
    uint8_t indexes[32];
    uint8_t groups[8][2];
};
WF_DECLARE_BLOCK(iq1_s, 256, 50);

WF_INLINE struct wf_grid_run wf_iq1_s_run(const struct wf_iq1_s *block, size_t group, size_t run)
{
    uint32_t word = wf_load_u16(block->groups[group]);
    uint32_t index = block->indexes[4 * group + run] | (word >> 3 * run & 7) << 8;
    return (struct wf_grid_run){
        wf_odd_factor(word >> 12, 3), wf_iq1_levels[word >> 15], {wf_iq1_grid[index]}, 0};
}

/*
 * Each word of `scales` covers 64 elements, and holds one nibble of the f16 `d`, lowest first:
 *
 *     15 - 12   | 11 - 9 | 8 - 6 | 5 - 3 | 2 - 0
 *     part of d | a scale for each 16 elements
 */
struct wf_iq1_m {
    uint8_t indexes[32];
    uint8_t high[8][2]; /* a nibble for each run: 3 more bits of its index, then "down" */
    uint8_t scales[4][2];
};
WF_DECLARE_BLOCK(iq1_m, 256, 56);

static inline float wf_iq1_m_d(const struct wf_iq1_m *block)
{
    int d = 0;
    for (size_t word = 0; word < 4; word++)
        d |= block->scales[word][1] >> 4 << 4 * word;
    return wf_f16_to_f32((uint16_t)d);
}

WF_INLINE struct wf_grid_run wf_iq1_m_run(const struct wf_iq1_m *block, size_t group, size_t run)
{
    uint32_t scales = (uint32_t)wf_load_u16(block->scales[group / 2]) >> 6 * (group % 2);
    uint32_t high = (uint32_t)wf_load_u16(block->high[group]) >> 4 * run;
    uint32_t index = block->indexes[4 * group + run] | (high & 7) << 8;
    return (struct wf_grid_run){wf_odd_factor(scales >> 3 * (run / 2), 3),
                                wf_iq1_levels[high >> 3 & 1],
                                {wf_iq1_grid[index]},
                                0};
}

/*
 * The word of a group of 32 elements, here and in IQ3_XXS:
 *
 *     31 - 28 | 27 - 21 | 20 - 14 | 13 - 7 | 6 - 0
 *     scale   | seven signs for each of its four runs
 */
struct wf_iq2_xxs {
    uint8_t d[2];
    struct {
        uint8_t indexes[4];
        uint8_t word[4];
    } groups[8];
};
WF_DECLARE_BLOCK(iq2_xxs, 256, 66);

WF_INLINE struct wf_grid_run wf_iq2_xxs_run(const struct wf_iq2_xxs *block, size_t group,
                                            size_t run)
{
    uint32_t word = wf_load_u32(block->groups[group].word);
    return (struct wf_grid_run){wf_odd_factor(word >> 28, 4),
                                wf_iq2_levels,
                                {wf_iq2_xxs_grid[block->groups[group].indexes[run]]},
                                wf_even_signs(word >> 7 * run)};
}

struct wf_iq2_xs {
    uint8_t d[2];
    uint8_t runs[32][2]; /* an index in the low 9 bits, then seven signs */
    uint8_t scales[8];   /* 4 bits, span 1: one for 16 elements */
};
WF_DECLARE_BLOCK(iq2_xs, 256, 74);

WF_INLINE struct wf_grid_run wf_iq2_xs_run(const struct wf_iq2_xs *block, size_t group, size_t run)
{
    uint32_t word = wf_load_u16(block->runs[4 * group + run]);
    uint32_t scale = (uint32_t)block->scales[group] >> 4 * (run / 2);
    return (struct wf_grid_run){wf_odd_factor(scale, 4),
                                wf_iq2_levels,
                                {wf_iq2_xs_grid[word & 511]},
                                wf_even_signs(word >> 9)};
}

struct wf_iq2_s {
    uint8_t d[2];
    uint8_t indexes[32];
    uint8_t signs[32];
    uint8_t high[8];   /* 2 bits, span 1: the rest of each index */
    uint8_t scales[8]; /* 4 bits, span 1: one for 16 elements */
};
WF_DECLARE_BLOCK(iq2_s, 256, 82);

WF_INLINE struct wf_grid_run wf_iq2_s_run(const struct wf_iq2_s *block, size_t group, size_t run)
{
    int index = block->indexes[4 * group + run] | (block->high[group] >> 2 * run & 3) << 8;
    uint32_t scale = (uint32_t)block->scales[group] >> 4 * (run / 2);
    return (struct wf_grid_run){wf_odd_factor(scale, 4),
                                wf_iq2_levels,
                                {wf_iq2_s_grid[index]},
                                block->signs[4 * group + run]};
}

struct wf_iq3_xxs {
    uint8_t d[2];
    uint8_t indexes[32][2];
    uint8_t words[8][4];
};
WF_DECLARE_BLOCK(iq3_xxs, 256, 98);

WF_INLINE struct wf_grid_run wf_iq3_xxs_run(const struct wf_iq3_xxs *block, size_t group,
                                            size_t run)
{
    uint32_t word = wf_load_u32(block->words[group]);
    const uint8_t *indexes = block->indexes[4 * group + run];
    uint32_t first = wf_iq3_xxs_grid[indexes[0]];
    uint32_t second = wf_iq3_xxs_grid[indexes[1]];
    return (struct wf_grid_run){wf_odd_factor(word >> 28, 4),
                                wf_iq3_xxs_levels,
                                {first, second},
                                wf_even_signs(word >> 7 * run)};
}

struct wf_iq3_s {
    uint8_t d[2];
    uint8_t indexes[32][2];
    uint8_t high[8]; /* 1 bit, span 1: the rest of each index */
    uint8_t signs[32];
    uint8_t scales[4]; /* 4 bits, span 1: one for 32 elements */
};
WF_DECLARE_BLOCK(iq3_s, 256, 110);

WF_INLINE struct wf_grid_run wf_iq3_s_run(const struct wf_iq3_s *block, size_t group, size_t run)
{
    const uint8_t *indexes = block->indexes[4 * group + run];
    int high = block->high[group] >> 2 * run;
    uint32_t first = wf_iq3_s_grid[indexes[0] | (high & 1) << 8];
    uint32_t second = wf_iq3_s_grid[indexes[1] | (high & 2) << 7];
    return (struct wf_grid_run){wf_odd_factor(wf_load_u32(block->scales) >> 4 * group, 4),
                                wf_iq3_s_levels,
                                {first, second},
                                block->signs[4 * group + run]};
}

/*
 * Defines `void TYPE(const struct wf_TYPE *block, float *out)`, given `d` in terms of `block` and
 * `void store(float *out, float d, struct wf_grid_run run, unsigned level_bits)`.
 */
#define WF_GRID_BLOCK(type, d, store, level_bits)                                                  \
    void type(const struct wf_##type *block, float *out)                                           \
    {                                                                                              \
        const __auto_type scale = (d);                                                             \
        for (size_t group = 0; group < 8; group++, out += 32) {                                    \
            store(out, scale, wf_##type##_run(block, group, 0), level_bits);                       \
            store(out + 8, scale, wf_##type##_run(block, group, 1), level_bits);                   \
            store(out + 16, scale, wf_##type##_run(block, group, 2), level_bits);                  \
            store(out + 24, scale, wf_##type##_run(block, group, 3), level_bits);                  \
        }                                                                                          \
    }

#endif
