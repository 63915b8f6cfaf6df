/* The Q types, today's and those of early 2023. */
#include "core/dtypes/blocks/q.h"
#include "core/dtypes/scalar/scalar.h"

/* (code - 8) x d */
WF_INLINE void centered_q4(float *out, const uint8_t *packed, size_t count, size_t span, float d)
{
    uint8_t codes[32];
    wf_unpack(codes, count, packed, 4, span);
    wf_scale_centered(out, codes, count, 8, d);
}

/* code x d + m. With an f32 scale the product is inexact, and it is rounded before the sum. */
WF_INLINE void offset_q4(float *out, const uint8_t *packed, size_t count, size_t span, float d,
                         float m)
{
    uint8_t codes[32];
    wf_unpack(codes, count, packed, 4, span);
    wf_scale_offset(out, codes, count, d, m);
}

WF_INLINE void unpack_q5(uint8_t codes[32], const struct wf_q5_codes *packed, size_t span)
{
    uint8_t high[32];
    wf_unpack(codes, 32, packed->low, 4, span);
    wf_unpack(high, 32, packed->high, 1, 1);
    wf_add_high_bits(codes, 32, 4, high);
}

/* (code - 16) x d */
WF_INLINE void centered_q5(float *out, const struct wf_q5_codes *packed, size_t span, float d)
{
    uint8_t codes[32];
    unpack_q5(codes, packed, span);
    wf_scale_centered(out, codes, 32, 16, d);
}

/* code x d + m */
WF_INLINE void offset_q5(float *out, const struct wf_q5_codes *packed, size_t span, float d,
                         float m)
{
    uint8_t codes[32];
    unpack_q5(codes, packed, span);
    wf_scale_offset(out, codes, 32, d, m);
}

WF_INLINE void q1_0(const struct wf_q1_0 *block, float *out)
{
    uint8_t codes[128];
    wf_unpack(codes, 128, block->codes, 1, 1);
    float d = wf_load_f16(block->d);
    for (size_t i = 0; i < 128; i++)
        out[i] = (float)(2 * codes[i] - 1) * d;
}
WF_SCALAR_KERNEL(q1_0)

WF_INLINE void q2_0(const struct wf_q2_0 *block, float *out)
{
    uint8_t codes[64];
    wf_unpack(codes, 64, block->codes, 2, 1);
    wf_scale_centered(out, codes, 64, 1, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(q2_0)

WF_INLINE void q4_0(const struct wf_q4_0 *block, float *out)
{
    centered_q4(out, block->codes, 32, 16, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(q4_0)

WF_INLINE void q4_1(const struct wf_q4_1 *block, float *out)
{
    offset_q4(out, block->codes, 32, 16, wf_load_f16(block->d), wf_load_f16(block->m));
}
WF_SCALAR_KERNEL(q4_1)

WF_INLINE void q5_0(const struct wf_q5_0 *block, float *out)
{
    centered_q5(out, &block->codes, 16, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(q5_0)

WF_INLINE void q5_1(const struct wf_q5_1 *block, float *out)
{
    offset_q5(out, &block->codes, 16, wf_load_f16(block->d), wf_load_f16(block->m));
}
WF_SCALAR_KERNEL(q5_1)

WF_INLINE void q8_0(const struct wf_q8_0 *block, float *out)
{
    wf_scale_signed(out, block->codes, 32, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(q8_0)

WF_INLINE void q8_1(const struct wf_q8_1 *block, float *out)
{
    wf_scale_signed(out, block->codes, 32, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(q8_1)

WF_INLINE void q4_0_v0(const struct wf_q4_0_v0 *block, float *out)
{
    centered_q4(out, block->codes, 32, 1, wf_load_f32(block->d));
}
WF_SCALAR_KERNEL(q4_0_v0)

WF_INLINE void q4_0_v1(const struct wf_q4_0_v1 *block, float *out)
{
    centered_q4(out, block->codes, 32, 16, wf_load_f32(block->d));
}
WF_SCALAR_KERNEL(q4_0_v1)

WF_INLINE void q4_1_v0(const struct wf_q4_1_v0 *block, float *out)
{
    offset_q4(out, block->codes, 32, 1, wf_load_f32(block->d), wf_load_f32(block->m));
}
WF_SCALAR_KERNEL(q4_1_v0)

WF_INLINE void q4_1_v1(const struct wf_q4_1_v1 *block, float *out)
{
    offset_q4(out, block->codes, 32, 16, wf_load_f32(block->d), wf_load_f32(block->m));
}
WF_SCALAR_KERNEL(q4_1_v1)

WF_INLINE void q4_2_v0(const struct wf_q4_2_v0 *block, float *out)
{
    centered_q4(out, block->codes, 16, 1, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(q4_2_v0)

WF_INLINE void q4_3_v0(const struct wf_q4_3_v0 *block, float *out)
{
    offset_q4(out, block->codes, 16, 1, wf_load_f16(block->d), wf_load_f16(block->m));
}
WF_SCALAR_KERNEL(q4_3_v0)

WF_INLINE void q5_0_v0(const struct wf_q5_0_v0 *block, float *out)
{
    centered_q5(out, &block->codes, 1, wf_load_f16(block->d));
}
WF_SCALAR_KERNEL(q5_0_v0)

WF_INLINE void q5_1_v0(const struct wf_q5_1_v0 *block, float *out)
{
    offset_q5(out, &block->codes, 1, wf_load_f16(block->d), wf_load_f16(block->m));
}
WF_SCALAR_KERNEL(q5_1_v0)

WF_INLINE void q8_0_v0(const struct wf_q8_0_v0 *block, float *out)
{
    wf_scale_signed(out, block->codes, 32, wf_load_f32(block->d));
}
WF_SCALAR_KERNEL(q8_0_v0)
