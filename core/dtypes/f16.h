/* From float32 to float16. */
#ifndef WF_F16_H
#define WF_F16_H

#include "core/dtypes/simd.h"

/*
 * To the nearest, and of two to the even one. Infinities and NaNs stay so. Returns `count`, or
 * stops at the first finite value that is too large and returns its index.
 */
size_t wf_round_to_f16(enum wf_simd simd, const float *values, uint16_t *out, size_t count);

#endif
