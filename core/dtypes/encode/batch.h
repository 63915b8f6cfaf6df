/*
 * The table of encoders, and the loop that deals the blocks of a matrix out to their lanes.
 *
 * Each search is written once, over the vector type of lanes.h. A lane holds a whole block, so
 * every sum keeps ggml's order, and one lane is the scalar definition. tests/bench/encoders.c
 * compares the bytes of each row of this table with libggml's.
 */
#ifndef WF_ENCODE_BATCH_H
#define WF_ENCODE_BATCH_H

#include "core/dtypes/encode.h"
#include "core/dtypes/encode/k.h"
#include "core/dtypes/encode/q.h"

/* No type can hold a value this large, and the searches would overflow on far larger ones. */
#define WF_MAX_ENCODED 0x1p29F

struct wf_lane_encoder {
    void (*encode)(struct wf_lane_block *block);
    size_t elements;
    size_t bytes;
    enum {
        WF_IGNORES_IMPORTANCE,
        WF_USES_IMPORTANCE,
        WF_USES_IMPORTANCE_AND_ROW, /* it then needs the mean square of the whole row too */
    } use;
};

/* Finds the mean squares of as many rows as there are lanes, side by side. */
WF_LANE_INLINE wf_floats wf_row_mean_squares(const struct wf_encoding *job, size_t first_row)
{
    wf_floats sums = {0};
    for (size_t column = 0; column < job->columns; column += 32) {
        const float *rows[WF_LANE_COUNT];
        for (size_t lane = 0; lane < WF_LANE_COUNT; lane++)
            rows[lane] =
                job->values + wf_min(first_row + lane, job->rows - 1) * job->columns + column;
        wf_floats x[32];
        wf_load_lanes(x, rows, 32);
        for (size_t i = 0; i < 32; i++)
            sums += x[i] * x[i];
    }
    return sums / (float)job->columns;
}

/* Returns whether all values can be encoded. Comparing their bits puts NaNs above infinity. */
WF_LANE_INLINE bool wf_load_values(struct wf_lane_block *block, const float *const *rows,
                                   size_t count)
{
    wf_load_lanes(block->x, rows, count);
    wf_ints is_too_large = {0};
    for (size_t i = 0; i < count; i++)
        is_too_large |= (wf_ints)wf_abs(block->x[i]) > (wf_ints)wf_all(WF_MAX_ENCODED);
    return !wf_any(is_too_large);
}

/* Every block has an even number of bytes. They go out four at a time, and the last two apart. */
WF_LANE_INLINE void wf_store_blocks(const wf_ints *bytes, size_t block_bytes, size_t lanes,
                                    uint8_t *out)
{
    wf_ints words[WF_MAX_BLOCK_ELEMENTS / 4];
    size_t count = (block_bytes + 2) / 4;
    for (size_t i = 0; i < count; i++) {
        const wf_ints *four = bytes + wf_min(4 * i, block_bytes - 4);
        words[i] = (four[0] & 0xFF) | (four[1] & 0xFF) << 8 | (four[2] & 0xFF) << 16 |
                   (wf_ints)((wf_words)four[3] << 24);
    }
    for (size_t lane = 0; lane < lanes; lane++, out += block_bytes)
#pragma GCC unroll 9
        for (size_t i = 0; i < count; i++)
            memcpy(out + wf_min(4 * i, block_bytes - 4), (const int32_t *)&words[i] + lane, 4);
}

WF_LANE_INLINE bool wf_encode_matrix(struct wf_lane_encoder type, const struct wf_encoding *job)
{
    struct wf_lane_block block;
    block.has_importance = job->importance && type.use != WF_IGNORES_IMPORTANCE;
    block.is_invalid = (wf_ints){0};
    size_t row_blocks = job->columns / type.elements;
    size_t total = job->rows * row_blocks;
    wf_floats mean_squares = {0};
    for (size_t first = 0; first < total; first += WF_LANE_COUNT) {
        /* Lanes past the end repeat the last block, and are not stored. */
        const float *values[WF_LANE_COUNT];
        for (size_t lane = 0; lane < WF_LANE_COUNT; lane++)
            values[lane] = job->values + wf_min(first + lane, total - 1) * type.elements;
        if (!wf_load_values(&block, values, type.elements))
            return false;
        if (block.has_importance) {
            if (type.use == WF_USES_IMPORTANCE_AND_ROW && first % (WF_LANE_COUNT * row_blocks) == 0)
                mean_squares = wf_row_mean_squares(job, first / row_blocks);
            for (size_t lane = 0; lane < WF_LANE_COUNT; lane++) {
                size_t index = (size_t)wf_min(first + lane, total - 1);
                values[lane] = job->importance + index % row_blocks * type.elements;
                block.row_mean_square[lane] = mean_squares[index / row_blocks % WF_LANE_COUNT];
            }
            wf_load_lanes(block.weights, values, type.elements);
        }
        type.encode(&block);
        wf_store_blocks(block.bytes, type.bytes, (size_t)wf_min(total - first, WF_LANE_COUNT),
                        job->out + first * type.bytes);
    }
    return !wf_any(block.is_invalid);
}

/* F16 or BF16, to the nearest and of two to the even one. Here the lanes are neighbouring values.
 */
WF_LANE_INLINE bool wf_encode_halves(const struct wf_encoding *job, bool is_bf16)
{
    typedef int16_t halves __attribute__((vector_size(2 * WF_LANE_COUNT)));
    const int32_t exponent = is_bf16 ? 0x7F80 : 0x7C00;
    wf_ints is_invalid = {0};
    size_t total = job->rows * job->columns;
    for (size_t done = 0; done < total; done += WF_LANE_COUNT) {
        bool is_whole = total - done >= WF_LANE_COUNT;
        wf_floats x = {0};
        if (is_whole)
            memcpy(&x, job->values + done, sizeof x);
        else
            memcpy(&x, job->values + done, (total - done) * sizeof(float));
        wf_words words = (wf_words)x;
        wf_ints bits =
            is_bf16 ? (wf_ints)((words + 0x7FFF + (words >> 16 & 1)) >> 16) : wf_to_f16(x);
        is_invalid |= ((bits & exponent) == exponent) | ~(wf_abs(x) < INFINITY);
        halves narrow = __builtin_convertvector(bits, halves);
        if (is_whole)
            memcpy(job->out + 2 * done, &narrow, sizeof narrow);
        else
            memcpy(job->out + 2 * done, &narrow, 2 * (total - done));
    }
    return !wf_any(is_invalid);
}

#define WF_ENCODER(id, type, importance)                                                           \
    case id:                                                                                       \
        return !job || wf_encode_matrix(                                                           \
                           (struct wf_lane_encoder){wf_encode_##type, wf_##type##_elements,        \
                                                    sizeof(struct wf_##type), WF_##importance},    \
                           job)

/* A wf_encoder. It is a switch so that each type's sizes are constants in its own loop. */
WF_LANE_INLINE bool wf_encode_in_lanes(uint32_t id, const struct wf_encoding *job)
{
    switch (id) {
        WF_ENCODER(2, q4_0, USES_IMPORTANCE_AND_ROW);
        WF_ENCODER(3, q4_1, USES_IMPORTANCE_AND_ROW);
        WF_ENCODER(6, q5_0, USES_IMPORTANCE_AND_ROW);
        WF_ENCODER(7, q5_1, USES_IMPORTANCE_AND_ROW);
        WF_ENCODER(8, q8_0, IGNORES_IMPORTANCE);
        WF_ENCODER(10, q2_k, USES_IMPORTANCE);
        WF_ENCODER(11, q3_k, USES_IMPORTANCE);
        WF_ENCODER(12, q4_k, USES_IMPORTANCE);
        WF_ENCODER(13, q5_k, USES_IMPORTANCE);
        WF_ENCODER(14, q6_k, USES_IMPORTANCE);
        WF_ENCODER(20, iq4_nl, USES_IMPORTANCE);
        WF_ENCODER(23, iq4_xs, USES_IMPORTANCE);
    case 1:
        return !job || wf_encode_halves(job, false);
    case 30:
        return !job || wf_encode_halves(job, true);
    default:
        return false;
    }
}

#endif
