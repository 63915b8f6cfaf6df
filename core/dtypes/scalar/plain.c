/* Floats and integers. What float32 cannot hold is rounded once, to nearest, ties to even. */
#include "core/dtypes/blocks/plain.h"

/* `convert` is a function or a cast. */
#define KERNEL(type, stored_type, convert)                                                         \
    void wf_##type##_scalar(const uint8_t *restrict blocks, float *restrict out, size_t count)     \
    {                                                                                              \
        for (size_t i = 0; i < count; i++) {                                                       \
            stored_type stored;                                                                    \
            memcpy(&stored, blocks + i * sizeof stored, sizeof stored);                            \
            out[i] = convert(stored);                                                              \
        }                                                                                          \
    }

KERNEL(f64, double, (float))
KERNEL(f16, uint16_t, wf_f16_to_f32)
KERNEL(bf16, uint16_t, wf_bf16_to_f32)
KERNEL(e4m3, uint8_t, wf_e4m3_to_f32)
KERNEL(e5m2, uint8_t, wf_e5m2_to_f32)
KERNEL(e4m3fnuz, uint8_t, wf_e4m3fnuz_to_f32)
KERNEL(e5m2fnuz, uint8_t, wf_e5m2fnuz_to_f32)
KERNEL(e8m0, uint8_t, wf_e8m0_to_f32)

KERNEL(i64, int64_t, (float))
KERNEL(i32, int32_t, (float))
KERNEL(i16, int16_t, (float))
KERNEL(i8, int8_t, (float))
KERNEL(u64, uint64_t, (float))
KERNEL(u32, uint32_t, (float))
KERNEL(u16, uint16_t, (float))
KERNEL(u8, uint8_t, (float))
KERNEL(boolean, uint8_t, (bool))

/* The C library's copy is vectorized already, so every SIMD level uses this kernel. */
void wf_f32_scalar(const uint8_t *restrict blocks, float *restrict out, size_t count)
{
    memcpy(out, blocks, count * sizeof *out);
}

void wf_e2m1_scalar(const uint8_t *restrict blocks, float *restrict out, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        out[2 * i] = wf_e2m1_to_f32(blocks[i] & 15);
        out[2 * i + 1] = wf_e2m1_to_f32(blocks[i] >> 4);
    }
}

/* Codes have `bits` each, from the lowest bit up. `value` is an expression that decodes `code`. */
#define NARROW_KERNEL(type, bits, value)                                                           \
    void wf_##type##_scalar(const uint8_t *restrict blocks, float *restrict out, size_t count)     \
    {                                                                                              \
        float levels[1 << (bits)];                                                                 \
        for (int code = 0; code < 1 << (bits); code++)                                             \
            levels[code] = (float)(value);                                                         \
        for (size_t i = 0; i < count; i++) {                                                       \
            uint32_t block = 0;                                                                    \
            memcpy(&block, blocks + i * wf_##type##_bytes, wf_##type##_bytes);                     \
            for (int j = 0; j < wf_##type##_elements; j++, block >>= (bits))                       \
                *out++ = levels[block % WF_COUNT(levels)];                                         \
        }                                                                                          \
    }

NARROW_KERNEL(e2m3, 6, wf_finite_minifloat((uint32_t)code, 2, 3, 1))
NARROW_KERNEL(e3m2, 6, wf_finite_minifloat((uint32_t)code, 3, 2, 3))
NARROW_KERNEL(i4, 4, (code ^ 8) - 8)
NARROW_KERNEL(u4, 4, code)
NARROW_KERNEL(i2, 2, (code ^ 2) - 2)
NARROW_KERNEL(u2, 2, code)
