#include "core/dtypes/product.h"

#include "core/dtypes/avx2/avx2.h"

#ifdef __x86_64__
#include <math.h>

/* Only this kernel may use FMA, because its scalar version does too. */
#define AVX2_FMA __attribute__((target("avx2,fma")))

WF_INLINE AVX2_FMA void add_scaled(float *out, __m256 sum, float scale)
{
    __m256 value = _mm256_loadu_ps(out) + sum * scale;
    __m256 is_nan = _mm256_cmp_ps(value, value, _CMP_UNORD_Q);
    _mm256_storeu_ps(out, _mm256_blendv_ps(value, _mm256_set1_ps(NAN), is_nan));
}

WF_INLINE AVX2_FMA void tile(struct wf_product product, size_t rows)
{
    __m256 sums[WF_TILE_ROWS][2] = {0};
    for (size_t k = 0; k < product.rank; k++) {
        __m256 low = _mm256_loadu_ps(product.right + k * WF_STRIP_COLUMNS);
        __m256 high = _mm256_loadu_ps(product.right + k * WF_STRIP_COLUMNS + 8);
#pragma GCC unroll 6
        for (size_t row = 0; row < rows; row++) {
            __m256 left = _mm256_set1_ps(product.left[row * product.rank + k]);
            sums[row][0] = _mm256_fmadd_ps(left, low, sums[row][0]);
            sums[row][1] = _mm256_fmadd_ps(left, high, sums[row][1]);
        }
    }
#pragma GCC unroll 6
    for (size_t row = 0; row < rows; row++) {
        add_scaled(product.out + row * product.out_stride, sums[row][0], product.scale);
        add_scaled(product.out + row * product.out_stride + 8, sums[row][1], product.scale);
    }
}

AVX2_FMA WF_PRODUCT_KERNEL(avx2)
#endif
