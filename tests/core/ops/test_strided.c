/* Random views and ranges against the definition: item i lies at the sum of index times step. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "core/ops/strided.h"
#include "tests/support/floats.h"

#define FILE_BYTES (4 * WF_MIB)
#define MAX_TENSOR_BYTES WF_MIB
#define MAX_TEST_RANK 5
#define VIEWS 150

static uint8_t content[FILE_BYTES];
static uint8_t expected[MAX_TENSOR_BYTES];

static uint64_t below(uint64_t bound)
{
    uint8_t bits[8];
    fill_randomly(bits, sizeof bits);
    return wf_load_u64(bits) % wf_max(bound, 1);
}

/* Small numbers are as likely as large ones. */
static uint64_t up_to(uint64_t most)
{
    return 1 + below(most >> below(64 - (uint64_t)__builtin_clzll(most)));
}

/* Steps are dense, arbitrary or 0, and the axes end up in any order. Returns the size. */
static size_t choose_view(struct wf_strided *array, uint64_t offset, struct wf_axis *axes)
{
    array->item_bytes = 1U << below(5);
    array->rank = (uint32_t)below(MAX_TEST_RANK + 1);

    uint64_t bytes = array->item_bytes;
    uint64_t span = array->item_bytes;
    for (uint32_t i = 0; i < array->rank; i++) {
        uint64_t steps[] = {span, span, up_to(20000) * array->item_bytes, 0};
        struct wf_axis axis = {.step_bytes = steps[below(WF_COUNT(steps))]};
        uint64_t room = (FILE_BYTES - offset - span) / wf_max(axis.step_bytes, 1) + 1;
        axis.extent = 1 + below(wf_min(wf_min(room, MAX_TENSOR_BYTES / bytes), up_to(50000)));
        span += (axis.extent - 1) * axis.step_bytes;
        bytes *= axis.extent;
        axes[i] = axis;
        uint64_t place = below(i + 1);
        axes[i] = axes[place];
        axes[place] = axis;
    }
    return (size_t)bytes;
}

static uint8_t *walk(const struct wf_strided *array, uint32_t axis, uint64_t offset, uint8_t *out)
{
    if (axis == array->rank)
        return mempcpy(out, content + offset, array->item_bytes);
    for (uint64_t i = 0; i < array->axes[axis].extent; i++)
        out = walk(array, axis + 1, offset + i * array->axes[axis].step_bytes, out);
    return out;
}

static void check_range(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                        size_t offset, size_t bytes)
{
    struct wf_error error;
    void *out = test_malloc(bytes); /* with guards */
    assert_true(wf_input_read_raw(decoder, tensor, offset, bytes, out, &error));
    assert_true(memcmp(out, expected + offset, bytes) == 0);
    test_free(out);
}

static void check_view(struct wf_source *source, size_t budget_bytes)
{
    struct wf_error error;
    struct wf_axis axes[MAX_TEST_RANK];
    struct wf_tensor input = {.source = source, .offset = below(100)};
    struct wf_strided array = {.input = &input, .axes = axes};
    size_t bytes = choose_view(&array, input.offset, axes);
    walk(&array, 0, input.offset, expected);

    struct wf_model *model = wf_model_new(&error);
    const struct wf_tensor *tensor = wf_strided_new(model, array, NULL, 0, &error);
    assert_int_equal(tensor->raw_bytes, bytes);
    struct wf_decoder decoder = {.cache = wf_cache_new(budget_bytes, &error)};
    check_range(&decoder, tensor, 0, bytes);

    /* A scan is only a hint, so reads outside it are right too. */
    struct wf_scan scan = {.from = (double)below(50) / 100, .to = (double)(50 + below(51)) / 100};
    for (int i = 0; i < 20; i++) {
        size_t offset = (size_t)below(bytes);
        decoder.scan = i % 2 ? &scan : NULL;
        check_range(&decoder, tensor, offset, (size_t)up_to(bytes - offset));
    }
    wf_scan_end(&scan, decoder.cache);
    wf_model_close(model);
    wf_cache_free(decoder.cache);
}

static bool read_content(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                         const struct wf_cancel *cancel, struct wf_error *error)
{
    (void)source, (void)cancel, (void)error;
    assert_true(offset + bytes <= sizeof content);
    memcpy(out, content + offset, bytes);
    return true;
}

static void any_range_of_any_view_is_right(void **state)
{
    (void)state;
    struct wf_source source = {.ops = &(struct wf_source_ops){.read = read_content}};
    fill_randomly(content, sizeof content);

    const size_t budgets[] = {0, 1000, 100 * WF_KIB, 64 * WF_MIB};
    for (size_t i = 0; i < VIEWS * WF_COUNT(budgets); i++)
        check_view(&source, budgets[i % WF_COUNT(budgets)]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_range_of_any_view_is_right)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
