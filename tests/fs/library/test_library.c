/* libweightfs through its header alone: its contracts, threads and fork. */
#include "fs/library/weightfs.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define ELEMENTS ((size_t)1 << 20)
#define HEADER "{\"a/w\":{\"dtype\":\"I32\",\"shape\":[512,2048],\"data_offsets\":[0,4194304]}}"
#define READERS 3
#define FORKS 8

/* A safetensors file in memory, whose one tensor counts up from 0. */
static struct {
    uint64_t header_bytes;
    char header[120];
    int32_t values[ELEMENTS];
} content;
static char path[32];

static int write_model(void **state)
{
    (void)state;
    content.header_bytes = sizeof content.header;
    memset(content.header, ' ', sizeof content.header);
    memcpy(content.header, HEADER, sizeof HEADER - 1);
    for (size_t i = 0; i < ELEMENTS; i++)
        content.values[i] = (int32_t)i;
    int fd = memfd_create("model", MFD_CLOEXEC);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return write(fd, &content, sizeof content) != sizeof content;
}

static weightfs_model *open_model(void)
{
    return weightfs_open(path, (const char *[]){"threads=4", "single", NULL});
}

static bool reads_right(weightfs_model *model, size_t first, size_t count)
{
    float *values = malloc(count * sizeof *values);
    bool ok =
        values && weightfs_read_f32(model, weightfs_tensor_at(model, 0), first, count, values) == 0;
    for (size_t i = 0; ok && i < count; i++)
        ok = values[i] == (float)(first + i);
    free(values);
    return ok;
}

/* This file needs a pass, and so the context's pool of threads. */
static bool finds_maximum(weightfs_model *model)
{
    char text[512] = "";
    weightfs_file *file = weightfs_file_open(model, "views/stats/a%2Fw.txt");
    bool ok = file && weightfs_file_read(file, 0, sizeof text - 1, text) > 0;
    weightfs_file_close(file);
    return ok && strstr(text, "1.04857500e+06");
}

static void test_a_tensor_is_described_and_read(void **state)
{
    (void)state;
    weightfs_model *model = open_model();
    assert_int_equal(weightfs_tensor_count(model), 1);
    const weightfs_tensor *tensor = weightfs_tensor_find(model, "a%2Fw");
    size_t size;
    assert_string_equal(weightfs_tensor_name(tensor), "a%2Fw");
    assert_memory_equal(weightfs_tensor_stored_name(tensor, &size), "a/w", 3);
    assert_int_equal(size, 3);
    assert_string_equal(weightfs_tensor_dtype(tensor), "I32");
    assert_int_equal(weightfs_tensor_shape(tensor, &size)[1], 2048);
    assert_int_equal(size, 2);
    assert_int_equal(weightfs_tensor_raw_bytes(tensor), sizeof content.values);
    int32_t stored[2];
    assert_int_equal(weightfs_read_raw(model, tensor, 40, sizeof stored, stored), 0);
    assert_memory_equal(stored, content.values + 10, sizeof stored);
    assert_true(reads_right(model, 0, ELEMENTS) && reads_right(model, 77, ELEMENTS - 100));

    char *json = weightfs_diff(path, (const char *[]){path, NULL}, NULL, 0);
    assert_non_null(strstr(json, "\"same\""));
    weightfs_free(json);

    char *names = weightfs_list(model, "tensors/a%2Fw");
    assert_string_equal(names, "dtype\nf32\nraw\nshape\n");
    weightfs_free(names);
    char text[16] = "";
    weightfs_file *file = weightfs_file_open(model, "tensors/a%2Fw/shape");
    assert_int_equal(weightfs_file_size(file), 9);
    assert_int_equal(weightfs_file_read(file, 4, sizeof text, text), 5);
    assert_string_equal(text, "2048\n");
    assert_int_equal(weightfs_file_read(file, UINT64_MAX, sizeof text, text), 0);
    weightfs_file_close(file);
    weightfs_close(model);
}

static void assert_failed(bool has_failed, int code, const char *words)
{
    assert_true(has_failed);
    assert_int_equal(errno, code);
    assert_non_null(strstr(weightfs_error(), words));
}

static void test_failures_have_a_code_and_a_sentence(void **state)
{
    (void)state;
    assert_failed(!weightfs_open("absent.gguf", NULL), ENOENT, "absent.gguf");
    assert_failed(!weightfs_open(path, (const char *[]){"nmes=hf", NULL}), EINVAL, "nmes");
    assert_failed(!weightfs_open(path, (const char *[]){"threads=0", NULL}), EINVAL, "from 1");
    weightfs_model *model = open_model();
    const weightfs_tensor *tensor = weightfs_tensor_at(model, 0);
    assert_failed(!weightfs_tensor_at(model, 1), ENOENT, "no such tensor");
    assert_failed(weightfs_read_f32(model, tensor, ELEMENTS, 1, NULL), EINVAL, "passes the end");
    assert_failed(weightfs_read_raw(model, tensor, 1, SIZE_MAX, NULL), EINVAL, "passes the end");
    assert_failed(!weightfs_file_open(model, "views"), EISDIR, "views");
    assert_failed(!weightfs_file_open(model, "views/none"), ENOENT, "views/none");
    assert_failed(!weightfs_diff(path, NULL, NULL, -1), EIO, "B is missing");
    assert_failed(!weightfs_list(model, "summary.txt"), ENOTDIR, "summary.txt");
    weightfs_close(model);
}

static atomic_bool is_over;

static int never(void *argument)
{
    (void)argument;
    return 0;
}

/* Returns its argument if every read was right. It also opens and closes models of its own. */
static void *keep_reading(void *model)
{
    bool ok = true;
    for (size_t round = 0; ok && (!is_over || round < 2); round++) {
        weightfs_set_interrupt(round % 2 ? never : NULL, NULL);
        weightfs_model *own = open_model();
        ok = own && reads_right(model, round, ELEMENTS / 2) && finds_maximum(own) &&
             finds_maximum(model);
        weightfs_close(own);
    }
    return ok ? model : NULL;
}

static void test_threads_share_a_model_while_the_process_forks(void **state)
{
    (void)state;
    weightfs_model *model = open_model();
    pthread_t threads[READERS];
    for (size_t i = 0; i < READERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, keep_reading, model), 0);
    for (int i = 0; i < FORKS; i++) {
        pid_t child = fork();
#ifdef WF_SANITIZED /* The sanitizers' own locks do not survive a fork. */
        if (child == 0)
            _exit(0);
#else
        if (child == 0)
            _exit(!reads_right(model, 0, ELEMENTS) || !finds_maximum(model));
#endif
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
    is_over = true;
    for (size_t i = 0; i < READERS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_ptr_equal(result, model);
    }
    weightfs_close(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_tensor_is_described_and_read),
        cmocka_unit_test(test_failures_have_a_code_and_a_sentence),
        cmocka_unit_test(test_threads_share_a_model_while_the_process_forks),
    };
    return cmocka_run_group_tests(tests, write_model, NULL);
}
