/* Floats in NEON. */
#include "core/dtypes/blocks/plain.h"
#include "core/dtypes/neon/neon.h"

#ifdef __aarch64__

WF_INLINE uint16x8_t load_u16(const uint8_t *bytes)
{
    return vreinterpretq_u16_u8(vld1q_u8(bytes));
}

WF_INLINE void store_f16(float *out, uint16x8_t halves, float scale)
{
    float16x8_t values = vreinterpretq_f16_u16(halves);
    vst1q_f32(out, vcvt_f32_f16(vget_low_f16(values)) * scale);
    vst1q_f32(out + 4, vcvt_high_f32_f16(values) * scale);
}

WF_INLINE void store_bf16(float *out, uint16x8_t halves)
{
    vst1q_f32(out, vreinterpretq_f32_u32(vshll_n_u16(vget_low_u16(halves), 16)));
    vst1q_f32(out + 4, vreinterpretq_f32_u32(vshll_high_n_u16(halves, 16)));
}

WF_INLINE void f64(const uint8_t *bytes, float *out)
{
    float32x2_t first = vcvt_f32_f64(vreinterpretq_f64_u8(vld1q_u8(bytes)));
    vst1q_f32(out, vcvt_high_f32_f64(first, vreinterpretq_f64_u8(vld1q_u8(bytes + 16))));
}
WF_VECTOR_KERNEL(f64, neon, 32, 4)

WF_INLINE void f16(const uint8_t *bytes, float *out)
{
    store_f16(out, load_u16(bytes), 1);
}
WF_VECTOR_KERNEL(f16, neon, 16, 8)

WF_INLINE void bf16(const uint8_t *bytes, float *out)
{
    store_bf16(out, load_u16(bytes));
}
WF_VECTOR_KERNEL(bf16, neon, 16, 8)

/* The 8-bit floats become f16 first, as avx2/plain.c explains. A lane of ones is a NaN. */

WF_INLINE uint16x8_t load_high_bytes(const uint8_t *bytes)
{
    return vshll_n_u8(vld1_u8(bytes), 8);
}

WF_INLINE uint16x8_t widen_exponent(uint16x8_t e4m3_codes)
{
    return (e4m3_codes & 0x8000) | (e4m3_codes & 0x7FFF) >> 1;
}

WF_INLINE void e5m2(const uint8_t *bytes, float *out)
{
    store_f16(out, load_high_bytes(bytes), 1);
}
WF_VECTOR_KERNEL(e5m2, neon, 8, 8)

WF_INLINE void e4m3(const uint8_t *bytes, float *out)
{
    uint16x8_t codes = load_high_bytes(bytes);
    store_f16(out, widen_exponent(codes) | vceqq_u16(codes & 0x7F00, vdupq_n_u16(0x7F00)), 0x1p8F);
}
WF_VECTOR_KERNEL(e4m3, neon, 8, 8)

WF_INLINE void e4m3fnuz(const uint8_t *bytes, float *out)
{
    uint16x8_t codes = load_high_bytes(bytes);
    store_f16(out, widen_exponent(codes) | vceqq_u16(codes, vdupq_n_u16(0x8000)), 0x1p7F);
}
WF_VECTOR_KERNEL(e4m3fnuz, neon, 8, 8)

WF_INLINE void e5m2fnuz(const uint8_t *bytes, float *out)
{
    uint16x8_t codes = load_high_bytes(bytes);
    uint16x8_t halved = codes - vminq_u16((codes & 0x7FFF) >> 1, vdupq_n_u16(0x400));
    store_f16(out, halved | vceqq_u16(codes, vdupq_n_u16(0x8000)), 1);
}
WF_VECTOR_KERNEL(e5m2fnuz, neon, 8, 8)

WF_INLINE void e8m0(const uint8_t *bytes, float *out)
{
    /* Setting the top bit of a bf16's mantissa turns code 0 into 2^-127, and code 255 into NaN. */
    uint16x8_t codes = vmovl_u8(vld1_u8(bytes));
    uint16x8_t is_end = vceqzq_u16(codes) | vceqq_u16(codes, vdupq_n_u16(255));
    store_bf16(out, codes << 7 | (is_end & 0x40));
}
WF_VECTOR_KERNEL(e8m0, neon, 8, 8)

WF_INLINE void e2m1(const uint8_t *bytes, float *out)
{
    static const uint8_t as_e5m2[16] = {0x00, 0x38, 0x3C, 0x3E, 0x40, 0x42, 0x44, 0x46,
                                        0x80, 0xB8, 0xBC, 0xBE, 0xC0, 0xC2, 0xC4, 0xC6};
    uint8x8_t packed = vld1_u8(bytes);
    uint8x8x2_t codes = vzip_u8(packed & 15, packed >> 4);
    store_f16(out, vshll_n_u8(vqtbl1_u8(vld1q_u8(as_e5m2), codes.val[0]), 8), 1);
    store_f16(out + 8, vshll_n_u8(vqtbl1_u8(vld1q_u8(as_e5m2), codes.val[1]), 8), 1);
}
WF_VECTOR_KERNEL(e2m1, neon, 8, 16)

#endif
