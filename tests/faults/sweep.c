/*
 * sweep MODEL [OPTION...]: opens the model and reads its whole tree, with the first call failing,
 * then the second, and so on. One fault may fail one operation, which must name the cause and work
 * when it is tried again. Either way, the tree must be the one that a run with no fault gives.
 */
#include "core/open/steps.h"
#include "fs/options/options.h"
#include "fs/tree/tree.h"
#include "tests/faults/inject.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#define CACHE_BYTES (4 * WF_MIB)
#define READ_BYTES 3001 /* small enough for the cache to be used, and aligned with nothing */

static struct wf_options options;

struct run {
    int64_t fault; /* which call fails; 0 for none */
    bool has_failed;
    bool has_picture; /* one is enough, and painting them all would take most of the time */
    struct wf_error error;
    struct wf_context *context;
    struct wf_tree *tree;
    uint64_t digest; /* of all names and contents */
};

_Noreturn static void give_up(const struct run *run, const char *why)
{
    (void)fprintf(stderr, "with call %" PRId64 " failing, %s: %s\n", run->fault, why,
                  run->error.text);
    _exit(EXIT_FAILURE);
}

static bool names_cause(const struct wf_error *error)
{
    return error->code == ENOMEM || strstr(error->text, strerror(EIO)) ||
           strstr(error->text, strerror(EAGAIN));
}

/* For `while (must_retry(run, operation))`. */
static bool must_retry(struct run *run, bool ok)
{
    if (ok)
        return false;
    if (run->fault == 0 || *countdown > 0)
        give_up(run, "an operation failed before any fault");
    if (run->has_failed)
        give_up(run, "a second operation failed");
    if (!names_cause(&run->error))
        give_up(run, "the error hides the cause");
    run->has_failed = true;
    return true;
}

static void absorb(struct run *run, const void *data, size_t bytes)
{
    run->digest = XXH3_64bits_withSeed(data, bytes, run->digest);
}

/* Fills `out`, since where a read ends early depends on timing. */
static void read_range(struct run *run, struct wf_node file, struct wf_read range)
{
    for (size_t done = 0; done < range.bytes;) {
        struct wf_read read = {range.offset + done, range.bytes - done, range.out + done,
                               &run->context->decoder};
        if (must_retry(run, wf_tree_read(run->tree, file, &read, &run->error)))
            continue;
        if (read.bytes == 0)
            give_up(run, "a file ended early");
        done += read.bytes;
    }
}

static void read_file(struct run *run, struct wf_node file)
{
    uint64_t bytes;
    while (must_retry(run, wf_tree_check(run->tree, file, &run->context->decoder, &run->error) &&
                               wf_tree_size(run->tree, file, &bytes, &run->error)))
        ;
    for (uint64_t offset = 0; offset < bytes; offset += READ_BYTES) {
        char data[READ_BYTES];
        struct wf_read range = {
            .offset = offset, .bytes = (size_t)wf_min(bytes - offset, READ_BYTES), .out = data};
        read_range(run, file, range);
        absorb(run, data, range.bytes);
    }
}

static void read_directory(struct run *run, struct wf_node directory)
{
    struct wf_entry entry;
    while (must_retry(run, wf_tree_enter(run->tree, directory, &run->error)))
        ;
    for (uint64_t position = 0; wf_tree_list(run->tree, directory, &position, &entry);) {
        absorb(run, entry.name, strlen(entry.name));
        bool is_picture = wf_str_ends_with(wf_str_of(entry.name), ".png");
        if (wf_node_is_directory(entry.node))
            read_directory(run, entry.node);
        else if (!is_picture || !run->has_picture)
            read_file(run, entry.node);
        run->has_picture |= is_picture;
    }
}

static void read_tree(struct run *run, const struct wf_model *model)
{
    do
        run->tree = wf_tree_open(run->context, model, &run->error);
    while (must_retry(run, run->tree));
    read_directory(run, wf_tree_root());
    wf_tree_close(run->tree);
}

static int first_free_descriptor(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

/* A tokenizer that cannot be read is only a warning, which makes the tree another one. */
static bool warns_of_fault(const struct wf_model *model)
{
    const struct wf_buffer *lines = &model->warnings.lines;
    return wf_str_contains((struct wf_str){lines->data, lines->bytes}, strerror(EIO));
}

/* A model that failed to open leaves nothing behind, so there is no need to open it again. */
static bool read_model(struct run *run, const char *path)
{
    int free_descriptor = first_free_descriptor();
    *countdown = run->fault;
    struct wf_context_options limits = wf_context_defaults();
    limits.cache_bytes = CACHE_BYTES;
    limits.threads = 2;
    do
        run->context = wf_context_new(&limits, &run->error);
    while (must_retry(run, run->context));
    struct wf_model *model = wf_model_open(run->context, path, &options.open, &run->error);
    model = wf_steps_apply(run->context, model, &options.open, &run->error);
    bool opened = !must_retry(run, model) && !warns_of_fault(model);
    if (opened)
        read_tree(run, model);
    wf_model_close(model);
    wf_context_free(run->context);
    if (first_free_descriptor() != free_descriptor)
        give_up(run, "a descriptor leaked");
    return opened;
}

int main(int argc, char **argv)
{
    struct run clean = {0};
    if (argc < 2 || !wf_options_apply_each(&options, (const char *const *)argv + 2, &clean.error))
        give_up(&clean, "the arguments are wrong");
    read_model(&clean, argv[1]);

    unsigned refusals = 0;
    unsigned retries = 0;
    struct run run = {0};
    do {
        run = (struct run){.fault = run.fault + 1};
        bool opened = read_model(&run, argv[1]);
        if (opened && run.digest != clean.digest)
            give_up(&run, "the tree differs");
        refusals += !opened;
        retries += opened && run.has_failed;
    } while (*countdown <= 0);
    printf("calls: %" PRId64 "\nrefusals: %u\nretries: %u\n", run.fault - 1, refusals, retries);
    return EXIT_SUCCESS;
}
