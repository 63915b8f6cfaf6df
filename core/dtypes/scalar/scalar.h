/*
 * Helpers for the scalar kernels. Those define the values, which SIMD must match bit for bit.
 * The order of operations is ggml's and matters, since regrouping changes the sign of zero.
 */
#ifndef WF_SCALAR_H
#define WF_SCALAR_H

#include "core/dtypes/kernel.h"

#define WF_SCALAR_KERNEL(type) WF_BLOCK_KERNEL(type, scalar)

/* Spreads `count` packed fields out to a byte each. blocks/q.h draws what `span` means. */
WF_INLINE void wf_unpack(uint8_t *restrict fields, size_t count, const uint8_t *restrict packed,
                         unsigned bits, size_t span)
{
    for (size_t first = 0; first < count * bits / 8; first += span) {
#pragma GCC unroll 8
        for (unsigned shift = 0; shift < 8; shift += bits)
            for (size_t i = 0; i < span; i++)
                *fields++ = (uint8_t)(packed[first + i] >> shift & ((1 << bits) - 1));
    }
}

/* Extends each code, which has `low_bits` bits, by the matching element of `high`. */
WF_INLINE void wf_add_high_bits(uint8_t *restrict codes, size_t count, unsigned low_bits,
                                const uint8_t *restrict high)
{
    for (size_t i = 0; i < count; i++)
        codes[i] = (uint8_t)(codes[i] | high[i] << low_bits);
}

WF_INLINE void wf_scale_centered(float *restrict out, const uint8_t *restrict codes, size_t count,
                                 int center, float scale)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (float)(codes[i] - center) * scale;
}

WF_INLINE void wf_scale_offset(float *restrict out, const uint8_t *restrict codes, size_t count,
                               float scale, float offset)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (float)codes[i] * scale + offset;
}

WF_INLINE void wf_scale_signed(float *restrict out, const int8_t *restrict codes, size_t count,
                               float scale)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (float)codes[i] * scale;
}

#endif
