/* Floats of 16 bits and fewer. Each of their values is exactly a float32. */
#ifndef WF_MINIFLOAT_H
#define WF_MINIFLOAT_H

#include <math.h>

#include "core/base/base.h"

static inline float wf_float_of_bits(uint32_t bits)
{
    return wf_load_f32(&bits);
}

/* `exponent` is that of a normal float32: -126 to 127. */
static inline float wf_power_of_two(int exponent)
{
    return wf_float_of_bits((uint32_t)(exponent + 127) << 23);
}

/* Reads `code` as sign, exponent and mantissa, as if no code meant infinity or NaN. */
static inline float wf_finite_minifloat(uint32_t code, int exponent_bits, int mantissa_bits,
                                        int bias)
{
    uint32_t sign = code >> (exponent_bits + mantissa_bits) & 1;
    int exponent = (int)(code >> mantissa_bits) & ((1 << exponent_bits) - 1);
    int mantissa = (int)code & ((1 << mantissa_bits) - 1);
    bool subnormal = exponent == 0;

    int significand = mantissa | !subnormal << mantissa_bits;
    float size = (float)significand * wf_power_of_two(exponent + subnormal - bias - mantissa_bits);
    return wf_float_of_bits(wf_load_u32(&size) | sign << 31);
}

static inline float wf_f16_to_f32(uint16_t code)
{
    if ((code & 0x7C00) == 0x7C00) /* infinity or NaN: keep the sign and the payload */
        return wf_float_of_bits((code & 0x8000U) << 16 | 0x7F800000U | (code & 0x3FFU) << 13);
    return wf_finite_minifloat(code, 5, 10, 15);
}

/* To the nearest, and of two to the even one. A value that is too large becomes infinite. */
static inline uint16_t wf_f32_to_f16(float value)
{
    uint32_t sign = wf_load_u32(&value) >> 16 & 0x8000;
    float size = fabsf(value);
    uint32_t bits = wf_load_u32(&size);
    if (!(size < 65520))
        return (uint16_t)(sign | (isnan(size) ? 0x7E00 : 0x7C00));
    if (size < 0x1p-14F) /* a subnormal counts steps of 2^-24 */
        return (uint16_t)(sign | (uint32_t)rintf(size * 0x1p24F));
    bits -= (127 - 15) << 23;
    return (uint16_t)(sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13);
}

static inline float wf_bf16_to_f32(uint16_t code)
{
    return wf_float_of_bits((uint32_t)code << 16);
}

/* The upper byte of an f16. */
static inline float wf_e5m2_to_f32(uint8_t code)
{
    return wf_f16_to_f32((uint16_t)(code << 8));
}

/* No infinity, and one NaN of each sign. */
static inline float wf_e4m3_to_f32(uint8_t code)
{
    return (code & 0x7F) == 0x7F ? NAN : wf_finite_minifloat(code, 4, 3, 7);
}

/* The FNUZ types have no infinity, and their one NaN has the code of -0. */
static inline float wf_e4m3fnuz_to_f32(uint8_t code)
{
    return code == 0x80 ? NAN : wf_finite_minifloat(code, 4, 3, 8);
}

static inline float wf_e5m2fnuz_to_f32(uint8_t code)
{
    return code == 0x80 ? NAN : wf_finite_minifloat(code, 5, 2, 16);
}

/* A bare exponent, with no sign and no zero. */
static inline float wf_e8m0_to_f32(uint8_t code)
{
    if (code == 0xFF)
        return NAN;
    return code == 0 ? 0x1p-127F : wf_power_of_two(code - 127);
}

/* Reads the low four bits: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, then the same with a minus sign. */
static inline float wf_e2m1_to_f32(uint8_t code)
{
    return wf_finite_minifloat(code, 2, 1, 1);
}

static inline float wf_load_f16(const void *bytes)
{
    return wf_f16_to_f32(wf_load_u16(bytes));
}

#endif
