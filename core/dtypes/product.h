/*
 * Adds the product of two thin matrices to a block of floats. Each element is
 * out + scale * sum, where the sum takes one fused multiply-add for each k in turn. So its bits
 * depend on neither the block nor the SIMD level. Every NaN comes out as NAN.
 */
#ifndef WF_PRODUCT_H
#define WF_PRODUCT_H

#include "core/dtypes/simd.h"

/* The right matrix is packed in strips of this many columns: [strip][k][column]. */
#define WF_STRIP_COLUMNS 16

struct wf_product {
    const float *left;  /* [row][k] */
    const float *right; /* whole strips */
    size_t rank;        /* the range of k */
    float scale;
    float *out;
    size_t out_stride; /* floats from one row to the next */
    size_t rows;
};

/* `out` begins at the column `first` of the right matrix. */
void wf_product_add(enum wf_simd simd, struct wf_product product, size_t first, size_t columns);

/* wf_product_add calls these kernels, which take whole strips. */
typedef void wf_product_kernel(struct wf_product product, size_t strips);
wf_product_kernel wf_product_scalar, wf_product_avx2, wf_product_neon;

/*
 * Defines wf_product_LEVEL, given `void tile(struct wf_product, size_t rows)`, which does one strip
 * of up to WF_TILE_ROWS rows. `rows` is a constant there, so that the sums stay in registers.
 */
#define WF_TILE_ROWS 6
#define WF_PRODUCT_TILES(height)                                                                   \
    for (; product.rows >= (height); product.rows -= (height)) {                                   \
        struct wf_product part = product;                                                          \
        for (size_t strip = 0; strip < strips; strip++) {                                          \
            tile(part, height);                                                                    \
            part.right += WF_STRIP_COLUMNS * product.rank;                                         \
            part.out += WF_STRIP_COLUMNS;                                                          \
        }                                                                                          \
        product.left += product.rank * (height);                                                   \
        product.out += product.out_stride * (height);                                              \
    }
#define WF_PRODUCT_KERNEL(level)                                                                   \
    void wf_product_##level(struct wf_product product, size_t strips)                              \
    {                                                                                              \
        WF_PRODUCT_TILES(WF_TILE_ROWS)                                                             \
        WF_PRODUCT_TILES(4)                                                                        \
        WF_PRODUCT_TILES(2)                                                                        \
        WF_PRODUCT_TILES(1)                                                                        \
    }

#endif
