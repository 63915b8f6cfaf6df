/* One block in each lane, on its way from floats to bytes. */
#ifndef WF_ENCODE_BLOCK_H
#define WF_ENCODE_BLOCK_H

#include "core/dtypes/dtype.h"
#include "core/dtypes/encode/search.h"

struct wf_lane_block {
    wf_floats x[WF_MAX_BLOCK_ELEMENTS];
    wf_floats weights[WF_MAX_BLOCK_ELEMENTS]; /* at first the importances, if there are any */
    wf_floats row_mean_square;                /* for the types that ask for it */
    wf_ints codes[WF_MAX_BLOCK_ELEMENTS];
    wf_ints bytes[WF_MAX_BLOCK_ELEMENTS]; /* the result; only the low 8 bits of each count */
    wf_ints is_invalid;
    bool has_importance;
};

/* Where a member of a block's struct lies among the bytes. */
#define WF_BLOCK_PART(block, type, member) ((block)->bytes + offsetof(struct wf_##type, member))

WF_LANE_INLINE struct wf_group wf_group_at(const struct wf_lane_block *block, size_t first,
                                           size_t size)
{
    return (struct wf_group){size, block->x + first, block->weights + first};
}

/* With an imatrix, a value weighs by its column's importance and by its own size. */
WF_LANE_INLINE void wf_weigh_by_importance(struct wf_lane_block *block, size_t count,
                                           wf_floats variance)
{
    for (size_t i = 0; i < count; i++)
        block->weights[i] *= wf_sqrt(variance + block->x[i] * block->x[i]);
}

WF_LANE_INLINE void wf_weigh_by_squares(struct wf_lane_block *block, size_t count)
{
    for (size_t i = 0; i < count; i++)
        block->weights[i] = block->x[i] * block->x[i];
}

/* Stores a scale, and returns it as a reader will see it. */
WF_LANE_INLINE wf_floats wf_put_f16(struct wf_lane_block *block, wf_ints *bytes, wf_floats scale)
{
    wf_ints bits = wf_to_f16(scale);
    bytes[0] = bits;
    bytes[1] = bits >> 8;
    block->is_invalid |= (bits & 0x7C00) == 0x7C00;
    return wf_from_f16(bits);
}

/* Packs `bits` bits of each code, from bit `low_bit` up. blocks/q.h draws what `span` means. */
WF_LANE_INLINE void wf_pack(wf_ints *bytes, const wf_ints *codes, size_t count, int low_bit,
                            int bits, size_t span)
{
    size_t fields = 8 / (size_t)bits;
    int32_t mask = (1 << bits) - 1;
    for (size_t first = 0; first < count; first += fields * span)
        for (size_t i = 0; i < span; i++) {
            wf_ints byte = {0};
#pragma GCC unroll 8
            for (size_t field = 0; field < fields; field++)
                byte |= (codes[first + field * span + i] >> low_bit & mask) << (int)field * bits;
            *bytes++ = byte;
        }
}

#endif
