#include "core/dtypes/product.h"

static wf_product_kernel *const kernels[WF_SIMD_COUNT] = {
    [WF_SIMD_SCALAR] = wf_product_scalar,
#if defined(__x86_64__)
    [WF_SIMD_AVX2] = wf_product_avx2,
#elif defined(__aarch64__)
    [WF_SIMD_NEON] = wf_product_neon,
#endif
};

/* Computes only some columns of a strip, in a copy that has room for the whole strip. */
static void add_part_of_strip(wf_product_kernel *kernel, struct wf_product product, size_t first,
                              size_t columns)
{
    float copy[WF_TILE_ROWS][WF_STRIP_COLUMNS] = {0};
    struct wf_product part = product;
    part.out = copy[0];
    part.out_stride = WF_STRIP_COLUMNS;
    for (size_t row = 0; row < product.rows; row += part.rows) {
        float *out = product.out + row * product.out_stride;
        part.left = product.left + row * product.rank;
        part.rows = (size_t)wf_min(product.rows - row, WF_TILE_ROWS);
        for (size_t i = 0; i < part.rows; i++)
            memcpy(copy[i] + first, out + i * product.out_stride, columns * sizeof *out);
        kernel(part, 1);
        for (size_t i = 0; i < part.rows; i++)
            memcpy(out + i * product.out_stride, copy[i] + first, columns * sizeof *out);
    }
}

void wf_product_add(enum wf_simd simd, struct wf_product product, size_t first, size_t columns)
{
    for (size_t end = first + columns, taken; first < end; first += taken) {
        size_t skip = first % WF_STRIP_COLUMNS;
        size_t strips = skip == 0 ? (end - first) / WF_STRIP_COLUMNS : 0;
        struct wf_product part = product;
        part.right += (first - skip) * product.rank;
        if (strips > 0) {
            taken = strips * WF_STRIP_COLUMNS;
            kernels[simd](part, strips);
        } else {
            taken = (size_t)wf_min(end - first, WF_STRIP_COLUMNS - skip);
            add_part_of_strip(kernels[simd], part, skip, taken);
        }
        product.out += taken;
    }
}
