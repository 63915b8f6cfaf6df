/* From float32 to bfloat16. */
#ifndef WF_BF16_H
#define WF_BF16_H

#include "core/dtypes/simd.h"

/* To the nearest, and of two to the even one. A NaN stays one. */
void wf_round_to_bf16(enum wf_simd simd, const float *values, uint16_t *out, size_t count);

#endif
