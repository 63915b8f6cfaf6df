/* The cache of chunks: what it keeps, what it evicts, and how threads share a fill. */
#include "core/base/cache.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdatomic.h>

#include <cmocka.h>

#define CHUNK_BYTES (64 * WF_KIB)
#define BUDGET_OF_THREE (3 * CHUNK_BYTES + CHUNK_BYTES / 2)
#define THREADS 8

static const uint64_t owner = 1;
static atomic_int fills;
static atomic_int failures_left;

/* Fills every byte with the index. It yields, so that other threads meet a fill under way. */
static bool fill(const struct wf_chunk_request *request, void *data, struct wf_error *error)
{
    fills++;
    sched_yield();
    memset(data, (int)request->index, request->bytes);
    return failures_left-- <= 0 || wf_fail(error, "planned failure");
}

static struct wf_chunk_request request_of(uint64_t index)
{
    return (struct wf_chunk_request){owner, index, CHUNK_BYTES, .fill = fill};
}

static struct wf_cache *new_cache(size_t budget_bytes)
{
    struct wf_error error;
    struct wf_cache *cache = wf_cache_new(budget_bytes, &error);
    assert_non_null(cache);
    fills = failures_left = 0;
    return cache;
}

/* NULL unless the chunk comes with the right content. */
static const void *get(struct wf_cache *cache, uint64_t index)
{
    struct wf_error error;
    struct wf_chunk_request request = request_of(index);
    const uint8_t *data = wf_cache_get(cache, &request, &error);
    return data && data[0] == index && data[CHUNK_BYTES - 1] == index ? data : NULL;
}

static bool use(struct wf_cache *cache, uint64_t index)
{
    const void *data = get(cache, index);
    if (data)
        wf_cache_put(cache, data);
    return data != NULL;
}

static bool holds(struct wf_cache *cache, uint64_t index)
{
    const void *data = wf_cache_find(cache, owner, index, NULL);
    if (data)
        wf_cache_put(cache, data);
    return data != NULL;
}

static void evicts_the_least_recently_used(void **state)
{
    (void)state;
    struct wf_cache *cache = new_cache(BUDGET_OF_THREE);
    assert_true(use(cache, 1) && use(cache, 2) && use(cache, 3) && use(cache, 1) && use(cache, 4));
    assert_int_equal(fills, 4);
    assert_false(holds(cache, 2));
    assert_true(holds(cache, 1) && holds(cache, 3) && holds(cache, 4));
    wf_cache_free(cache);
}

static void keeps_nothing_beyond_its_budget(void **state)
{
    (void)state;
    struct wf_cache *cache = new_cache(BUDGET_OF_THREE);
    const void *borrowed[] = {get(cache, 1), get(cache, 2), get(cache, 3), get(cache, 4)};
    assert_false(holds(cache, 4));

    struct wf_chunk_request request = request_of(5);
    wf_cache_prefetch(cache, &request);
    assert_int_equal(fills, 4);
    for (size_t i = 0; i < WF_COUNT(borrowed); i++) {
        assert_non_null(borrowed[i]);
        wf_cache_put(cache, borrowed[i]);
    }
    assert_true(holds(cache, 1) && holds(cache, 2) && holds(cache, 3));
    wf_cache_free(cache);
}

static void a_stream_pushes_nothing_else_out(void **state)
{
    (void)state;
    struct wf_cache *cache = new_cache(BUDGET_OF_THREE);
    assert_true(use(cache, 1));
    for (uint64_t index = 10; index < 20; index++) {
        struct wf_chunk_request request = request_of(index);
        wf_cache_prefetch(cache, &request);
        const void *data = get(cache, index);
        assert_non_null(data);
        wf_cache_put_spent(cache, data);
    }
    assert_int_equal(fills, 11);
    assert_true(holds(cache, 1));
    wf_cache_free(cache);
}

static void *use_all(void *cache)
{
    size_t failures = 0;
    for (uint64_t index = 0; index < 100; index++)
        while (!use(cache, index))
            if (++failures > 5)
                return NULL;
    return cache;
}

static void threads_share_each_fill_but_no_failure(void **state)
{
    (void)state;
    struct wf_cache *cache = new_cache(200 * CHUNK_BYTES);
    failures_left = 5;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, use_all, cache), 0);
    for (size_t i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    assert_int_equal(fills, 100 + 5);
    wf_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(evicts_the_least_recently_used),
        cmocka_unit_test(keeps_nothing_beyond_its_budget),
        cmocka_unit_test(a_stream_pushes_nothing_else_out),
        cmocka_unit_test(threads_share_each_fill_but_no_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
