#include "core/dtypes/product.h"

#include <math.h>

static void tile(struct wf_product product, size_t rows)
{
    for (size_t row = 0; row < rows; row++) {
        float sums[WF_STRIP_COLUMNS] = {0};
        for (size_t k = 0; k < product.rank; k++)
            for (size_t i = 0; i < WF_STRIP_COLUMNS; i++)
                sums[i] = fmaf(product.left[row * product.rank + k],
                               product.right[k * WF_STRIP_COLUMNS + i], sums[i]);

        float *out = product.out + row * product.out_stride;
        for (size_t i = 0; i < WF_STRIP_COLUMNS; i++) {
            float value = out[i] + product.scale * sums[i];
            out[i] = isnan(value) ? NAN : value;
        }
    }
}

WF_PRODUCT_KERNEL(scalar)
