/* Seeded bytes and exact comparison, for the kernels' test and their benchmark. */
#ifndef WF_TESTS_FLOATS_H
#define WF_TESTS_FLOATS_H

#include <math.h>

#include "core/base/base.h"

/* Knuth's 64-bit congruential generator, of which only the top bits are good. */
static inline uint8_t random_byte(void)
{
    static uint64_t state;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint8_t)(state >> 56);
}

static inline void fill_randomly(uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = random_byte();
}

/* The first index where the bits differ, or `count`. All NaNs count as equal. */
static inline size_t first_difference(const float *a, const float *b, size_t count)
{
    size_t i = 0;
    while (i < count && (wf_load_u32(a + i) == wf_load_u32(b + i) || (isnan(a[i]) && isnan(b[i]))))
        i++;
    return i;
}

#endif
