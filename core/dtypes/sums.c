#include "core/dtypes/sums.h"

#include <math.h>

struct value_columns {
    float min[WF_SUM_COLUMNS];
    float max[WF_SUM_COLUMNS];
    double sum[WF_SUM_COLUMNS];
    double squares[WF_SUM_COLUMNS];
    uint32_t zeros[WF_SUM_COLUMNS];
};

struct pair_columns {
    double max_abs[WF_SUM_COLUMNS];
    double error_squares[WF_SUM_COLUMNS];
    double a_squares[WF_SUM_COLUMNS];
    double b_squares[WF_SUM_COLUMNS];
    double products[WF_SUM_COLUMNS];
};

struct weighted_columns {
    double error_squares[WF_SUM_COLUMNS];
    double a_squares[WF_SUM_COLUMNS];
};

/* Each kernel sums the whole rows of WF_SUM_COLUMNS elements, and leaves the remainder. */
struct kernels {
    void (*values)(struct value_columns *columns, const float *values, size_t count);
    void (*pairs)(struct pair_columns *columns, const float *a, const float *b, size_t count);
    void (*weighted)(struct weighted_columns *columns, const float *a, const float *b,
                     const float *weights, size_t count);
};

static inline void add_value(struct value_columns *restrict columns, size_t column, float value,
                             double origin)
{
    double distance = value - origin;
    columns->min[column] = value < columns->min[column] ? value : columns->min[column];
    columns->max[column] = value > columns->max[column] ? value : columns->max[column];
    columns->sum[column] += value;
    columns->squares[column] += distance * distance;
    columns->zeros[column] += value == 0;
}

static inline void add_pair(struct pair_columns *restrict columns, size_t column, double a,
                            double b)
{
    double error = fabs(b - a);
    columns->max_abs[column] = error > columns->max_abs[column] ? error : columns->max_abs[column];
    columns->error_squares[column] += error * error;
    columns->a_squares[column] += a * a;
    columns->b_squares[column] += b * b;
    columns->products[column] += a * b;
}

static inline void add_weighted(struct weighted_columns *restrict columns, size_t column, double a,
                                double b, double weight)
{
    columns->error_squares[column] += weight * (b - a) * (b - a);
    columns->a_squares[column] += weight * a * a;
}

static void values_scalar(struct value_columns *restrict columns, const float *values, size_t count)
{
    for (size_t i = 0; i + WF_SUM_COLUMNS <= count; i += WF_SUM_COLUMNS)
        for (size_t column = 0; column < WF_SUM_COLUMNS; column++)
            add_value(columns, column, values[i + column], values[0]);
}

static void pairs_scalar(struct pair_columns *restrict columns, const float *a, const float *b,
                         size_t count)
{
    for (size_t i = 0; i + WF_SUM_COLUMNS <= count; i += WF_SUM_COLUMNS)
        for (size_t column = 0; column < WF_SUM_COLUMNS; column++)
            add_pair(columns, column, a[i + column], b[i + column]);
}

static void weighted_scalar(struct weighted_columns *restrict columns, const float *a,
                            const float *b, const float *weights, size_t count)
{
    for (size_t i = 0; i + WF_SUM_COLUMNS <= count; i += WF_SUM_COLUMNS)
        for (size_t column = 0; column < WF_SUM_COLUMNS; column++)
            add_weighted(columns, column, a[i + column], b[i + column], weights[i + column]);
}

#ifdef __x86_64__
#include "core/dtypes/avx2/avx2.h"

#define HALF (WF_SUM_COLUMNS / 2) /* the doubles in a register */

WF_AVX2_INLINE __m256d widen(const float *values)
{
    return _mm256_cvtps_pd(_mm_loadu_ps(values));
}

WF_AVX2_INLINE __m256d add_product(__m256d sum, __m256d a, __m256d b)
{
    return _mm256_add_pd(sum, _mm256_mul_pd(a, b));
}

WF_AVX2 static void values_avx2(struct value_columns *columns, const float *values, size_t count)
{
    __m256d origin = _mm256_set1_pd(values[0]);
    __m256 min = _mm256_loadu_ps(columns->min);
    __m256 max = _mm256_loadu_ps(columns->max);
    __m256i zeros = _mm256_setzero_si256();
    __m256d sum[2] = {0};
    __m256d squares[2] = {0};

    for (size_t i = 0; i + WF_SUM_COLUMNS <= count; i += WF_SUM_COLUMNS) {
        __m256 row = _mm256_loadu_ps(values + i);
        min = _mm256_min_ps(row, min);
        max = _mm256_max_ps(row, max);
        __m256 is_zero = _mm256_cmp_ps(row, _mm256_setzero_ps(), _CMP_EQ_OQ);
        zeros = _mm256_sub_epi32(zeros, _mm256_castps_si256(is_zero));
#pragma GCC unroll 2
        for (size_t half = 0; half < 2; half++) {
            __m256d value = widen(values + i + half * HALF);
            __m256d distance = _mm256_sub_pd(value, origin);
            sum[half] = _mm256_add_pd(sum[half], value);
            squares[half] = add_product(squares[half], distance, distance);
        }
    }
    _mm256_storeu_ps(columns->min, min);
    _mm256_storeu_ps(columns->max, max);
    _mm256_storeu_si256((void *)columns->zeros, zeros);
    _mm256_storeu_pd(columns->sum, sum[0]);
    _mm256_storeu_pd(columns->sum + HALF, sum[1]);
    _mm256_storeu_pd(columns->squares, squares[0]);
    _mm256_storeu_pd(columns->squares + HALF, squares[1]);
}

struct pair_registers {
    __m256d max_abs;
    __m256d error_squares;
    __m256d a_squares;
    __m256d b_squares;
    __m256d products;
};

/* The product of two floats is exact in a double, so fusing it with the sum changes no bit. */
#define WITH_FMA __attribute__((target("avx2,f16c,fma")))

WF_INLINE WITH_FMA void add_pairs_avx2(struct pair_registers *sums, __m256d a, __m256d b)
{
    __m256d error = _mm256_andnot_pd(_mm256_set1_pd(-0.0), _mm256_sub_pd(b, a));
    sums->max_abs = _mm256_max_pd(error, sums->max_abs);
    sums->error_squares = add_product(sums->error_squares, error, error);
    sums->a_squares = _mm256_fmadd_pd(a, a, sums->a_squares);
    sums->b_squares = _mm256_fmadd_pd(b, b, sums->b_squares);
    sums->products = _mm256_fmadd_pd(a, b, sums->products);
}

WF_AVX2_INLINE void store_pairs_avx2(struct pair_columns *columns, size_t first,
                                     const struct pair_registers *sums)
{
    _mm256_storeu_pd(columns->max_abs + first, sums->max_abs);
    _mm256_storeu_pd(columns->error_squares + first, sums->error_squares);
    _mm256_storeu_pd(columns->a_squares + first, sums->a_squares);
    _mm256_storeu_pd(columns->b_squares + first, sums->b_squares);
    _mm256_storeu_pd(columns->products + first, sums->products);
}

WITH_FMA static void pairs_avx2(struct pair_columns *columns, const float *a, const float *b,
                                size_t count)
{
    struct pair_registers low = {0};
    struct pair_registers high = {0};
    for (size_t i = 0; i + WF_SUM_COLUMNS <= count; i += WF_SUM_COLUMNS) {
        add_pairs_avx2(&low, widen(a + i), widen(b + i));
        add_pairs_avx2(&high, widen(a + i + HALF), widen(b + i + HALF));
    }
    store_pairs_avx2(columns, 0, &low);
    store_pairs_avx2(columns, HALF, &high);
}

WF_AVX2 static void weighted_avx2(struct weighted_columns *columns, const float *a, const float *b,
                                  const float *weights, size_t count)
{
    __m256d error_squares[2] = {0};
    __m256d a_squares[2] = {0};
    for (size_t i = 0; i + WF_SUM_COLUMNS <= count; i += WF_SUM_COLUMNS)
#pragma GCC unroll 2
        for (size_t half = 0; half < 2; half++) {
            size_t at = i + half * HALF;
            __m256d weight = widen(weights + at);
            __m256d value = widen(a + at);
            __m256d error = _mm256_sub_pd(widen(b + at), value);
            error_squares[half] =
                add_product(error_squares[half], _mm256_mul_pd(weight, error), error);
            a_squares[half] = add_product(a_squares[half], _mm256_mul_pd(weight, value), value);
        }
    _mm256_storeu_pd(columns->error_squares, error_squares[0]);
    _mm256_storeu_pd(columns->error_squares + HALF, error_squares[1]);
    _mm256_storeu_pd(columns->a_squares, a_squares[0]);
    _mm256_storeu_pd(columns->a_squares + HALF, a_squares[1]);
}
#endif

static const struct kernels *kernels_for(enum wf_simd simd)
{
    static const struct kernels levels[WF_SIMD_COUNT] = {
        [WF_SIMD_SCALAR] = {values_scalar, pairs_scalar, weighted_scalar},
#ifdef __x86_64__
        [WF_SIMD_AVX2] = {values_avx2, pairs_avx2, weighted_avx2},
#endif
    };
    return &levels[levels[simd].values ? simd : WF_SIMD_SCALAR];
}

struct wf_value_sums wf_sum_values(enum wf_simd simd, const float *values, size_t count)
{
    struct value_columns columns = {0};
    for (size_t column = 0; column < WF_SUM_COLUMNS; column++)
        columns.min[column] = columns.max[column] = values[0];
    kernels_for(simd)->values(&columns, values, count);
    for (size_t i = count - count % WF_SUM_COLUMNS; i < count; i++)
        add_value(&columns, i % WF_SUM_COLUMNS, values[i], values[0]);

    struct wf_value_sums sums = {.min = values[0], .max = values[0]};
    for (size_t column = 0; column < WF_SUM_COLUMNS; column++) {
        sums.min = columns.min[column] < sums.min ? columns.min[column] : sums.min;
        sums.max = columns.max[column] > sums.max ? columns.max[column] : sums.max;
        sums.sum += columns.sum[column];
        sums.squares += columns.squares[column];
        sums.zeros += columns.zeros[column];
    }
    return sums;
}

struct wf_pair_sums wf_sum_pairs(enum wf_simd simd, const float *a, const float *b, size_t count)
{
    struct pair_columns columns = {0};
    kernels_for(simd)->pairs(&columns, a, b, count);
    for (size_t i = count - count % WF_SUM_COLUMNS; i < count; i++)
        add_pair(&columns, i % WF_SUM_COLUMNS, a[i], b[i]);

    struct wf_pair_sums sums = {0};
    for (size_t column = 0; column < WF_SUM_COLUMNS; column++) {
        sums.max_abs = fmax(sums.max_abs, columns.max_abs[column]);
        sums.error_squares += columns.error_squares[column];
        sums.a_squares += columns.a_squares[column];
        sums.b_squares += columns.b_squares[column];
        sums.products += columns.products[column];
    }
    return sums;
}

struct wf_weighted_sums wf_sum_weighted(enum wf_simd simd, const float *a, const float *b,
                                        const float *weights, size_t count)
{
    struct weighted_columns columns = {0};
    kernels_for(simd)->weighted(&columns, a, b, weights, count);
    for (size_t i = count - count % WF_SUM_COLUMNS; i < count; i++)
        add_weighted(&columns, i % WF_SUM_COLUMNS, a[i], b[i], weights[i]);

    struct wf_weighted_sums sums = {0};
    for (size_t column = 0; column < WF_SUM_COLUMNS; column++) {
        sums.error_squares += columns.error_squares[column];
        sums.a_squares += columns.a_squares[column];
    }
    return sums;
}
