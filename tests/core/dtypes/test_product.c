/*
 * The product at every SIMD level against its definition, bit for bit, with nothing written outside
 * the block. Like test_kernels.c it does without cmocka, for `make test-arm`.
 */
#include "core/dtypes/product.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS = 20,
    COLUMNS = 5 * WF_STRIP_COLUMNS,
    MAX_RANK = 40,
    ROUNDS = 1500,
};

static unsigned short seed[3] = {1, 2, 3};

static size_t below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

/* Magnitudes so far apart that another order, or an unfused step, rounds differently. */
static void fill(float *values, size_t count, bool with_oddities)
{
    static const float oddities[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0F, 0, 1e-42F, 3e38F};
    for (size_t i = 0; i < count; i++)
        values[i] = with_oddities && below(50) == 0
                        ? oddities[below(WF_COUNT(oddities))]
                        : (float)ldexp(erand48(seed) - 0.5, (int)below(12) - 6);
}

static float defined_value(const struct wf_product *product, size_t row, size_t column, float old)
{
    size_t skip = column % WF_STRIP_COLUMNS;
    const float *right = product->right + (column - skip) * product->rank + skip;
    float sum = 0;
    for (size_t k = 0; k < product->rank; k++)
        sum = fmaf(product->left[row * product->rank + k], right[k * WF_STRIP_COLUMNS], sum);
    float value = old + product->scale * sum;
    return isnan(value) ? NAN : value;
}

static bool passes_round(enum wf_simd simd, bool with_oddities)
{
    static float left[ROWS * MAX_RANK], right[COLUMNS * MAX_RANK];
    static float out[ROWS * COLUMNS], expected[ROWS * COLUMNS];
    size_t first = below(COLUMNS);
    size_t columns = below(COLUMNS - first + 1);
    struct wf_product product = {.left = left, .right = right, .out = out + first};
    product.rank = 1 + below(MAX_RANK);
    product.rows = below(ROWS);
    product.out_stride = COLUMNS - below(COLUMNS - first - columns + 1);
    fill(&product.scale, 1, false);
    fill(left, product.rows * product.rank, with_oddities);
    fill(right, COLUMNS * product.rank, with_oddities);
    fill(out, WF_COUNT(out), with_oddities);

    memcpy(expected, out, sizeof out);
    for (size_t row = 0; row < product.rows; row++)
        for (size_t column = first; column < first + columns; column++) {
            float *value = &expected[row * product.out_stride + column];
            *value = defined_value(&product, row, column, *value);
        }
    wf_product_add(simd, product, first, columns);
    for (size_t i = 0; i < WF_COUNT(out); i++)
        if (wf_load_u32(&out[i]) != wf_load_u32(&expected[i])) {
            printf("%s: rank %zu, %zu rows, %zu columns from %zu: element %zu is %a, not %a\n",
                   wf_simd_name(simd), product.rank, product.rows, columns, first, i, out[i],
                   expected[i]);
            return false;
        }
    return true;
}

int main(void)
{
    size_t levels = 0;
    for (enum wf_simd simd = 0; simd < WF_SIMD_COUNT; simd++) {
        if (!wf_simd_is_available(simd))
            continue;
        for (int round = 0; round < ROUNDS; round++)
            if (!passes_round(simd, round % 2))
                return EXIT_FAILURE;
        printf("%s: the product has the right bits\n", wf_simd_name(simd));
        levels++;
    }
    /* test_programs.py counts the cases from this line, which imitates cmocka's. */
    printf("[  PASSED  ] %zu test(s).\n", levels);
    return EXIT_SUCCESS;
}
