#include "core/dtypes/product.h"

#include "core/dtypes/neon/neon.h"

#ifdef __aarch64__
#include <math.h>

#define VECTORS (WF_STRIP_COLUMNS / 4)

WF_INLINE void add_scaled(float *out, float32x4_t sum, float scale)
{
    float32x4_t value = vld1q_f32(out) + sum * scale;
    vst1q_f32(out, vbslq_f32(vceqq_f32(value, value), value, vdupq_n_f32(NAN)));
}

WF_INLINE void tile(struct wf_product product, size_t rows)
{
    float32x4_t sums[WF_TILE_ROWS][VECTORS] = {0};
    for (size_t k = 0; k < product.rank; k++)
#pragma GCC unroll 6
        for (size_t row = 0; row < rows; row++)
#pragma GCC unroll 4
            for (size_t i = 0; i < VECTORS; i++)
                sums[row][i] = vfmaq_n_f32(sums[row][i],
                                           vld1q_f32(product.right + k * WF_STRIP_COLUMNS + 4 * i),
                                           product.left[row * product.rank + k]);
#pragma GCC unroll 6
    for (size_t row = 0; row < rows; row++)
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTORS; i++)
            add_scaled(product.out + row * product.out_stride + 4 * i, sums[row][i], product.scale);
}

WF_PRODUCT_KERNEL(neon)
#endif
