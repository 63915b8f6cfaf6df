/* Models of one context, local and on a loopback server, have no effect on each other. */
#include "core/open/open.h"
#include "core/remote/source.h"
#include "fs/tree/tree.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#define MODELS 4
#define ELEMENTS 300000 /* well past what a file's first request fetches */
#define HEADER "{\"w\":{\"dtype\":\"F32\",\"shape\":[300,1000],\"data_offsets\":[0,1200000]}}"
#define HEADER_BYTES 120
#define USERS 4
#define THREADS 2

/* A safetensors file in memory. The server has it as /N.safetensors. */
static struct model_file {
    struct {
        uint64_t header_bytes;
        char header[HEADER_BYTES];
        float values[ELEMENTS];
    } content;
    int fd;
    atomic_bool stalls;
    atomic_uint stalled_requests;
} files[MODELS];

static unsigned port;

static float value_of(unsigned model, uint64_t index)
{
    return (float)(index * MODELS + model);
}

static bool answer(int socket, const char *request)
{
    const char *range = strstr(request, "Range: bytes=");
    if (!range)
        return false;
    struct model_file *file = &files[request[strlen("GET /")] - '0'];
    char *dash;
    size_t first = strtoul(range + strlen("Range: bytes="), &dash, 10);
    size_t end = wf_min(strtoul(dash + 1, NULL, 10) + 1, sizeof file->content);
    for (file->stalled_requests += file->stalls; file->stalls;)
        wf_pause();
    char head[256];
    int head_bytes = snprintf(head, sizeof head,
                              "HTTP/1.1 206\r\nETag: 1\r\nContent-Length: %zu\r\n"
                              "Content-Range: bytes %zu-%zu/%zu\r\n\r\n",
                              end - first, first, end - 1, sizeof file->content);
    return send(socket, head, (size_t)head_bytes, MSG_NOSIGNAL) > 0 &&
           send(socket, (char *)&file->content + first, end - first, MSG_NOSIGNAL) > 0;
}

/* Each thread takes one connection, and starts the thread for the next. */
static void *serve(void *listener)
{
    int socket = accept(*(int *)listener, NULL, NULL);
    if (socket < 0 || !wf_thread_start(NULL, serve, listener, &(struct wf_error){0}))
        abort();
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    char request[1024];
    for (ssize_t bytes; (bytes = recv(socket, request, sizeof request - 1, 0)) > 0;) {
        request[bytes] = '\0';
        if (!answer(socket, request))
            break;
    }
    close(socket);
    return NULL;
}

static bool write_file(const struct model_file *file)
{
    return pwrite(file->fd, &file->content, sizeof file->content, 0) == sizeof file->content;
}

static int start_server(void **state)
{
    (void)state;
    clearenv(); /* A proxy or a token must not come into it. */
    for (unsigned i = 0; i < MODELS; i++) {
        files[i].content.header_bytes = HEADER_BYTES;
        memset(files[i].content.header, ' ', HEADER_BYTES);
        memcpy(files[i].content.header, HEADER, strlen(HEADER));
        for (uint64_t index = 0; index < ELEMENTS; index++)
            files[i].content.values[index] = value_of(i, index);
        files[i].fd = fileno(tmpfile());
        if (!write_file(&files[i]))
            return -1;
    }
    static int listener;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    bool ok = bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 64) == 0 &&
              getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) == 0 &&
              wf_thread_start(NULL, serve, &listener, &(struct wf_error){0});
    port = ntohs(address.sin_port);
    return ok ? 0 : -1;
}

static int new_context(void **state)
{
    struct wf_context_options options = wf_context_defaults();
    options.threads = THREADS;
    options.connections = 8;
    *state = wf_context_new(&options, &(struct wf_error){0});
    return *state ? 0 : -1;
}

static int free_context(void **state)
{
    wf_context_free(*state);
    return 0;
}

struct opened {
    struct wf_context *context;
    unsigned number;
    struct wf_model *model;
    struct wf_tree *tree;
    struct wf_error error;
};

static bool open_model(struct opened *opened, struct wf_context *context, unsigned number,
                       bool is_remote)
{
    char path[64];
    if (is_remote)
        (void)snprintf(path, sizeof path, "http://127.0.0.1:%u/%u.safetensors", port, number);
    else
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", files[number].fd);
    *opened = (struct opened){context, .number = number};
    opened->model =
        wf_model_open(context, path, &(struct wf_open_options){.single = true}, &opened->error);
    if (!opened->model || !wf_remote_plan(opened->model, &opened->error))
        return false;
    struct wf_source *source = opened->model->sources[0];
    if (source->ops->watch)
        source->ops->watch(source);
    opened->tree = wf_tree_open(context, opened->model, &opened->error);
    return opened->tree != NULL;
}

static void close_model(struct opened *opened)
{
    wf_tree_close(opened->tree);
    wf_model_close(opened->model);
    opened->tree = NULL;
    opened->model = NULL;
}

static bool reads_right(struct opened *opened, uint64_t first)
{
    float values[20000];
    size_t count = (size_t)wf_min(WF_COUNT(values), ELEMENTS - first);
    if (!wf_tensor_read_f32(&opened->context->decoder, opened->model->tensors[0], first, count,
                            values, &opened->error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (values[i] != value_of(opened->number, first + i))
            return wf_fail(&opened->error, "a wrong value");
    return true;
}

static bool read_file(struct opened *opened, const char *path, struct wf_read *read)
{
    struct wf_node node = wf_tree_root();
    for (struct wf_str rest = wf_str_of(path); rest.bytes > 0;) {
        char name[NAME_MAX] = "";
        struct wf_str step = wf_str_take_until(&rest, '/');
        if (!wf_tree_enter(opened->tree, node, &opened->error) ||
            !wf_tree_lookup(opened->tree, node, memcpy(name, step.data, step.bytes), &node))
            return false;
    }
    return wf_tree_read(opened->tree, node, read, &opened->error);
}

static bool is_requested(void *flag)
{
    return *(bool *)flag;
}

/* It runs a pass on the context's pool. One that is cancelled may outlast this call. */
static bool has_right_maximum(struct opened *opened, bool cancels)
{
    char table[1024] = "";
    struct wf_decoder decoder = opened->context->decoder;
    decoder.cancel = &(struct wf_cancel){is_requested, &cancels};
    struct wf_read read = {0, sizeof table - 1, table, &decoder};
    if (!read_file(opened, "views/stats.tsv", &read))
        return cancels && opened->error.code == EINTR;
    char maximum[32];
    (void)snprintf(maximum, sizeof maximum, "%.8e", value_of(opened->number, ELEMENTS - 1));
    return strstr(table, maximum) || wf_fail(&opened->error, "a wrong maximum");
}

struct user {
    pthread_t thread;
    struct wf_context *contexts[2];
    unsigned seed;
    struct opened slots[3];
};

static bool take_random_step(struct user *user, struct opened *slot)
{
    unsigned random = (unsigned)rand_r(&user->seed) >> 4;
    if (!slot->model)
        return open_model(slot, user->contexts[random % 4 == 0], random / 4 % MODELS, random & 64);
    if (random % 8 < 2)
        close_model(slot);
    else if (random % 8 < 4)
        return has_right_maximum(slot, random % 8 == 3);
    return !slot->model || reads_right(slot, random / 8 % ELEMENTS);
}

/* Returns the message of the first failure, or NULL. */
static void *act_at_random(void *argument)
{
    struct user *user = argument;
    char *failure = NULL;
    for (int step = 0; !failure && step < 200; step++) {
        struct opened *slot = &user->slots[(unsigned)rand_r(&user->seed) % WF_COUNT(user->slots)];
        if (!take_random_step(user, slot))
            failure = slot->error.text;
    }
    for (size_t i = 0; i < WF_COUNT(user->slots); i++)
        close_model(&user->slots[i]);
    return failure;
}

static void models_open_and_close_in_any_order_from_any_thread(void **state)
{
    void *other;
    assert_int_equal(new_context(&other), 0);
    struct user users[USERS];
    for (unsigned i = 0; i < USERS; i++) {
        users[i] = (struct user){.contexts = {*state, other}, .seed = i};
        assert_int_equal(pthread_create(&users[i].thread, NULL, act_at_random, &users[i]), 0);
    }
    void *failures[USERS];
    for (size_t i = 0; i < USERS; i++)
        pthread_join(users[i].thread, &failures[i]);
    free_context(&other);
    for (size_t i = 0; i < USERS; i++)
        if (failures[i])
            fail_msg("with seed %zu: %s", i, (char *)failures[i]);
}

static void *read_the_end(void *opened)
{
    return reads_right(opened, ELEMENTS - 10) ? opened : NULL;
}

static void closing_a_remote_model_fails_no_read_of_another(void **state)
{
    struct opened kept;
    struct opened closed;
    assert_true(open_model(&kept, *state, 0, true));
    assert_true(open_model(&closed, *state, 1, true));
    files[0].stalls = true;
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, read_the_end, &kept), 0);
    while (files[0].stalled_requests == 0)
        wf_pause();

    assert_true(reads_right(&closed, ELEMENTS / 2));
    close_model(&closed);
    assert_true(open_model(&closed, *state, 1, true));
    close_model(&closed);

    files[0].stalls = false;
    void *result;
    pthread_join(reader, &result);
    assert_non_null(result);
    assert_int_equal(files[0].stalled_requests, 1);
    close_model(&kept);
}

/* It changes the file's ctime, and leaves its size and mtime as they were, like `cp -p`. */
static void touch_secretly(const struct model_file *file, bool writes)
{
    struct stat before;
    struct stat after;
    assert_int_equal(fstat(file->fd, &before), 0);
    do {
        wf_pause();
        assert_true(!writes || write_file(file));
        assert_int_equal(futimens(file->fd, (struct timespec[]){before.st_atim, before.st_mtim}),
                         0);
        assert_int_equal(fstat(file->fd, &after), 0);
    } while (after.st_ctim.tv_nsec == before.st_ctim.tv_nsec);
}

static void a_write_fails_only_the_models_that_had_the_file_open(void **state)
{
    struct opened written[3];
    struct opened other;
    for (size_t i = 0; i < WF_COUNT(written); i++)
        assert_true(open_model(&written[i], *state, 0, false));
    assert_true(open_model(&other, *state, 1, false));
    close_model(&written[2]); /* The others share its inotify watch. */

    touch_secretly(&files[0], true);
    assert_true(open_model(&written[2], *state, 0, false));
    touch_secretly(&files[0], false);
    touch_secretly(&files[1], false);
    assert_true(reads_right(&other, 0) && reads_right(&written[2], 0));
    for (size_t i = 0; i < 2; i++) {
        assert_false(reads_right(&written[i], 0));
        assert_int_equal(written[i].error.code, ESTALE);
    }
    for (size_t i = 0; i < WF_COUNT(written); i++)
        close_model(&written[i]);
    close_model(&other);
}

static void threads_and_connections_start_again_after_a_stop(void **state)
{
    struct opened models[2];
    assert_true(open_model(&models[0], *state, 2, true) && open_model(&models[1], *state, 3, true));
    assert_true(has_right_maximum(&models[0], false));
    wf_context_stop_threads(*state);
    assert_true(has_right_maximum(&models[1], false));
    close_model(&models[0]);
    close_model(&models[1]);
}

static const struct wf_source_ops *real_ops;
static atomic_uint current_reads;
static atomic_bool has_too_many_reads;

static bool read_slowly(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                        const struct wf_cancel *cancel, struct wf_error *error)
{
    if (++current_reads > THREADS)
        has_too_many_reads = true;
    wf_pause();
    current_reads--;
    return real_ops->read(source, offset, bytes, out, cancel, error);
}

static void *read_rows(void *opened)
{
    struct opened own = *(struct opened *)opened;
    char table[30000] = "";
    struct wf_read read = {0, sizeof table - 1, table, &own.context->decoder};
    return read_file(&own, "views/rows/w.tsv", &read) && strstr(table, "\n299\t") ? opened : NULL;
}

static void the_number_of_threads_bounds_the_work_for_rows(void **state)
{
    struct opened opened;
    assert_true(open_model(&opened, *state, 0, false));
    real_ops = opened.model->sources[0]->ops;
    struct wf_source_ops slow_ops = *real_ops;
    slow_ops.read = read_slowly;
    opened.model->sources[0]->ops = &slow_ops;
    pthread_t readers[4 * THREADS];
    for (size_t i = 0; i < WF_COUNT(readers); i++)
        assert_int_equal(pthread_create(&readers[i], NULL, read_rows, &opened), 0);
    size_t successes = 0;
    for (size_t i = 0; i < WF_COUNT(readers); i++) {
        void *result;
        pthread_join(readers[i], &result);
        successes += result != NULL;
    }
    close_model(&opened);
    assert_int_equal(successes, WF_COUNT(readers));
    assert_false(has_too_many_reads);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, new_context, free_context)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(models_open_and_close_in_any_order_from_any_thread),
        TEST(closing_a_remote_model_fails_no_read_of_another),
        TEST(a_write_fails_only_the_models_that_had_the_file_open),
        TEST(the_number_of_threads_bounds_the_work_for_rows),
        TEST(threads_and_connections_start_again_after_a_stop),
    };
    return cmocka_run_group_tests(tests, start_server, NULL);
}
