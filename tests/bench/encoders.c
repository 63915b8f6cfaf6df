/*
 * Our encoders against libggml's ggml_quantize_chunk. It insists on the same bytes, for degenerate
 * blocks and for the values that it times. Those are normal ones, or come from a file of floats.
 *
 *     encoders LIBGGML_BASE ROUNDS [FLOATS]
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "core/dtypes/encode.h"
#include "tests/support/weights.h"

#define ROWS 64
#define COLUMNS 1536
#define ELEMENTS ((size_t)ROWS * COLUMNS)
#define TIMED_ROUNDS 7

static size_t (*quantize_chunk)(uint32_t type, const float *values, void *out, int64_t start,
                                int64_t rows, int64_t columns, const float *importance);

static float values[ELEMENTS];
static float importance[COLUMNS];
static uint8_t ours[sizeof values];
static uint8_t theirs[sizeof values];

static double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Encodes the values with both, and lowers `seconds` to the time that each took. */
static void compare(const struct wf_dtype *dtype, const float *weights, double seconds[2])
{
    uint32_t id;
    wf_dtype_ggml_id(dtype, &id);
    double start = thread_seconds();
    bool ok = wf_encode(dtype, wf_simd_best(),
                        &(struct wf_encoding){values, ROWS, COLUMNS, weights, ours});
    double middle = thread_seconds();
    size_t bytes = quantize_chunk(id, values, theirs, 0, ROWS, COLUMNS, weights);
    seconds[1] = fmin(seconds[1], thread_seconds() - middle);
    seconds[0] = fmin(seconds[0], middle - start);
    for (size_t at = 0; at < bytes; at++)
        if (!ok || ours[at] != theirs[at]) {
            fprintf(stderr, "%s%s: byte %zu of block %zu %s\n", dtype->name,
                    weights ? " with an imatrix" : "", at % dtype->block_bytes,
                    at / dtype->block_bytes, ok ? "is not libggml's" : "was refused");
            exit(EXIT_FAILURE);
        }
}

static void fill_with_weights(FILE *file)
{
    if (!file) {
        fill_with_normals(values, ELEMENTS, 0.02F);
    } else if (fread(values, sizeof values, 1, file) != 1) {
        fputs("the file of floats is too short\n", stderr);
        exit(EXIT_FAILURE);
    }
}

static void print_row(const struct wf_dtype *dtype, const float *weights, long rounds, FILE *file)
{
    double seconds[2] = {INFINITY, INFINITY};
    if (file)
        rewind(file);
    for (long round = 0; round < rounds; round++) {
        fill_with_odd_weights(values, ELEMENTS);
        fill_with_importances(importance, COLUMNS, round % 2);
        compare(dtype, weights, (double[2]){0});
    }
    for (long round = 0; round < rounds || round < TIMED_ROUNDS; round++) {
        fill_with_weights(file);
        fill_with_importances(importance, COLUMNS, false);
        compare(dtype, weights, seconds);
    }
    printf("%s\t%s\t%.1f\t%.1f\t%.2f\n", dtype->name, weights ? "yes" : "no",
           ELEMENTS / seconds[0] / 1e6, ELEMENTS / seconds[1] / 1e6, seconds[1] / seconds[0]);
}

int main(int argc, char **argv)
{
    void *library = argc >= 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    quantize_chunk = library ? dlsym(library, "ggml_quantize_chunk") : NULL;
    FILE *file = argc > 3 ? fopen(argv[3], "rb") : NULL;
    if (!quantize_chunk || (argc > 3 && !file)) {
        fprintf(stderr, "usage: %s LIBGGML_BASE ROUNDS [FLOATS]\n", argv[0]);
        return 2;
    }
    puts("type\timatrix\tours M/s\tggml M/s\tratio");
    const struct wf_dtype *dtype;
    for (size_t i = 0; (dtype = wf_dtype_at(i)); i++)
        for (int weighted = 0; weighted < 2 && wf_dtype_has_encoder(dtype); weighted++)
            print_row(dtype, weighted ? importance : NULL, strtol(argv[2], NULL, 10), file);
    return EXIT_SUCCESS;
}
