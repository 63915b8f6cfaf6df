/* Every SIMD level adds in the same order, so its sums have the scalar ones' bits. */
#include "core/dtypes/sums.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define MOST_VALUES 4200

static float a[MOST_VALUES + 1];
static float b[MOST_VALUES + 1];

/* Magnitudes so far apart that any other order of additions rounds differently. */
static int fill(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < WF_COUNT(a); i++) {
        a[i] = i % 11 ? (float)ldexp(erand48(seed) - 0.5, (int)(i % 60) - 30) : -0.0F;
        b[i] = (float)ldexp(erand48(seed) - 0.5, (int)(i % 50) - 30);
    }
    return 0;
}

static void check_level(enum wf_simd simd, size_t count)
{
    const float *unaligned = a + 1;
    struct wf_value_sums values = wf_sum_values(simd, unaligned, count);
    struct wf_value_sums scalar_values = wf_sum_values(WF_SIMD_SCALAR, unaligned, count);
    assert_memory_equal(&values, &scalar_values, sizeof values);
    assert_int_equal(values.zeros, count / 11);

    struct wf_pair_sums pairs = wf_sum_pairs(simd, unaligned, b, count);
    struct wf_pair_sums scalar_pairs = wf_sum_pairs(WF_SIMD_SCALAR, unaligned, b, count);
    assert_memory_equal(&pairs, &scalar_pairs, sizeof pairs);

    struct wf_weighted_sums weighted = wf_sum_weighted(simd, unaligned, b, b + 1, count);
    struct wf_weighted_sums scalar = wf_sum_weighted(WF_SIMD_SCALAR, unaligned, b, b + 1, count);
    assert_memory_equal(&weighted, &scalar, sizeof weighted);
}

static void levels_give_the_same_bits(void **state)
{
    (void)state;
    for (enum wf_simd simd = 0; simd < WF_SIMD_COUNT; simd++)
        for (size_t count = 1; wf_simd_is_available(simd) && count <= MOST_VALUES;
             count += 1 + count / 40)
            check_level(simd, count);
}

static void what_is_not_finite_shows_in_the_sums(void **state)
{
    (void)state;
    const float nonfinite[] = {NAN, INFINITY, -INFINITY};
    for (size_t i = 0; i < WF_COUNT(nonfinite) * 19; i++) {
        float values[19] = {0};
        values[i % 19] = nonfinite[i / 19];
        assert_true(!isfinite(wf_sum_values(wf_simd_best(), values, 19).squares));
        assert_true(!isfinite(wf_sum_pairs(wf_simd_best(), values, values, 19).error_squares));
        assert_true(!isfinite(wf_sum_pairs(wf_simd_best(), b, values, 19).error_squares));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(levels_give_the_same_bits),
        cmocka_unit_test(what_is_not_finite_shows_in_the_sums),
    };
    return cmocka_run_group_tests(tests, fill, NULL);
}
