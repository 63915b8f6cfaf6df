/*
 * Every SIMD kernel against its scalar version, and every kernel against the bounds of its buffers.
 * It does without cmocka, so that `make test-arm` needs no library for the other processor.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "core/dtypes/dtype.h"
#include "tests/support/floats.h"

enum {
    MAX_ELEMENTS = 1 << 17,
    MAX_INPUT_BYTES = MAX_ELEMENTS * sizeof(double),
    MAX_SHORT_BLOCKS = 67, /* past two steps of the widest kernel */
    FENCE_BYTES = 1 << 16, /* a whole page on every system */
    GUARD_FLOATS = 64,
    GUARD_BYTE = 0xA5,
};

struct subject {
    const struct wf_dtype *dtype;
    enum wf_simd simd;
};

typedef void filler(uint8_t *bytes, size_t count);

/* MAX_INPUT_BYTES, with a page on each side that faults when touched. */
static uint8_t *input;

static uint8_t *map_fenced(size_t bytes)
{
    uint8_t *area =
        mmap(NULL, bytes + (size_t)2 * FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED || mprotect(area + FENCE_BYTES, bytes, PROT_READ | PROT_WRITE) != 0)
        return NULL;
    return area + FENCE_BYTES;
}

/* In pairs and fours, these bytes make zeros, subnormals, extremes, infinities and NaN. */
static void fill_with_special_scales(uint8_t *bytes, size_t count)
{
    static const uint8_t special[] = {0, 0, 0, 0, 1, 0x7B, 0x7C, 0x7F, 0x80, 0x80, 0xFC, 0xFF};
    for (size_t i = 0; i < count; i++)
        bytes[i] = random_byte() < 64 ? random_byte() : special[random_byte() % sizeof special];
}

static void fill_with_every_16_bit_code(uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)(i / 2 >> 8 * (i % 2));
}

/* 64-bit integers that fit in 32 bits, and now and then one that just fails to. */
static void fill_with_narrow_integers(uint8_t *bytes, size_t count)
{
    fill_randomly(bytes, count);
    for (size_t i = 0; i + 8 <= count; i += 8) {
        bool negative = bytes[i + 3] >> 7;
        bool fits = random_byte() >= 16;
        memset(bytes + i + 4, negative == fits ? 0xFF : 0, 4);
    }
}

static bool is_guard(const float *floats, size_t count)
{
    for (size_t i = 0; i < count * sizeof *floats; i++)
        if (((const uint8_t *)floats)[i] != GUARD_BYTE)
            return false;
    return true;
}

static bool decodes_right(struct subject subject, const uint8_t *blocks, size_t count)
{
    static float expected[MAX_ELEMENTS], guarded[MAX_ELEMENTS + 3 * GUARD_FLOATS];
    const struct wf_dtype *dtype = subject.dtype;
    size_t elements = count * dtype->block_elements;
    size_t before = GUARD_FLOATS + count % 8;
    float *actual = guarded + before;

    /* Different fillings expose an element that both kernels skip. */
    memset(expected, 0, elements * sizeof(float));
    memset(guarded, GUARD_BYTE, (before + elements + GUARD_FLOATS) * sizeof(float));
    dtype->kernels[WF_SIMD_SCALAR](blocks, expected, count);
    dtype->kernels[subject.simd](blocks, actual, count);

    size_t wrong = first_difference(actual, expected, elements);
    bool in_bounds = is_guard(guarded, before) && is_guard(actual + elements, GUARD_FLOATS);
    if (wrong == elements && in_bounds)
        return true;

    printf("%s in %s, %zu blocks: ", dtype->name, wf_simd_name(subject.simd), count);
    if (in_bounds)
        printf("element %zu is %a, not %a\n", wrong, actual[wrong], expected[wrong]);
    else
        printf("wrote outside its output\n");
    return false;
}

static bool passes_long_runs(struct subject subject)
{
    static filler *const fillers[] = {fill_randomly, fill_with_special_scales,
                                      fill_with_every_16_bit_code, fill_with_narrow_integers};
    size_t count = MAX_ELEMENTS / subject.dtype->block_elements;
    for (size_t i = 0; i < WF_COUNT(fillers); i++) {
        fillers[i](input, count * subject.dtype->block_bytes);
        if (!decodes_right(subject, input, count))
            return false;
    }
    return true;
}

/* Each short count: against the first fence, against the second, and at an unaligned address. */
static bool passes_short_runs(struct subject subject)
{
    for (size_t count = 0; count <= MAX_SHORT_BLOCKS; count++) {
        size_t bytes = count * subject.dtype->block_bytes;
        uint8_t *const places[] = {input, input + MAX_INPUT_BYTES - bytes, input + 1 + count % 31};
        for (size_t i = 0; i < WF_COUNT(places); i++) {
            fill_randomly(places[i], bytes);
            if (!decodes_right(subject, places[i], count))
                return false;
        }
    }
    return true;
}

int main(void)
{
    input = map_fenced(MAX_INPUT_BYTES);
    if (!input) {
        perror("mmap");
        return EXIT_FAILURE;
    }

    size_t passed = 0, failed = 0;
    for (enum wf_simd simd = 0; simd < WF_SIMD_COUNT; simd++) {
        if (!wf_simd_is_available(simd))
            continue;
        size_t kernels = 0;
        for (size_t i = 0; wf_dtype_at(i); i++) {
            struct subject subject = {wf_dtype_at(i), simd};
            if (!subject.dtype->kernels[simd])
                continue;
            kernels++;
            if (passes_short_runs(subject) && passes_long_runs(subject))
                passed++;
            else
                failed++;
        }
        printf("%s: %zu kernels\n", wf_simd_name(simd), kernels);
        failed += kernels == 0;
    }

    /* test_programs.py counts the cases from this line, which imitates cmocka's. */
    printf("[  %s  ] %zu test(s).\n", failed ? "FAILED" : "PASSED", failed ? failed : passed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
