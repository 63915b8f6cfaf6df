/* The K types. */
#include "core/dtypes/blocks/k.h"
#include "core/dtypes/scalar/scalar.h"

/* code x (d x scale) - dmin x minimum */
WF_INLINE void q2_k(const struct wf_q2_k *block, float *out)
{
    uint8_t codes[256];
    wf_unpack(codes, 256, block->codes, 2, 32);

    float d = wf_load_f16(block->d);
    float dmin = wf_load_f16(block->dmin);
    for (size_t group = 0; group < 16; group++) {
        float scale = d * (float)(block->groups[group] & 15);
        float minimum = dmin * (float)(block->groups[group] >> 4);
        wf_scale_offset(out + 16 * group, codes + 16 * group, 16, scale, -minimum);
    }
}
WF_SCALAR_KERNEL(q2_k)

/* (code - 4) x (d x (scale - 32)) */
WF_INLINE void q3_k(const struct wf_q3_k *block, float *out)
{
    uint8_t codes[256], scales[16], high[256];
    wf_unpack(codes, 256, block->low, 2, 32);
    wf_unpack(high, 256, block->high, 1, 32);
    wf_add_high_bits(codes, 256, 2, high);
    wf_unpack(scales, 16, block->scales_low, 4, 8);
    wf_unpack(high, 16, block->scales_high, 2, 4);
    wf_add_high_bits(scales, 16, 4, high);

    float d = wf_load_f16(block->d);
    for (size_t group = 0; group < 16; group++) {
        float scale = d * (float)(scales[group] - 32);
        wf_scale_centered(out + 16 * group, codes + 16 * group, 16, 4, scale);
    }
}
WF_SCALAR_KERNEL(q3_k)

/* code x (d x scale) - dmin x minimum */
WF_INLINE void scale_by_head(float *out, const uint8_t codes[256], const struct wf_k_head *head)
{
    float d = wf_load_f16(head->d);
    float dmin = wf_load_f16(head->dmin);
    uint64_t scales = wf_k_factors(head, 0);
    uint64_t minimums = wf_k_factors(head, 1);
    for (size_t group = 0; group < 8; group++) {
        float scale = d * (float)(uint8_t)(scales >> 8 * group);
        float minimum = dmin * (float)(uint8_t)(minimums >> 8 * group);
        wf_scale_offset(out + 32 * group, codes + 32 * group, 32, scale, -minimum);
    }
}

WF_INLINE void q4_k(const struct wf_q4_k *block, float *out)
{
    uint8_t codes[256];
    wf_unpack(codes, 256, block->codes, 4, 32);
    scale_by_head(out, codes, &block->head);
}
WF_SCALAR_KERNEL(q4_k)

WF_INLINE void q5_k(const struct wf_q5_k *block, float *out)
{
    uint8_t codes[256], high[256];
    wf_unpack(codes, 256, block->low, 4, 32);
    wf_unpack(high, 256, block->high, 1, 32);
    wf_add_high_bits(codes, 256, 4, high);
    scale_by_head(out, codes, &block->head);
}
WF_SCALAR_KERNEL(q5_k)

/* (code - 32) x (d x scale) */
WF_INLINE void q6_k(const struct wf_q6_k *block, float *out)
{
    uint8_t codes[256], high[256];
    wf_unpack(codes, 256, block->low, 4, 64);
    wf_unpack(high, 256, block->high, 2, 32);
    wf_add_high_bits(codes, 256, 4, high);

    float d = wf_load_f16(block->d);
    for (size_t group = 0; group < 16; group++) {
        float scale = d * (float)block->scales[group];
        wf_scale_centered(out + 16 * group, codes + 16 * group, 16, 32, scale);
    }
}
WF_SCALAR_KERNEL(q6_k)

WF_INLINE void q8_k(const struct wf_q8_k *block, float *out)
{
    wf_scale_signed(out, block->codes, 256, wf_load_f32(block->d));
}
WF_SCALAR_KERNEL(q8_k)
