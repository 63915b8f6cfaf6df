/*
 * Every SIMD level must give the scalar encoder's bytes. tests/bench/encoders.c checks them against
 * libggml. This program uses no library, so that it also runs for aarch64 under qemu.
 */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/dtypes/encode.h"
#include "tests/support/weights.h"

#define ROWS 11 /* so that the last lanes are spare */
#define COLUMNS 768
#define ROUNDS 12

static float values[ROWS * COLUMNS];
static float importance[COLUMNS];

static void require(bool holds, const struct wf_dtype *dtype, const char *what)
{
    if (holds)
        return;
    printf("%s: %s\n", dtype->name, what);
    exit(EXIT_FAILURE);
}

static void compare_levels(const struct wf_dtype *dtype, const float *weights)
{
    size_t row_bytes = COLUMNS / dtype->block_elements * dtype->block_bytes;
    uint8_t *expected = malloc(ROWS * row_bytes); /* no larger, so that ASan sees an overrun */
    uint8_t *actual = malloc(ROWS * row_bytes);
    struct wf_encoding job = {values, ROWS, COLUMNS, weights, expected};
    require(expected && actual && wf_encode(dtype, WF_SIMD_SCALAR, &job), dtype, "it failed");
    job.out = actual;
    require(wf_encode(dtype, wf_simd_best(), &job) && !memcmp(actual, expected, ROWS * row_bytes),
            dtype, "the levels differ");
    job = (struct wf_encoding){values + 3 * COLUMNS, 1, COLUMNS, weights, actual};
    require(wf_encode(dtype, wf_simd_best(), &job) &&
                !memcmp(actual, expected + 3 * row_bytes, row_bytes),
            dtype, "a row depends on its neighbours");
    free(expected);
    free(actual);
}

static void check_refusals(const struct wf_dtype *dtype)
{
    static uint8_t out[sizeof values];
    const float faults[] = {NAN, -NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX};
    for (size_t i = 0; i < 2 * WF_COUNT(faults); i++) {
        fill_with_normals(values, 256, 1);
        values[random_byte()] = faults[i / 2];
        require(!wf_encode(dtype, i % 2 ? wf_simd_best() : WF_SIMD_SCALAR,
                           &(struct wf_encoding){values, 1, 256, NULL, out}),
                dtype, "it took a value that it cannot hold");
    }
}

int main(void)
{
    int passed = 0;
    const struct wf_dtype *dtype;
    for (size_t i = 0; (dtype = wf_dtype_at(i)); i++) {
        if (!wf_dtype_has_encoder(dtype))
            continue;
        for (int round = 0; round < ROUNDS; round++) {
            fill_with_odd_weights(values, WF_COUNT(values));
            fill_with_importances(importance, COLUMNS, round % 4 == 1);
            compare_levels(dtype, round % 2 ? importance : NULL);
        }
        check_refusals(dtype);
        passed++;
    }
    printf("[  PASSED  ] %d test(s).\n", passed);
    return passed == 14 ? EXIT_SUCCESS : EXIT_FAILURE;
}
