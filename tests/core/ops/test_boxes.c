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
static struct counting file = {.source = {.ops = &ops, .store = &store, .path = "file"}};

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

#define MAX_TILES 64
#define MAX_AXES 4

/* A tensor that is cut into tiles, with the owner of each element found by plain loops. */
struct puzzle {
    struct wf_model *model;
    uint64_t shape[MAX_AXES];
    uint64_t elements;
    uint64_t offsets[MAX_TILES + 1][MAX_AXES];
    struct wf_tile tiles[MAX_TILES + 1];
    struct wf_tiling tiling;
    uint8_t holders[FILE_ELEMENTS];
};

static struct puzzle puzzle;

/* Returns the index in the tensor of a box's element. */
static uint64_t index_of(const uint64_t *offsets, const uint64_t *extents, uint64_t element)
{
    uint64_t index = 0, stride = 1;
    for (uint32_t i = puzzle.tiling.rank; i-- > 0; element /= extents[i], stride *= puzzle.shape[i])
        index += (offsets[i] + element % extents[i]) * stride;
    return index;
}

static uint64_t volume(const uint64_t *extents)
{
    uint64_t elements = 1;
    for (uint32_t i = 0; i < puzzle.tiling.rank; i++)
        elements *= extents[i];
    return elements;
}

static bool is_free(const uint64_t *offsets, const uint64_t *extents)
{
    for (uint32_t i = 0; i < puzzle.tiling.rank; i++)
        if (offsets[i] + extents[i] > puzzle.shape[i])
            return false;
    for (uint64_t i = 0; i < volume(extents); i++)
        if (puzzle.holders[index_of(offsets, extents, i)])
            return false;
    return true;
}

static void add_tile(const uint64_t *extents)
{
    const uint64_t *offsets = puzzle.offsets[puzzle.tiling.count];
    uint64_t first = up_to(99999);
    const struct wf_tensor *run = new_stored(puzzle.model, &file, first, volume(extents), "I32");
    puzzle.tiles[puzzle.tiling.count++] = (struct wf_tile){
        wf_model_new_view(puzzle.model, run, extents, puzzle.tiling.rank, &error), offsets};
    for (uint64_t i = 0; i < volume(extents); i++) {
        puzzle.holders[index_of(offsets, extents, i)]++;
        expected[index_of(offsets, extents, i)] = (float)(first + i);
    }
}

/* Grows each tile from the first free element, which also gives tilings that no straight cut
 * splits. */
static bool lay_tiles(void)
{
    uint32_t rank = (uint32_t)up_to(MAX_AXES + 1) - 1;
    puzzle.model = wf_model_new(&error);
    puzzle.tiling = (struct wf_tiling){puzzle.shape, rank, puzzle.tiles, 0};
    for (uint32_t i = 0; i < rank; i++)
        puzzle.shape[i] = up_to(rank > 2 ? 6 : 40);
    puzzle.elements = volume(puzzle.shape);
    memset(puzzle.holders, 0, puzzle.elements);
    for (uint64_t element = 0; element < puzzle.elements; element++) {
        if (puzzle.holders[element])
            continue;
        if (puzzle.tiling.count == MAX_TILES)
            return false;
        uint64_t *offsets = puzzle.offsets[puzzle.tiling.count];
        uint64_t extents[MAX_AXES] = {1, 1, 1, 1};
        for (uint64_t i = rank, rest = element; i-- > 0; rest /= puzzle.shape[i])
            offsets[i] = rest % puzzle.shape[i];
        for (uint64_t tries = rank > 0 ? up_to(rank > 2 ? 40 : 90) : 0; tries > 0; tries--) {
            uint64_t *extent = &extents[up_to(rank) - 1];
            ++*extent;
            *extent -= !is_free(offsets, extents);
        }
        add_tile(extents);
    }
    return true;
}

static void any_tiling_is_joined(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        if (!lay_tiles()) {
            wf_model_close(puzzle.model);
            continue;
        }
        struct wf_tile *other = &puzzle.tiles[up_to(puzzle.tiling.count) - 1];
        struct wf_tile first = puzzle.tiles[0];
        puzzle.tiles[0] = *other;
        *other = first;
        check(puzzle.model, wf_join(puzzle.model, &puzzle.tiling, &error));
    }
}

/* Moving a tile keeps the sum of the volumes. */
static void a_moved_tile_is_refused_at_the_first_fault(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        bool is_whole = lay_tiles();
        const struct wf_tile *tile = &puzzle.tiles[--puzzle.tiling.count];
        const uint64_t *extents = tile->values->shape;
        for (uint64_t i = 0; i < volume(extents); i++)
            puzzle.holders[index_of(tile->offsets, extents, i)]--;
        for (uint32_t i = 0; i < puzzle.tiling.rank; i++)
            puzzle.offsets[puzzle.tiling.count][i] = up_to(puzzle.shape[i] - extents[i] + 1) - 1;
        add_tile(extents);

        uint64_t fault = 0;
        while (fault < puzzle.elements && puzzle.holders[fault] == 1)
            fault++;
        bool is_exact = is_whole && fault == puzzle.elements;
        assert_int_equal(wf_tiling_check(&puzzle.tiling, &error), is_exact);
        if (!is_exact) {
            assert_non_null(strstr(error.text, puzzle.holders[fault] ? "overlap" : "gap"));
            char *rest = strchr(error.text, '[');
            uint64_t named = 0;
            for (uint32_t i = 0; i < puzzle.tiling.rank; i++)
                named = named * puzzle.shape[i] + strtoull(rest + 1, &rest, 10);
            assert_int_equal(named, fault);
        }
        wf_model_close(puzzle.model);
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
    const struct CMUnitTest tests[] = {cmocka_unit_test(concatenation),
                                       cmocka_unit_test(slices),
                                       cmocka_unit_test(regrouping),
                                       cmocka_unit_test(any_tiling_is_joined),
                                       cmocka_unit_test(a_moved_tile_is_refused_at_the_first_fault),
                                       cmocka_unit_test(a_cache_never_serves_a_closed_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
