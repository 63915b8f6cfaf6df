/*
 * The inner loops that decode quantized weights. A code is a stored field of a few bits, and its
 * level is the number that it encodes. SIMD kernels give exactly the same bits as scalar ones.
 */
#ifndef WF_CODES_H
#define WF_CODES_H

#include "core/dtypes/simd.h"

/* Kernels may load, and ignore, this many bytes past the last code. */
#define WF_CODE_SLACK_BYTES 8

enum wf_code_order {
    WF_ORDER_LOW_FIRST,   /* from the lowest bit up; a code may straddle bytes and words */
    WF_ORDER_WHOLE_CODES, /* from the lowest bit up, but no code straddles 32-bit words */
    WF_ORDER_HIGH_FIRST,  /* 4 bits: the high half of each byte, then the low */
    WF_ORDER_AWQ,         /* 4 bits: the nibbles of a word hold codes 0 2 4 6 1 3 5 7 */
    WF_ORDER_SPAN_8,      /* 4 bits: byte i of each eight holds codes i and, above it, i + 8 */
};

struct wf_code_format {
    uint32_t bits; /* 1 to 8 */
    enum wf_code_order order;
    const float *levels; /* the value of each code; NULL if that is the code itself */
};

/* The position of the lowest bit of code number `index`. */
static inline uint64_t wf_code_bit(const struct wf_code_format *format, uint64_t index)
{
    switch (format->order) {
    case WF_ORDER_WHOLE_CODES:
        return index / (32 / format->bits) * 32 + index % (32 / format->bits) * format->bits;
    case WF_ORDER_HIGH_FIRST:
        return (index ^ 1) * 4;
    case WF_ORDER_AWQ:
        return index / 8 * 32 + index % 2 * 16 + index % 8 / 2 * 4;
    case WF_ORDER_SPAN_8:
        return index / 16 * 64 + index % 8 * 8 + index % 16 / 8 * 4;
    default:
        return index * format->bits;
    }
}

/* The order repeats after this many codes, which fill whole bytes. */
static inline uint32_t wf_code_period(const struct wf_code_format *format)
{
    if (format->order == WF_ORDER_WHOLE_CODES)
        return 32 / format->bits;
    return format->order == WF_ORDER_SPAN_8 ? 16 : 8;
}

static inline float wf_code_level(const struct wf_code_format *format, uint32_t low_bits)
{
    uint32_t code = low_bits & ((1U << format->bits) - 1);
    return format->levels ? format->levels[code] : (float)code;
}

/* The zeros, scales and biases of one row, indexed by group. */
struct wf_groups {
    const float *zeros;
    const float *scales;
    const float *biases;
};

static inline float wf_groups_apply(struct wf_groups groups, size_t group, float level)
{
    return (level - groups.zeros[group]) * groups.scales[group] + groups.biases[group];
}

static inline struct wf_groups wf_groups_from(struct wf_groups groups, size_t first)
{
    return (struct wf_groups){groups.zeros + first, groups.scales + first, groups.biases + first};
}

struct wf_code_kernels {
    /* Unpacks the levels of `count` consecutive codes, starting with code number `first`. */
    void (*unpack_run)(const struct wf_code_format *format, const uint8_t *run, size_t first,
                       size_t count, float *out);
    /* Unpacks the level of the code at bit `shift` of each word. The code lies within its word. */
    void (*unpack_field)(const struct wf_code_format *format, const uint8_t *words, uint32_t shift,
                         size_t count, float *out);

    /*
     * The next three turn levels into values, in place. This one takes `count` groups, each of
     * `size` consecutive levels.
     */
    void (*apply_runs)(struct wf_groups groups, size_t count, size_t size, float *values);
    /* Here each level is a group of its own. */
    void (*apply_each)(struct wf_groups groups, size_t count, float *values);
    /* Here `index` gives the group of each level. All groups have the same bias. */
    void (*apply_indexed)(struct wf_groups groups, size_t group_count, const uint32_t *index,
                          size_t count, float *values);
};

extern const struct wf_code_kernels wf_code_kernels_scalar;
extern const struct wf_code_kernels wf_code_kernels_avx2;

static inline const struct wf_code_kernels *wf_code_kernels(enum wf_simd simd)
{
#ifdef __x86_64__
    if (simd == WF_SIMD_AVX2)
        return &wf_code_kernels_avx2;
#endif
    (void)simd;
    return &wf_code_kernels_scalar;
}

#endif
