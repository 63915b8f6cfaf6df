/* Random ranges of joined, sliced and regrouped tensors, against loops that follow the definitions.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "core/io/store.h"
#include "core/ops/boxes.h"
#include "core/ops/bytes.h"
#include "tests/support/floats.h"

#define FILE_ELEMENTS (1 << 20)
#define MAX_PARTS 9
#define ROUNDS 200

/* Element i of the file is i + `added`, so that a value tells where it came from. */
struct counting {
    struct wf_source source;
    int32_t added;
};

static struct wf_error error;
static float expected[FILE_ELEMENTS];
static float actual[FILE_ELEMENTS];

static uint64_t up_to(uint64_t most)
{
    uint8_t bits[8];
    fill_randomly(bits, sizeof bits);
    return 1 + wf_load_u64(bits) % most;
}

static bool read_counting(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                          const struct wf_cancel *cancel, struct wf_error *failure)
{
    (void)cancel, (void)failure;
    for (size_t i = 0; i < bytes; i++) {
        int32_t value = (int32_t)((offset + i) / 4) + ((const struct counting *)source)->added;
        ((uint8_t *)out)[i] = (uint8_t)(value >> (offset + i) % 4 * 8);
    }
    return true;
}

static const struct wf_source_ops ops = {.read = read_counting};
static struct wf_store store;
static struct counting file = {.source = {.ops = &ops, .store = &store}};

static struct wf_tensor *new_stored(struct wf_model *model, struct counting *source, uint64_t first,
                                    uint64_t count, const char *dtype)
{
    struct wf_tensor *tensor = wf_model_new_tensor(model, wf_str_of(""), &count, 1, &error);
    tensor->dtype = wf_dtype_of_safetensors(wf_str_of(dtype));
    tensor->dtype_name = dtype;
    tensor->has_f32 = true;
    tensor->source = &source->source;
    tensor->offset = first * 4;
    tensor->raw_bytes = count * 4;
    return tensor;
}

static void check(struct wf_model *model, const struct wf_tensor *tensor)
{
    struct wf_decoder decoder = {.cache = wf_cache_new(0, &error)};
    for (int i = 0; i < 8; i++) {
        uint64_t first = i ? up_to(tensor->elements) - 1 : 0;
        size_t count =
            (size_t)(i ? up_to(wf_max((tensor->elements - first) >> i, 1)) : tensor->elements);
        assert_true(wf_tensor_read_f32(&decoder, tensor, first, count, actual, &error));
        assert_memory_equal(actual, expected + first, count * sizeof *actual);
    }
    wf_cache_free(decoder.cache);
    wf_model_close(model);
}

static void concatenation(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct wf_model *model = wf_model_new(&error);
        const struct wf_tensor *parts[MAX_PARTS];
        uint64_t rows = up_to(up_to(400));
        size_t count = (size_t)up_to(MAX_PARTS);
        for (size_t i = 0; i < count; i++)
            parts[i] = new_stored(model, &file, up_to(9999), rows * up_to(up_to(200)),
                                  round % 3 == 0 && i == 1 ? "U32" : "I32");
        uint64_t total = 0;
        for (uint64_t row = 0; row < rows; row++)
            for (size_t i = 0; i < count; i++)
                for (uint64_t width = parts[i]->elements / rows, j = 0; j < width; j++)
                    expected[total++] = (float)((parts[i]->offset >> 2) + row * width + j);
        const struct wf_tensor *whole = wf_concat(model, parts, count, rows, &total, 1, &error);
        assert_string_equal(whole->dtype_name, round % 3 == 0 && count > 1 ? "F32" : "I32");
        check(model, whole);
    }
}

static void slices(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct wf_model *model = wf_model_new(&error);
        uint64_t rows = up_to(up_to(400));
        uint64_t columns = up_to(up_to(2000));
        uint64_t first = up_to(columns) - 1;
        uint64_t width = up_to(columns - first);
        uint64_t total = 0;
        for (uint64_t row = 0; row < rows; row++)
            for (uint64_t j = 0; j < width; j++)
                expected[total++] = (float)(row * columns + first + j);
        const struct wf_tensor *whole = new_stored(model, &file, 0, rows * columns, "I32");
        check(model, wf_slice(model, whole, rows, first, width, &total, 1, &error));
    }
}

static void regrouping(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct wf_model *model = wf_model_new(&error);
        uint64_t a = up_to(4), b = up_to(16), c = up_to(16), rest = up_to(up_to(1000));
        uint64_t total = 0;
        for (uint64_t i = 0; i < a; i++)
            for (uint64_t k = 0; k < c; k++)
                for (uint64_t j = 0; j < b; j++)
                    for (uint64_t x = 0; x < rest; x++)
                        expected[total++] = (float)(((i * b + j) * c + k) * rest + x);
        check(model, wf_regroup(model, new_stored(model, &file, 0, total, "I32"), a, b, c, &error));
    }
}

/* Each model is likely to get the addresses of the one before it. */
static void a_cache_never_serves_a_closed_model(void **state)
{
    (void)state;
    struct wf_decoder decoder = {.cache = wf_cache_new(WF_MIB, &error)};
    for (int32_t round = 0; round < 20; round++) {
        struct wf_model *model = wf_model_new(&error);
        struct counting other = {file.source, round};
        float value;
        assert_true(wf_read_f32_bytes(&decoder, new_stored(model, &other, 0, 9, "I32"), 0,
                                      sizeof value, (char *)&value, &error));
        assert_true(value == (float)round);
        wf_model_close(model);
    }
    wf_cache_free(decoder.cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(concatenation), cmocka_unit_test(slices),
                                       cmocka_unit_test(regrouping),
                                       cmocka_unit_test(a_cache_never_serves_a_closed_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
