/* From float32 to bfloat16. */
#ifndef WF_BF16_H
#define WF_BF16_H

#include "core/dtypes/simd.h"

/* Rounds to nearest, with ties to even. A NaN stays a NaN. */
void wf_round_to_bf16(enum wf_simd simd, const float *values, uint16_t *out, size_t count);

#endif
