/*
 * Our kernels against libggml's `to_float`, on one thread, with the output in the L2 cache.
 * First it insists that both give the same bits, on blocks of any bytes and on those that it times.
 *
 *     kernels LIBGGML_BASE [scalar]
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "core/dtypes/dtype.h"
#include "tests/support/floats.h"

enum {
    ELEMENTS = 256 * WF_KIB / sizeof(float),
    CHECKS = 64,
    ROUNDS = 21,
    ROUND_NANOSECONDS = 2000000,
    CALLS_PER_CLOCK_READING = 16,
};

/* From ggml.h of llama.cpp b9222, the release that tests/tools.mk installs. */
enum {
    GGML_TYPE_COUNT = 42
};
struct ggml_type_traits {
    const char *type_name;
    int64_t blck_size;
    int64_t blck_size_interleave;
    size_t type_size;
    bool is_quantized;
    void (*to_float)(const void *blocks, float *out, int64_t elements);
};

struct pair {
    const struct wf_dtype *dtype;
    wf_kernel *kernel;
    const struct ggml_type_traits *peer;
};

static _Alignas(64) uint8_t blocks[ELEMENTS * sizeof(float)];
static _Alignas(64) float output[ELEMENTS];

static size_t block_count(const struct pair *pair)
{
    return ELEMENTS / pair->dtype->block_elements;
}

static void run_ours(const struct pair *pair)
{
    pair->kernel(blocks, output, block_count(pair));
}

static void run_peer(const struct pair *pair)
{
    pair->peer->to_float(blocks, output, ELEMENTS);
}

static bool outputs_agree(const struct pair *pair)
{
    static float expected[ELEMENTS];
    pair->peer->to_float(blocks, expected, ELEMENTS);
    run_ours(pair);
    return first_difference(output, expected, ELEMENTS) == ELEMENTS;
}

static bool looks_like_weights(const float *values, size_t count)
{
    float largest = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return false;
        largest = fmaxf(largest, fabsf(values[i]));
    }
    return largest > 1e-3F && largest < 1e2F;
}

/* Random codes under ordinary scales: subnormals and NaN take slow paths that models rarely do. */
static void fill_with_weights(const struct pair *pair)
{
    for (size_t i = 0; i < block_count(pair); i++) {
        uint8_t *block = blocks + i * pair->dtype->block_bytes;
        do {
            fill_randomly(block, pair->dtype->block_bytes);
            pair->kernel(block, output, 1);
        } while (!looks_like_weights(output, pair->dtype->block_elements));
    }
}

/* Leaves the blocks that are to be timed. */
static bool is_exact(const struct pair *pair)
{
    if (pair->peer->blck_size != pair->dtype->block_elements ||
        pair->peer->type_size != pair->dtype->block_bytes)
        return false;
    for (int check = 0; check < CHECKS; check++) {
        fill_randomly(blocks, block_count(pair) * pair->dtype->block_bytes);
        if (!outputs_agree(pair))
            return false;
    }
    fill_with_weights(pair);
    return outputs_agree(pair);
}

static double thread_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double gigabytes_per_second(void run(const struct pair *), const struct pair *pair)
{
    double start = thread_nanoseconds(), elapsed = 0;
    size_t calls = 0;
    while (elapsed < ROUND_NANOSECONDS) {
        run(pair);
        if (++calls % CALLS_PER_CLOCK_READING == 0)
            elapsed = thread_nanoseconds() - start;
    }
    return (double)(calls * sizeof output) / elapsed;
}

static int compare_doubles(const void *a, const void *b)
{
    return (wf_load_f64(a) > wf_load_f64(b)) - (wf_load_f64(a) < wf_load_f64(b));
}

static double median(double values[ROUNDS])
{
    qsort(values, ROUNDS, sizeof *values, compare_doubles);
    return values[ROUNDS / 2];
}

static void print_row(const struct pair *pair)
{
    double ours[ROUNDS], peer[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        ours[round] = gigabytes_per_second(run_ours, pair);
        peer[round] = gigabytes_per_second(run_peer, pair);
    }
    double our_speed = median(ours), peer_speed = median(peer);
    printf("%s\t%.2f\t%.2f\t%.2f\n", pair->dtype->name, our_speed, peer_speed,
           our_speed / peer_speed);
}

int main(int argc, char **argv)
{
    bool scalar = argc == 3 && strcmp(argv[2], "scalar") == 0;
    if (argc != 2 && !scalar) {
        fprintf(stderr, "usage: %s LIBGGML_BASE [scalar]\n", argv[0]);
        return 2;
    }
    void *library = dlopen(argv[1], RTLD_NOW);
    const struct ggml_type_traits *(*get_traits)(uint32_t id) =
        library ? dlsym(library, "ggml_get_type_traits") : NULL;
    if (!get_traits) {
        fprintf(stderr, "%s\n", dlerror());
        return EXIT_FAILURE;
    }

    puts("type\tours GB/s\tggml GB/s\tratio");
    for (uint32_t id = 0; id < GGML_TYPE_COUNT; id++) {
        struct pair pair = {wf_dtype_of_ggml(id, WF_GGML_CURRENT_LAYOUT), NULL, get_traits(id)};
        if (!pair.peer->to_float)
            continue;
        if (pair.dtype)
            pair.kernel = wf_dtype_kernel(pair.dtype, scalar ? WF_SIMD_SCALAR : wf_simd_best());
        if (!pair.kernel || !is_exact(&pair)) {
            fprintf(stderr, "%s: our values are not libggml's\n", pair.peer->type_name);
            return EXIT_FAILURE;
        }
        print_row(&pair);
    }
    return EXIT_SUCCESS;
}
