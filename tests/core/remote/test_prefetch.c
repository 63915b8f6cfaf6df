/*
 * The prefetcher and its blocks, against a mock transport. This file defines wf_http_send, so the
 * linker leaves out the real one and no socket is opened.
 */
#include "core/remote/blocks.h"
#include "core/remote/prefetch.h"
#include "core/remote/remote.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define BLOCK ((uint64_t)WF_BLOCK_BYTES)
#define FILE_BLOCKS 1400 /* Two such files do not fit in the cache. */
#define FILE_BYTES (FILE_BLOCKS * BLOCK - 1234)
#define FILES 4
#define CONNECTIONS 8
#define TENSORS 14
#define TENSOR_BLOCKS (FILE_BLOCKS / TENSORS)
#define PINNED_BLOCKS (WF_FIRST_BYTES / BLOCK)

/* Each file is a store of its own. */
static struct mock_file {
    struct wf_client client;
    struct wf_remote_file file;
    char url[32];

    atomic_uint requests_for[FILE_BLOCKS];
    atomic_uint requests;
    atomic_uint stalled_requests;
    atomic_bool stalls;
    atomic_bool refuses;
} * files;

static struct wf_remote remote;
static atomic_uint open_requests;
static atomic_bool has_too_many_requests;
static bool cuts_replies;

static uint64_t next_random(uint64_t *state)
{
    *state = wf_scramble(*state ^ *state >> 29) + 1;
    return *state >> 24;
}

static void make_content(const struct mock_file *mock, uint64_t offset, size_t bytes, char *out)
{
    for (size_t done = 0, taken; done < bytes; done += taken) {
        uint64_t word = wf_scramble((offset + done) / 8 * FILES + (uint64_t)(mock - files));
        size_t skip = (size_t)((offset + done) % 8);
        taken = (size_t)wf_min(8 - skip, bytes - done);
        if (taken == 8)
            memcpy(out + done, &word, 8);
        else
            memcpy(out + done, (char *)&word + skip, taken);
    }
}

static enum wf_http_outcome answer(struct mock_file *mock, const struct wf_http_request *request,
                                   struct wf_http_reply *reply, struct wf_error *error)
{
    uint64_t end = wf_min(request->offset + request->bytes, FILE_BYTES);
    uint64_t random = request->offset + mock->requests++;
    for (uint64_t block = request->offset / BLOCK; block * BLOCK < end; block++)
        mock->requests_for[block]++;
    mock->stalled_requests += mock->stalls;
    for (; mock->stalls; wf_pause())
        if (!wf_cancel_check(request->cancel, error))
            return WF_HTTP_FAILED;

    *reply = (struct wf_http_reply){.status = mock->refuses ? 403 : 206, .etag = "1"};
    (void)snprintf(reply->content_range, WF_FIELD_BYTES, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
                   request->offset, end - 1, FILE_BYTES);
    char body[100000];
    for (uint64_t offset = request->offset; offset < end && reply->status == 206;) {
        size_t bytes = (size_t)wf_min(end - offset, 8192 + next_random(&random) % 90000);
        make_content(mock, offset, bytes, body);
        if (!request->take(request->context, (struct wf_str){body, bytes}))
            break;
        offset += bytes;
        if (cuts_replies && next_random(&random) % 16 == 0)
            return WF_HTTP_BROKEN;
    }
    return WF_HTTP_REPLIED;
}

enum wf_http_outcome wf_http_send(const struct wf_http_request *request,
                                  struct wf_http_reply *reply, struct wf_error *error)
{
    bool counts = request->offset > 0; /* transfers.c, which is left out, bounds the first ones. */
    if (counts && ++open_requests > CONNECTIONS)
        has_too_many_requests = true;
    struct mock_file *mock = &files[strrchr(request->url, '/')[1] - '0'];
    enum wf_http_outcome outcome = answer(mock, request, reply, error);
    open_requests -= counts;
    return outcome;
}

/* The tree's order is the reverse of the file's. */
static bool set_plan(struct mock_file *mock)
{
    struct wf_extent extents[TENSORS];
    for (uint32_t i = 0; i < TENSORS; i++) {
        uint64_t start = (TENSORS - 1 - i) * BLOCK * TENSOR_BLOCKS;
        uint64_t end = wf_min(start + TENSOR_BLOCKS * BLOCK, FILE_BYTES);
        extents[i] = (struct wf_extent){&mock->file, start, end, .tensor = i};
    }
    struct wf_plan *plan = wf_plan_new(extents, TENSORS);
    wf_prefetcher_set_plan(remote.prefetcher, &mock->client, plan);
    return plan != NULL;
}

static bool open_file(struct mock_file *mock)
{
    mock->client = (struct wf_client){.traffic = &remote.traffic, .timeout = remote.timeout};
    (void)snprintf(mock->url, sizeof mock->url, "http://mock.invalid/%d", (int)(mock - files));
    wf_remote_file_init(&mock->file, &mock->client, mock->url);
    struct wf_error error;
    return wf_prefetcher_pin(remote.prefetcher, &mock->file, &error) && set_plan(mock);
}

static void close_file(struct mock_file *mock)
{
    wf_prefetcher_forget(remote.prefetcher, &mock->client);
    wf_remote_file_destroy(&mock->file);
}

static int set_up(void **state)
{
    (void)state;
    struct wf_error error;
    wf_remote_init(&remote, 0, CONNECTIONS, 60 * WF_SECOND);
    files = calloc(FILES, sizeof *files);
    bool ok = files && wf_remote_start(&remote, &error);
    for (size_t i = 0; ok && i < FILES; i++)
        ok = open_file(&files[i]);
    return ok ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < FILES; i++)
        close_file(&files[i]);
    bool is_quiet = open_requests == 0;
    wf_remote_destroy(&remote);
    free(files);
    cuts_replies = false;
    return is_quiet && !atomic_exchange(&has_too_many_requests, false) ? 0 : -1;
}

static bool reads_right(struct mock_file *mock, uint64_t offset, size_t bytes,
                        const struct wf_cancel *cancel, struct wf_error *error)
{
    char *got = malloc(2 * bytes);
    bool ok = got &&
              wf_prefetcher_read(remote.prefetcher, &mock->file, offset, bytes, got, cancel, error);
    if (ok) {
        make_content(mock, offset, bytes, got + bytes);
        ok = memcmp(got, got + bytes, bytes) == 0 || wf_fail(error, "wrong bytes");
    }
    free(got);
    return ok;
}

static void read_blocks(struct mock_file *mock, uint64_t first, uint64_t count)
{
    struct wf_error error;
    for (uint64_t offset = first * BLOCK; offset < (first + count) * BLOCK; offset += BLOCK)
        if (!reads_right(mock, offset, (size_t)wf_min(BLOCK, FILE_BYTES - offset), NULL, &error))
            fail_msg("at byte %" PRIu64 ": %s", offset, error.text);
}

static void wait_for(const atomic_uint *count)
{
    for (uint64_t deadline = wf_now() + 20 * WF_SECOND; *count == 0; wf_pause())
        assert_true(wf_now() < deadline);
}

/* Stops the prefetcher, and counts the blocks that were requested after the first request. */
static unsigned count_requested(const struct mock_file *mock)
{
    wf_prefetcher_stop(remote.prefetcher);
    unsigned count = 0;
    for (size_t i = PINNED_BLOCKS; i < FILE_BLOCKS; i++)
        count += mock->requests_for[i];
    return count;
}

static void a_glance_fetches_little(void **state)
{
    (void)state;
    read_blocks(files, 0, PINNED_BLOCKS);
    assert_int_equal(files->requests, 1);
    read_blocks(files, 250, 1);
    assert_int_equal(count_requested(files), 4);
}

static void a_tensor_is_fetched_ahead_once_and_no_further(void **state)
{
    (void)state;
    read_blocks(files, 200, 10);
    wait_for(&files->requests_for[250]);
    read_blocks(files, 210, TENSOR_BLOCKS - 10);
    assert_int_equal(count_requested(files), TENSOR_BLOCKS);
    assert_in_range(files->requests, 3, TENSOR_BLOCKS / 3);
}

static void a_reader_is_followed_in_the_order_that_it_takes(void **state)
{
    (void)state;
    read_blocks(&files[0], 500, TENSOR_BLOCKS);
    read_blocks(&files[0], 400, TENSOR_BLOCKS);
    wait_for(&files[0].requests_for[300]);
    read_blocks(&files[1], 400, 2 * (uint64_t)TENSOR_BLOCKS);
    wait_for(&files[1].requests_for[600]);
    wf_prefetcher_stop(remote.prefetcher);
    assert_int_equal(files[0].requests_for[600], 0);
    assert_int_equal(files[1].requests_for[300], 0);
}

static void a_hint_is_fetched_before_any_read(void **state)
{
    (void)state;
    wf_prefetcher_expect(remote.prefetcher, &files->file, 300 * BLOCK + 1, 40 * BLOCK);
    wait_for(&files->requests_for[340]);
    read_blocks(files, 300, 41);
    assert_int_equal(count_requested(files), 41);
}

static void stalled_prefetches_leave_a_connection_for_readers(void **state)
{
    (void)state;
    files[0].stalls = true;
    wf_prefetcher_expect(remote.prefetcher, &files[0].file, 0, FILE_BYTES);
    wait_for(&files[0].requests_for[(CONNECTIONS - 1) * WF_MAX_RUN_BLOCKS - 10]);
    read_blocks(&files[1], 700, 20);
    assert_in_range(files[0].stalled_requests, 1, CONNECTIONS - 1);
}

static void a_failure_names_its_cause_and_is_not_remembered(void **state)
{
    (void)state;
    struct wf_error error;
    files->refuses = true;
    assert_false(reads_right(files, 50 * BLOCK, 10, NULL, &error));
    assert_non_null(strstr(error.text, "HTTP 403"));
    files->refuses = false;
    read_blocks(files, 50, 1);
}

static bool has_stalled(void *mock)
{
    return ((struct mock_file *)mock)->stalled_requests > 0;
}

static void a_cancelled_read_returns_while_its_request_stalls(void **state)
{
    (void)state;
    struct wf_error error = {0};
    files->stalls = true;
    assert_false(
        reads_right(files, 50 * BLOCK, 1, &(struct wf_cancel){has_stalled, files}, &error));
    assert_int_equal(error.code, EINTR);
    files->stalls = false;
    read_blocks(files, 50, 1);
    assert_int_equal(files->requests_for[50], 1);
}

static void *read_one_block(void *mock)
{
    struct wf_error error;
    return reads_right(mock, 50 * BLOCK, BLOCK, NULL, &error) ? mock : NULL;
}

static void closing_and_opening_a_file_leaves_the_others_alone(void **state)
{
    (void)state;
    files[0].stalls = files[1].stalls = true;
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, read_one_block, &files[0]), 0);
    wait_for(&files[0].stalled_requests);
    wf_prefetcher_expect(remote.prefetcher, &files[1].file, 0, FILE_BYTES);
    wf_prefetcher_expect(remote.prefetcher, &files[2].file, 0, FILE_BYTES);
    wait_for(&files[1].stalled_requests);

    close_file(&files[1]);
    files[1].stalls = false;
    assert_true(open_file(&files[1]));
    wait_for(&files[2].requests_for[FILE_BLOCKS - 1]);

    files[0].stalls = false;
    void *result;
    pthread_join(reader, &result);
    assert_non_null(result);
    assert_int_equal(files[0].requests_for[50], 1);
}

static void a_closed_file_leaves_no_block_for_the_next_at_its_address(void **state)
{
    (void)state;
    read_blocks(files, 50, 1);
    close_file(files);
    assert_true(open_file(files));
    read_blocks(files, 50, 1);
    assert_int_equal(files->requests_for[50], 2);
}

static void reads_go_on_after_a_stop(void **state)
{
    (void)state;
    files->stalls = true;
    wf_prefetcher_expect(remote.prefetcher, &files->file, 0, FILE_BYTES);
    wait_for(&files->stalled_requests);
    wf_prefetcher_stop(remote.prefetcher);
    assert_int_equal(open_requests, 0);
    files->stalls = false;
    read_blocks(files, 0, 50);
}

struct user {
    pthread_t thread;
    uint64_t random;
    struct mock_file *own; /* It closes this one now and then. All users read files[0] too. */
    struct wf_error error;
};

static bool take_random_step(struct user *user)
{
    struct mock_file *mock = next_random(&user->random) % 2 ? user->own : files;
    uint64_t offset = next_random(&user->random) % FILE_BYTES;
    uint64_t most_bytes = UINT64_C(64) << next_random(&user->random) % 16;
    uint64_t bytes = 1 + next_random(&user->random) % most_bytes;
    switch (next_random(&user->random) % 16) {
    case 0:
        close_file(user->own);
        return open_file(user->own);
    case 1:
        return set_plan(mock);
    case 2:
        wf_prefetcher_expect(remote.prefetcher, &mock->file, offset, 20 * bytes);
        break;
    }
    bool ok = true;
    for (uint64_t reads = next_random(&user->random) % 12; ok && reads > 0 && offset < FILE_BYTES;
         reads--, offset += bytes)
        ok = reads_right(mock, offset, (size_t)wf_min(bytes, FILE_BYTES - offset), NULL,
                         &user->error);
    return ok;
}

static void *act_at_random(void *user)
{
    for (int step = 0; step < 80; step++)
        if (!take_random_step(user))
            return NULL;
    return user;
}

static void any_mix_of_calls_reads_the_right_bytes(void **state)
{
    (void)state;
    cuts_replies = true;
    struct user users[FILES - 1];
    for (size_t i = 0; i < WF_COUNT(users); i++) {
        users[i] = (struct user){.random = i + 1, .own = &files[i + 1]};
        assert_int_equal(pthread_create(&users[i].thread, NULL, act_at_random, &users[i]), 0);
    }
    void *results[WF_COUNT(users)];
    for (size_t i = 0; i < WF_COUNT(users); i++)
        pthread_join(users[i].thread, &results[i]);
    for (size_t i = 0; i < WF_COUNT(users); i++)
        if (!results[i])
            fail_msg("with seed %zu: %s", i + 1, users[i].error.text);
}

static void files_larger_than_the_cache_evict_the_oldest_blocks(void **state)
{
    (void)state;
    read_blocks(&files[0], 0, FILE_BLOCKS);
    read_blocks(&files[1], 0, FILE_BLOCKS);
    read_blocks(&files[0], 50, 1);
    read_blocks(&files[1], 50, 1);
    assert_true(files[0].requests_for[50] > files[1].requests_for[50]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_glance_fetches_little),
        TEST(a_tensor_is_fetched_ahead_once_and_no_further),
        TEST(a_reader_is_followed_in_the_order_that_it_takes),
        TEST(a_hint_is_fetched_before_any_read),
        TEST(stalled_prefetches_leave_a_connection_for_readers),
        TEST(a_failure_names_its_cause_and_is_not_remembered),
        TEST(a_cancelled_read_returns_while_its_request_stalls),
        TEST(closing_and_opening_a_file_leaves_the_others_alone),
        TEST(a_closed_file_leaves_no_block_for_the_next_at_its_address),
        TEST(reads_go_on_after_a_stop),
        TEST(any_mix_of_calls_reads_the_right_bytes),
        TEST(files_larger_than_the_cache_evict_the_oldest_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
